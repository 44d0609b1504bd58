"""The explorer's link map: where everything lies, with y downwards."""

from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from podsim.arrays import Ints
from podsim.network import Topology
from podsim.players.explorer.packing import pack
from podsim.plots import rendering, style
from podsim.plots.layout import MapLayout
from podsim.results.link_changes import LinkChanges
from podsim.results.outcome import Outcome

_RADIUS = 0.2  # Of a chip's disc, as in a roomy link map.
_SHADES = 32


def shades() -> dict[str, list[str]]:
    """The colour scales, for a white page. That of changes has a middle shade for none."""
    with rendering.offscreen():
        scales = {"shades": (style.heat(), _SHADES), "changeShades": (style.diverging(), _SHADES + 1)}
    return {key: list(map(to_hex, scale(np.linspace(0, 1, count)))) for key, (scale, count) in scales.items()}


def change_data(changes: LinkChanges) -> dict[str, Any]:
    """The working links of two runs that stand for each other, and a map of them if they have one."""

    def sides(a: Ints, b: Ints) -> dict[str, Any]:
        return {"a": pack(a, "int32", steps=True), "b": pack(b, "int32", steps=True)}

    data: dict[str, Any] = {"matches": sides(*changes.working)}
    if overlay := changes.overlay:
        shared = pack(overlay.shared, "uint8")
        data["overlay"] = {
            "geometry": geometry(overlay.topology),
            "shared": shared,
            **sides(overlay.a, overlay.b),
        }
    return data


def geometry(topology: Topology) -> dict[str, Any]:
    layout = MapLayout(topology)
    on_page, (copies, places) = layout.on_page, layout.copies()
    return {
        "size": layout.size.tolist(),
        "radius": _RADIUS,
        "bands": layout.page_boxes(layout.margins()).tolist(),
        "bars": layout.page_boxes(layout.bars()).tolist(),
        "labels": [[*on_page((x, y)).tolist(), size, words] for x, y, size, words in layout.page_labels()],
        "chips": topology.chips,
        # Chips, switches and hosts, which is the order of their numbers.
        "nodes": pack(on_page(np.concatenate([layout.centres, layout.switches, layout.hosts])), "float32"),
        "copies": {"ranks": pack(copies, "int32"), "places": pack(on_page(places), "float32")},
        "arrows": {
            "links": pack(layout.links, "int32", steps=True),
            "corners": pack(on_page(layout.arrows(0.08 if layout.grid else 0.03, _RADIUS, 1.9)), "float32"),
            "bareWraps": pack(layout.bare_wraps(), "int32"),
        },
    }


def link_data(result: Outcome) -> dict[str, Any]:
    wiring, sound = result.topology.wiring, result.topology.healthy.wiring.bandwidth
    speed = np.divide(wiring.bandwidth, sound, out=np.ones(len(wiring)), where=sound > 0)
    return {
        "names": list(wiring.names),
        "kinds": list(wiring.kinds),
        "source": pack(wiring.source, "int32", steps=True),
        "target": pack(wiring.target, "int32", steps=True),
        "kind": pack(wiring.kind, "int32"),
        "direction": pack(wiring.direction, "int32"),
        "signed": pack(result.link_use.signed, "uint8"),
        "wraps": pack(wiring.wraps, "uint8"),
        "bandwidth": pack(result.link_use.bandwidth, "float64"),
        "stalled": pack(result.link_use.stalled, "float32"),
        "speed": pack(speed, "float32"),
        "bytes": pack(result.link_use.bytes, "float64"),
    }


def chip_data(result: Outcome) -> dict[str, Any]:
    topology, activity = result.topology, result.activity
    return {
        "axes": list(topology.physical_axes.items()),
        "speeds": list(topology.chip_speeds.items()),
        "compute": pack(activity.compute, "float32"),
        "exposed": pack(activity.exposed(), "float32"),
    }
