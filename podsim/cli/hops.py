"""`podsim hops`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from podsim.cli.output import JsonFlag, Settings, overrides, print_json, print_tables
from podsim.inputs.errors import InputError
from podsim.results.tables import Column, Table, sideways, table

if TYPE_CHECKING:
    from podsim.network import Topology

MOST_ROWS = 24  # Of the histogram, so that it fits a screen. Past this, a row covers several distances.
LONGEST_BAR = 14  # In characters.
FIGURES = [
    Column("chips"),
    Column("diameter"),
    Column("mean_hops", write="{:.4f}".format),
    Column("farthest_from", "a farthest pair"),
    Column("farthest_to", ""),
    Column("bisection_links", "bisection cables"),
    Column("bisection_bandwidth", "bisection, each way"),
    Column("bisection_is_exact", "bisection is", {True: "exact", False: "an upper bound"}.__getitem__),
    Column("all_to_all_bandwidth", "all-to-all a chip"),
]


def hops(*topologies: str, settings: Settings = (), json: JsonFlag = False) -> None:
    """Compare networks by their distances and cuts. A grid is shown as a torus, a mesh and maybe twisted.

    Parameters
    ----------
    topologies
        Shapes such as 8x8, names such as v4-4x4x8 or v8i-pod, or topology files.
    """
    from podsim.inputs.document import Document
    from podsim.scenario.topology import TopologySpec

    if not topologies:
        raise InputError("name at least one shape, as in `podsim hops 64x64 16x16x16`")
    changes = overrides(settings)
    shapes = [
        _measure(TopologySpec.parse(Document(name).override(changes).data).build()) for name in topologies
    ]
    if json:
        print_json((shapes[0] if len(shapes) == 1 else {}) | {"shapes": shapes})
        return
    names = [shape["name"] for shape in shapes]
    if len(set(names)) < len(names):  # Two graphs, or one shape with other links or faults.
        names = list(topologies)
    wirings = {
        f"{name}\n{kind.replace('_', ' ')}": shape[kind]
        for name, shape in zip(names, shapes, strict=True)
        for kind in ("torus", "mesh", "twisted", "as_wired")
        if kind in shape
    }
    print_tables(_figures(wirings), _histograms(wirings))


def _measure(topology: Topology) -> dict[str, Any]:
    from podsim.network import Torus
    from podsim.network.faults.cables import cable_faults
    from podsim.network.metrics.hops import hop_metrics, variants
    from podsim.network.topologies.torus import show_shape

    if topology.timed_faults:
        raise InputError("hops are counted on a pod that does not change; remove its timed faults", "faults")
    name = shape = show_shape(list(topology.slice_axes.values()))
    kinds: dict[str, Topology] = {"as_wired": topology}
    if isinstance(topology, Torus):
        grids = variants(topology)
        is_usual = any(
            (topology.wrap, topology.twist) == (other.wrap, other.twist) for other in grids.values()
        )
        kinds = {**grids} if is_usual else {**grids, **kinds}
    else:
        name = topology.slice_name.rpartition(" of ")[0]
    name = f"{topology.chip.name}-{name}" if topology.chip else name
    found: dict[str, Any] = {"name": name, "shape": shape, "topology": str(topology)}
    for kind, variant in kinds.items():
        metrics = hop_metrics(variant)
        found[kind] = {
            "chips": variant.slice_chips,
            "diameter": metrics.diameter,
            "mean_hops": metrics.mean_hops,
            "histogram": metrics.histogram,
            "farthest_pair": metrics.farthest_pair,
            **{f"bisection_{key}": value for key, value in metrics.bisection._asdict().items()},
            "all_to_all_bandwidth": metrics.all_to_all_bandwidth,
            "faults": cable_faults(variant),
        }
    return found


def _figures(wirings: dict[str, dict[str, Any]]) -> Table:
    has_faults = any(wiring["faults"] for wiring in wirings.values())
    columns = [*FIGURES, Column("faults", "faulty cables", _show_faults)] if has_faults else FIGURES
    rows = []
    for wiring in wirings.values():
        start, end = (str(tuple(chip)).replace(" ", "") for chip in wiring["farthest_pair"])
        rates = {key: wiring[key] or "-" for key in ("bisection_bandwidth", "all_to_all_bandwidth")}
        rows.append(wiring | rates | {"farthest_from": start, "farthest_to": end})
    return sideways("", rows, columns, list(wirings))


def _show_faults(faults: list[dict[str, Any]]) -> str:
    dead = sum(not fault["speed"] for fault in faults)
    return f"{dead} dead, {len(faults) - dead} slow"


def _histograms(wirings: dict[str, dict[str, Any]]) -> Table:
    diameter = max(wiring["diameter"] for wiring in wirings.values())
    width = max(1, -(-diameter // MOST_ROWS))
    bins = [range(low, min(low + width, diameter + 1)) for low in range(1, diameter + 1, width)]
    pairs = {name: wiring["histogram"] for name, wiring in wirings.items()}
    shares = [
        {name: sum(counts[span.start : span.stop]) / max(sum(counts), 1) for name, counts in pairs.items()}
        for span in bins
    ]
    tallest = max((share for row in shares for share in row.values()), default=1)
    longest = max(3, min(LONGEST_BAR, 72 // len(wirings) - 9))
    rows = [
        {"hops": f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0])}
        | {
            name: f"{share:5.1%} {'#' * round(longest * share / tallest)}"
            for name, share in row.items()
            if share
        }
        for span, row in zip(bins, shares, strict=True)
    ]
    return table("Share of pairs by hops", rows, ["hops", *(Column(name, name) for name in wirings)])
