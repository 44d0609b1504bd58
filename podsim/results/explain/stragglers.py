"""What jitter costs a run."""

from podsim.clock import TICKS
from podsim.inputs.units import show_time
from podsim.results.phrases import percent
from podsim.simulation.history import History


def straggler_figures(history: History) -> dict[str, float]:
    """Empty if the run has no jitter. Lucky draws can make the cost negative."""
    if (steady := history.time_without_jitter) is None:
        return {}
    return {"time_without_jitter_s": steady / TICKS, "straggler_cost_s": (history.time - steady) / TICKS}


def straggler_sentences(history: History) -> list[str]:
    if not (steady := history.time_without_jitter):
        return []
    cost, without = history.time - steady, show_time(steady / TICKS)
    amount = f"{show_time(abs(cost) / TICKS)} ({percent(abs(cost) / steady)})"
    if cost > 0:
        return [f"Stragglers cost {amount}: with no jitter, the run takes {without}."]
    if cost < 0:
        return [f"Stragglers cost nothing here: this seed saves {amount} of the {without} with no jitter."]
    return ["Stragglers cost nothing: the run takes just as long with no jitter."]
