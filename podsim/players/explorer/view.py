"""The interactive view of a run, or of pairs of runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from podsim.inputs.errors import InputError
from podsim.network import Topology
from podsim.players.explorer.link_map import change_data, chip_data, geometry, link_data, shades
from podsim.players.explorer.packing import pack_rows
from podsim.players.explorer.timeline import MOST_CHIPS, fault_data, timeline_data
from podsim.players.explorer.traffic import traffic_data
from podsim.players.explorer.usage import usage_data
from podsim.players.page import Page
from podsim.plots.style import with_signs
from podsim.results.link_changes import LinkChanges
from podsim.results.outcome import Outcome
from podsim.results.phrases import quoted

MAX_LINKS = 250_000


@dataclass(frozen=True, repr=False)
class Explorer(Page):
    """Link maps, timelines and critical paths, in step."""

    sentences: list[str]
    data: dict[str, Any]

    template = "explorer/explorer.html"

    def __repr__(self) -> str:
        return f"<Explorer: {self.title}>"


class Pairing(NamedTuple):
    """Two runs that are shown together."""

    labels: tuple[str, str]
    sentences: list[str]
    links: LinkChanges
    parts: dict[str, float]
    """Each operation's part in the change of the time, in seconds."""


def can_explore(topology: Topology) -> bool:
    return len(topology.wiring.present) <= MAX_LINKS


def explore(result: Outcome) -> Explorer:
    view = {
        "runs": [0],
        "title": str(result.topology),
        "sentences": _typeset(result.explanation, {"": result}),
    }
    return _page([_run_data("", result, MOST_CHIPS)], [view], 860)


def explore_pairs(results: Mapping[str, Outcome], pairings: Sequence[Pairing]) -> Explorer:
    """An explorer that shows one pair of runs at a time. Each run's timeline has room for only one chip."""
    names = list(results)
    runs = [_run_data(name, result, 1) for name, result in results.items()]
    views = [
        {
            "runs": [names.index(label) for label in labels],
            "title": " against ".join(reversed(labels)),
            "sentences": _typeset(sentences, {label: results[label] for label in labels}),
            "parts": pack_rows([{"name": name, "seconds": seconds} for name, seconds in parts.items()]),
            **change_data(links),
        }
        for labels, sentences, links, parts in pairings
    ]
    return _page(runs, views, 1020)


def _page(runs: list[dict[str, Any]], views: list[dict[str, Any]], height: int) -> Explorer:
    return Explorer(
        views[0]["title"], height, views[0]["sentences"], {"runs": runs, "views": views, **shades()}
    )


def _run_data(name: str, result: Outcome, chips: int) -> dict[str, Any]:
    topology = result.topology
    if not can_explore(topology):
        count = len(topology.wiring.present)
        raise InputError(f"{count:,} links are too many to explore; use a pod of up to {MAX_LINKS:,}")
    return {
        "name": name,
        "network": str(topology),
        "time": result.history.time,
        "geometry": geometry(topology),
        "links": link_data(result),
        "chips": chip_data(result),
        "faults": fault_data(result),
        "traffic": traffic_data(result),
        "usage": usage_data(result.link_use),
        "timeline": timeline_data(result, chips),
    }


def _typeset(sentences: Iterable[str], results: Mapping[str, Outcome]) -> list[str]:
    names = set(results)
    for result in results.values():
        names |= {form for record in result.history.records for form in (record.name, quoted(record.name))}
        names |= set(result.topology.wiring.names)
    return [with_signs(sentence, names) for sentence in sentences]
