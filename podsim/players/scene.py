"""A pod's layout, as the collective's page draws it."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from podsim.network import Torus
from podsim.plots.layout import MapLayout

_UNIT = 100
_SIDE = 0.52


def pod_scene(topology: Torus, cells: int) -> dict[str, Any]:
    """Places in hundredths of the distance between chips, with y downwards. A chip is a grid of `cells`."""
    layout = MapLayout(topology)

    def on_page(points: ArrayLike) -> Any:
        return np.rint((np.multiply(points, (1, -1)) + np.array([0, layout.size[1]])) * _UNIT).astype(int)

    side = _SIDE * (0.8 if layout.layers > 1 else 1)
    arrows = on_page(layout.arrows(0.055, side * (0.6 if layout.round else 0.5), 2)).reshape(
        len(layout.links), -1
    )
    working = topology.wiring.bandwidth[layout.links] > 0
    labels = [(x, y + 0.4 * layout.gap, 0.55 * layout.gap, words) for x, y, words in layout.captions()]
    labels += [(x + w / 2, y + h / 2, 0.6 * h, "data-centre network") for x, y, w, h in layout.networks()]
    labels += [
        (x, y, min(0.24, layout.host_pitch / 4), f"host {index}") for index, (x, y) in enumerate(layout.hosts)
    ]
    if topology.chips <= 64:
        labels += [(x, y, 0.2, str(rank)) for rank, (x, y) in zip(*layout.copies(), strict=True)]
        beside = np.array([-0.5, 0.5]) * side + (-0.12, 0.11)
        if layout.round:
            beside = layout.outwards * (0.7 * side + 0.14)
        labels += [(x, y, 0.2, str(rank)) for rank, (x, y) in enumerate(layout.centres + beside)]
    # Wrap links that no band shows: those between layers, and the one that closes a ring.
    wraps = topology.wiring.wraps[layout.links] & (layout.round | (topology.wiring.axis[layout.links] == "z"))
    columns = math.ceil(math.sqrt(cells))
    return {
        "size": (layout.size * _UNIT).round().tolist(),
        "side": side * _UNIT,
        "cells": cells,
        "columns": columns,
        "rows": math.ceil(cells / columns),
        "chips": on_page(layout.centres).tolist(),
        "arrows": list(zip(layout.links[working].tolist(), arrows[working].tolist(), strict=True)),
        "wraps": np.hstack([on_page(layout.tails[wraps]), on_page(layout.heads[wraps])]).tolist(),
        "bands": [
            [*on_page((x, y + h)).tolist(), round(w * _UNIT), round(h * _UNIT)]
            for x, y, w, h in layout.margins() + layout.networks()
        ],
        "labels": [[*on_page((x, y)).tolist(), round(size * _UNIT), words] for x, y, size, words in labels],
    }
