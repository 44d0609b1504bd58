"""What `podsim.run` returns: a run's outcome, with its figures and files. Each is imported when asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from podsim.inputs.errors import InputError, suggest
from podsim.inputs.schema import Model, choose
from podsim.plots.options import plot_method
from podsim.results.links import LinkRef, Window, window_seconds
from podsim.results.operations import operation_totals
from podsim.results.outcome import Outcome
from podsim.scenario.scenario import Scenario
from podsim.simulation.history import Record
from podsim.steps.base import Chips, ranks_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from podsim.players.explorer.view import Explorer

PER_CHIP = "_per_chip"


class _Choice(Model):
    chips: Chips


class Result(Outcome):
    """Times are in seconds, sizes in bytes, and bandwidths in bytes a second."""

    def _repr_html_(self) -> str:
        from podsim.export.page import tables_html

        return tables_html(self.tables())

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario that made this result. A loaded one is validated only when asked for."""
        return self.source if isinstance(self.source, Scenario) else Scenario.parse(self.source)

    @plot_method
    def plot_links(
        self,
        ax: Axes | None = None,
        *,
        window: Window | None = None,
        op: str | None = None,
        limit: float | None = None,
        show: str = "utilisation",
    ) -> Figure:
        """The link map: each link's utilisation over the run, in a `window`, or by the operation `op`.

        The colours run from 0 to the share `limit`, or else to just past the busiest link. Under the packet
        model, it can `show` the time "stalled" for credit, or the peak use of each "buffer", instead.
        """
        from podsim.plots.links import plot_backpressure, plot_load

        if (show := choose(show, ("utilisation", "stalled", "buffer"), "figure")) == "utilisation":
            return plot_load(self.link_use.load(window, op), ax, limit, [op] if op else [])
        if (window, op, limit) != (None, None, None):
            raise InputError(f"{show!r} is kept only for the whole run; remove `window`, `op` and `limit`")
        return plot_backpressure(self.link_use, show, ax)

    @plot_method
    def plot_utilisation(
        self, ax: Axes | None = None, *, link: LinkRef | None = None, window: Window | None = None
    ) -> Figure:
        """Utilisation over time: the mean of each axis, and that of `link` (by default the busiest)."""
        from podsim.plots.usage import plot_by_axis

        return plot_by_axis(self.link_use, self.link_use.find(link), window, ax)

    @plot_method
    def plot_utilisation_by_link(self, ax: Axes | None = None, *, window: Window | None = None) -> Figure:
        """Utilisation over time, with a row for each link."""
        from podsim.plots.usage import plot_by_link

        return plot_by_link(self.link_use, window, ax)

    @plot_method
    def plot_link_traffic(self, ax: Axes | None = None, *, link: LinkRef | None = None) -> Figure:
        """The bytes that each operation put on `link` (by default the busiest)."""
        from podsim.plots.usage import plot_traffic

        return plot_traffic(self.link_use, self.link_use.find(link), ax)

    @plot_method
    def plot_pairs(self, ax: Axes | None = None, *, link: LinkRef | None = None) -> Figure:
        """The link map, with the routes of the pairs that put most on `link` (by default the busiest)."""
        from podsim.plots.pairs import plot_pairs

        return plot_pairs(self.senders, self.link_use.find_all(link), ax)

    @plot_method
    def plot_timeline(
        self,
        ax: Axes | None = None,
        *,
        chips: int | str | Iterable[int | Sequence[int] | str] | None = None,
        window: Window | None = None,
    ) -> Figure:
        """Compute and communication on `chips`, or on a few that differ most."""
        from podsim.plots.timeline import plot_timeline

        ranks = self.sample_chips(6) if chips is None else self._ranks(chips)
        return plot_timeline(self, ranks, window_seconds(window, self.time), ax)

    @plot_method
    def plot_matrix(self, ax: Axes | None = None, *, op: str | None = None) -> Figure:
        """The bytes between each pair of chips in the all-to-all called `op`, or in the first."""
        from podsim.plots.chips import plot_matrix

        return plot_matrix(self._first("matrix", op, "all-to-all"), ax)

    @plot_method
    def plot_embedding_load(
        self, ax: Axes | None = None, *, op: str | None = None, load: str = "ids"
    ) -> Figure:
        """Each chip's `load` in the embedding step called `op`, or in the first."""
        from podsim.plots.chips import plot_loads

        record = self._first(PER_CHIP, op, "embedding step")
        load = choose(load, (key.removesuffix(PER_CHIP) for key in record.arrays), "load")
        keys = [load, "unique_ids"] if load == "ids" else [load]
        return plot_loads(record.name, {key: record.arrays[key + PER_CHIP] for key in keys}, ax)

    @plot_method
    def plot_roofline(self, ax: Axes | None = None) -> Figure:
        """Each operation's rate against its intensity, under the chip's limits."""
        from podsim.plots.rates import plot_roofline

        if self.topology.chip is None:
            raise InputError("a roofline needs a chip's figures; name one in the topology, as in `chip: v5p`")
        return plot_roofline(self.topology.chip, operation_totals(self.history), ax)

    def explore(self) -> Explorer:
        """The link map, the timeline and the critical path in one interactive view.

        It shows itself in a notebook. Its `save` writes one HTML file that needs no server or network.
        """
        from podsim.players.explorer.view import explore

        return explore(self)

    def save(self, folder: str | Path) -> None:
        """Write the result for `podsim.load`, with CSV tables, a report, the explorer and a trace."""
        from podsim.export.folder import save
        from podsim.players.explorer.view import can_explore

        save(self, self._figures(), self.explore if can_explore(self.topology) else None, folder)

    def _ranks(self, chips: object) -> list[int]:
        """Chips as a scenario lists them."""
        many = isinstance(chips, Iterable) and not isinstance(chips, str)
        if not (given := list(chips) if many else [chips]):  # type: ignore[call-overload]
            return []
        ranks = ranks_of(_Choice.parse({"chips": given}).chips, self.topology)
        return list(dict.fromkeys(ranks.tolist()))

    def _first(self, suffix: str, name: str | None, what: str) -> Record:
        if not (records := self.holding(suffix)):
            raise InputError(f"this run has no {what}; add one to its program")
        for record in records:
            if name in (None, record.name):
                return record
        raise InputError(
            f"no {what} is called {name!r}; {suggest(name, dict.fromkeys(each.name for each in records))}"
        )

    def _figures(self) -> Iterator[tuple[str, Callable[[], Figure]]]:
        """The figures that this run has something to show in."""
        if self.link_use.bytes.any():
            yield "Link map", self.plot_links
            if self.link_use.stalled.any():
                yield "Time stalled for credit", partial(self.plot_links, show="stalled")
                yield "Peak use of buffers", partial(self.plot_links, show="buffer")
            yield "Utilisation over time", self.plot_utilisation
            yield "Utilisation of every link", self.plot_utilisation_by_link
            yield "Traffic on the busiest link", self.plot_link_traffic
            if self.senders.is_quick(self.link_use.busiest):
                yield "Whose bytes are on the busiest link", self.plot_pairs
        if self.time:
            yield "Timeline", self.plot_timeline
        if self.holding("matrix"):
            yield "Traffic matrix of the first all-to-all", self.plot_matrix
        if self.holding("_per_chip"):
            yield "Embedding load", self.plot_embedding_load
        if any(record.detail.get("intensity") for record in self.history.records):
            yield "Roofline", self.plot_roofline
