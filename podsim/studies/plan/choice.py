"""One simulated layout, and why it ranks where it does."""

import math
from dataclasses import dataclass
from typing import Any, Self

from podsim.inputs.units import show_time
from podsim.result import Result
from podsim.results.operations import operation_totals
from podsim.studies.stored import as_yaml

NOTABLE = 0.01  # The least share of a step that is worth a remark.
_STEP_FIGURES = ("tokens_per_s", "chip_tokens_per_s", "model_flop_utilisation", "hbm_needed_bytes")
TIE = 0.01  # Layouts whose times are so close rank the same. Real runs differ by more.
_CHOSEN = ("microbatches", "schedule", "context_attention", "vocab_tiles", "dispatch", "expert_chunks")


@dataclass(frozen=True)
class PlanChoice:
    """`scenario` can be run as it is. `losses` holds the seconds that go on anything but the model."""

    scenario: dict[str, Any]
    slice: str
    time: float
    figures: dict[str, float]
    losses: dict[str, float]

    @classmethod
    def of(cls, scenario: dict[str, Any], result: Result) -> Self:
        step, *operations = operation_totals(result.history)
        totals = result.totals()

        def spent(start: str) -> float:
            own = (row for row in operations if row["unit"] == "tensorcore" and row["name"].startswith(start))
            return float(sum(row["runs"] * row["time_s"] for row in own))

        losses = {f"waiting on {axis}": time for axis, time in totals["exposed_by_axis_s"].items()} | {
            "recomputing": spent("recompute"),
            "the optimiser": spent("optimiser"),
            "the server": sum(row["time_s"] for row in operations if row["kind"] == "server"),
            "filling the pipeline": result.time * step.get("pipeline_idle_share", 0),
        }
        figures = {key: step[key] for key in _STEP_FIGURES}
        figures["exposed_communication_s"] = totals["exposed_communication_s"]
        return cls(scenario, str(result.topology), result.time, figures, losses)

    @property
    def kind(self) -> str:
        return str(next(iter(self.scenario["program"][0])))

    @property
    def step(self) -> dict[str, Any]:
        return dict(self.scenario["program"][0][self.kind])

    @property
    def rate(self) -> float:
        return self.figures["tokens_per_s"]

    def ties_with(self, faster: Self) -> bool:
        return self.step["batch"] == faster.step["batch"] and self.time <= faster.time * (1 + TIE)

    def row(self, best: Self) -> dict[str, Any]:
        step = self.step
        row = {
            "slice": self.slice,
            "layout": " ".join(
                f"{name}={math.prod(on.values())}" for name, on in self.scenario["axes"].items()
            ),
            "settings": " ".join(f"{key}={step[key]}" for key in _CHOSEN if key in step),
            "batch": step["batch"],
        }
        if self.kind == "transformer":
            kept = step.get("offload") or step.get("remat", "full")
            remat = kept if isinstance(kept, str) else " ".join(kept)
            row["remat"] = f"{remat} on the host" if step.get("offload") else remat
        return row | {"time_s": self.time, **self.figures, "reason": self._reason(best)}

    def _reason(self, best: Self) -> str:
        if self is best or self.step["batch"] != best.step["batch"]:
            ranked = sorted(self.losses.items(), key=lambda loss: -loss[1])
            notable = [
                f"{time / self.time:.1%} to {what}" for what, time in ranked if time > NOTABLE * self.time
            ]
            rank = "fastest" if self is best else "fastest for its batch"
            return f"{rank}; it loses " + (", ".join(notable) or f"under {NOTABLE:.0%} to any overhead")
        if self.ties_with(best):
            slower = round(self.time / best.time - 1, 3)
            return "a tie with the fastest" + (f"; it is {slower:.1%} slower" if slower else "")
        extra = {what: time - best.losses.get(what, 0) for what, time in self.losses.items()}
        extra["less efficient kernels, or offloading"] = self.time - best.time - sum(extra.values())
        cause = max(extra, key=extra.__getitem__)
        return f"{self.time / best.time - 1:.1%} slower; {show_time(extra[cause])} more goes on {cause}"

    def yaml(self) -> str:
        """The scenario as a file holds it."""
        return as_yaml(self.scenario)
