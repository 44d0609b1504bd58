"""One scenario on several networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from podsim.api import Source, document_of, make_topology, run
from podsim.inputs.errors import InputError, brief
from podsim.network import Topology, Torus
from podsim.network.faults import cable_faults, chip_faults
from podsim.network.metrics import hop_metrics, variants
from podsim.network.slices import grid_shapes
from podsim.result import Result
from podsim.results.tables import table
from podsim.scenario.scenario import Scenario
from podsim.scenario.topology import TopologySpec

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Comparison:
    """The `results` on each network, by its name."""

    results: dict[str, Result]

    @property
    def topologies(self) -> dict[str, Topology]:
        return {name: result.topology for name, result in self.results.items()}

    @property
    def table(self) -> pd.DataFrame:
        import pandas as pd

        rows = {}
        for name, result in self.results.items():
            hops = hop_metrics(self.topologies[name])
            rows[name] = {
                "diameter": hops.diameter,
                "mean_hops": hops.mean_hops,
                "bisection_links": hops.bisection_links,
                "bisection_is_exact": hops.bisection_is_exact,
                "busiest_link_bytes": int(result.link_use.bytes.max()),
                "time_s": result.time,
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _repr_html_(self) -> str:
        from podsim.export.page import tables_html

        rows: Any = self.table.rename_axis("network").reset_index().to_dict("records")
        return tables_html([table("The same scenario on each network", rows)])

    def plot_hops(self, ax: Axes | None = None) -> Figure:
        """The share of pairs of chips at each distance."""
        from podsim.plots.hops import plot_histograms

        return plot_histograms(self.topologies, ax)

    def plot_distances(self, axes: Sequence[Axes] | None = None, *, chip: int | Sequence[int] = 0) -> Figure:
        """The hops from `chip` to every other. `axes` holds one for each topology."""
        from podsim.plots.hops import plot_distances

        return plot_distances(self.topologies, next(iter(self.topologies.values())).rank(chip), axes)

    def plot_links(self, axes: Sequence[Axes] | None = None) -> Figure:
        """The bytes on every link, on one colour scale. `axes` holds one for each topology."""
        from podsim.plots.hops import plot_loads

        return plot_loads(self.results, axes)


def compare(scenario: Source, topologies: Sequence[Any] | Mapping[str, Any] | None = None) -> Comparison:
    """Run `scenario` on each of `topologies`, which a mapping may give names.

    By default those are its grid as a torus, a mesh and a twisted torus. Faults carry over to those that have
    the cable. A network that is no grid is set against a torus and a mesh of as many chips.

    >>> shift = {"topology": "8", "program": [{"send": {"from": 0, "to": 7, "size": 0}}]}
    >>> compare(shift).table["diameter"].to_dict()
    {'torus': 4, 'mesh': 7}
    >>> compare(shift, ["2x4", "switch-8"]).table["diameter"].to_dict()
    {'2x4': 3, 'switch-8': 2}
    """
    document = document_of(scenario)
    parsed = document.parse(Scenario)
    if topologies is None:
        with document.placing_errors():
            topologies = _rewirings(parsed.topology, parsed.place().topology)
    elif not isinstance(topologies, Mapping):
        topologies = _named(topologies)
    return Comparison({name: run(parsed, {"topology": each}) for name, each in topologies.items()})


def _named(topologies: Sequence[Any]) -> dict[str, Any]:
    if isinstance(topologies, str) or not topologies:
        raise InputError(
            f'{brief(topologies)} is not a list of topologies; give some, as in ["8x8", "switch-64"]'
        )
    named = {str(each if isinstance(each, str | Path) else make_topology(each)): each for each in topologies}
    if len(named) < len(topologies):
        raise InputError("two of the topologies would have one name; give a mapping of names to topologies")
    return named


def _rewirings(spec: TopologySpec, topology: Topology) -> dict[str, Any]:
    if topology.slices > 1:
        raise InputError("wirings are compared on one slice; remove `slices`", "topology", "slices")
    slow_chips = chip_faults(topology)
    if isinstance(topology, Torus):
        return {
            name: spec.given()
            | {"wrap": name != "mesh", "twist": grid.twist, "faults": cable_faults(grid) + slow_chips}
            for name, grid in variants(topology).items()
        }
    wiring = topology.wiring
    if len(speeds := np.unique([wiring.bandwidth, wiring.latency], axis=1).T) > 1:
        raise InputError(
            "its links differ, so no one grid matches it; pass the `topologies` to compare", "topology"
        )
    grid: dict[str, Any] = {
        "shape": grid_shapes(topology.chips, axes=3)[0],
        "chip": topology.chip,
        "faults": slow_chips,
    }
    if not topology.link.has_overheads:
        grid["link"] = dict(zip(("bandwidth", "latency"), speeds[0].tolist(), strict=True))
    return {"as_wired": spec, "torus": grid | {"wrap": True}, "mesh": grid | {"wrap": False}}
