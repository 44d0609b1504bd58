"""How far to trust a run on a named chip, from podsim's errors against published measurements."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from podsim.chip import PRESETS, preset
from podsim.clock import TICKS
from podsim.inputs.document import parse_yaml
from podsim.results.explain.path import CriticalPath
from podsim.results.phrases import listed
from podsim.simulation.history import LINKS, Record

SMALL = 20e-6  # A transfer of less than this is mostly fixed costs, which are known far less well than rates.
WORDS = {
    "kernel": "kernels",
    "transfer": "transfers within a slice",
    "small transfer": "transfers under 20 us",
    "between slices": "transfers between slices",
    "host copy": "copies over PCIe",
    "training": "training steps",
    "serving": "prefill and decode with no server",
    "served": "prefill and decode in a server",
    "embedding": "embedding steps",
}
_STEPS = {"transformer": "training", "prefill": "serving", "decode": "serving", "embedding": "embedding"}


@cache
def errors() -> dict[str, dict[str, Any]]:
    """For each kind of work, the error with each origin left out of its fit, and the chips measured."""
    return dict(parse_yaml(Path(__file__).with_name("trust.yaml").read_text(encoding="utf-8")))


def transfer_kind(seconds: float) -> str:
    return "small transfer" if seconds < SMALL else "transfer"


def trust(path: CriticalPath) -> list[str]:
    """One sentence, or none if the chip is no preset or the run only repeats times that it was given."""
    chip = path.use.topology.chip
    if not (chip and chip.name in PRESETS and (seconds := _seconds_by_kind(path))):
        return []
    kind = max(seconds, key=seconds.__getitem__)
    known = errors()[kind]
    if known["origins"] > 1:
        error = f"are off by a median of {known['median']:.0%} and at worst {known['worst']:.0%}"
        error += " on measurements left out of the fit"
    else:
        error = "have been measured by one source only, so their error is not known"
    unmeasured = [each for each in seconds if chip.name not in errors()[each]["chips"]]
    share = sum(seconds[each] for each in unmeasured) / path.use.time
    basis = f"{share:.0%} of this time rests on figures never measured on {chip.name}"
    if unmeasured and unmeasured != [kind]:
        basis += f" ({listed([WORDS[each] for each in unmeasured])})"
    changed = "" if chip == preset(chip.name) else ", beside those that you changed"
    return [f"Trust: {WORDS[kind]} {error}; {basis}{changed}."]


def _seconds_by_kind(path: CriticalPath) -> dict[str, float]:
    records = path.use.history.records
    has_server = {record.section for record in records if record.kind == "server"}

    @cache
    def step_of(section: int | None) -> str | None:
        if section is None:
            return None
        return "served" if section in has_server else _STEPS.get(records[section].kind)

    seconds: dict[str, float] = defaultdict(float)
    for cause, time in path.seconds.items():
        if cause.record is not None:
            record = records[cause.record]
            if kind := _kind(record, step_of(record.section), path):
                seconds[kind] += time
    return seconds


def _kind(record: Record, step: str | None, path: CriticalPath) -> str | None:
    """None for work whose time was given. Within a slice, the parts of a model's `step` count as that."""
    topology = path.use.topology
    if record.unit in ("offload", "reload"):
        return "host copy"
    if topology.slices > 1 and not topology.wiring.is_ici[record.loads.found.links].all():
        return "between slices"
    if step:
        return step
    if record.unit == LINKS or "over" in record.detail:
        return transfer_kind(float(np.max(0 if record.alone is None else record.alone)) / TICKS)
    return "kernel" if "hbm_bytes" in record.detail else None
