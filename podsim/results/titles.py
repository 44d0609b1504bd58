"""Telling apart operations that the user did not name."""

from collections import Counter, defaultdict

from podsim.clock import TICKS
from podsim.inputs.units import show_size, show_time
from podsim.simulation.history import LINKS, History, Record

_MOST_APART = 200  # Past this many of a kind, such as a matrix written as sends, they are better together.


def titles(history: History) -> list[str]:
    """Each record's name. Unnamed ones also get what sets them apart, as in `send (0 to 1)`."""
    examples = {span.record: span for span in history.spans}
    names = [record.name for record in history.records]
    unnamed: dict[str, dict[int, tuple[str, ...]]] = defaultdict(dict)
    for index, record in enumerate(history.records):
        if record.name == record.kind:
            starts, ends = examples[index].starts, examples[index].ends
            unnamed[record.kind][index] = _traits(record, int((ends - starts).min()))
    for kind, traits in unnamed.items():
        differing = [len(set(column)) > 1 for column in zip(*traits.values(), strict=True)]
        if any(differing) and len(set(traits.values())) <= _MOST_APART:
            for index, own in traits.items():
                words = [word for word, differs in zip(own, differing, strict=True) if differs]
                names[index] = f"{kind} ({' '.join(words)})"
    return _with_jobs(names, history) if len(history.jobs) > 1 else names


def _with_jobs(names: list[str], history: History) -> list[str]:
    """A name that several jobs use gets that of its job before it."""
    jobs = [history.job_name(index) for index in range(len(names))]
    users = Counter(name for name, _ in set(zip(names, jobs, strict=True)))
    return [f"{job}: {name}" if users[name] > 1 else name for name, job in zip(names, jobs, strict=True)]


def _traits(record: Record, ticks: int) -> tuple[str, str]:
    if record.unit != LINKS:
        return show_time(ticks / TICKS), ""
    over = str(record.detail.get("over", ""))
    return show_size(record.detail["size_bytes"]), f"over {over}" if "group_size" in record.detail else over
