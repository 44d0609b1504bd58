"""A pod's layout, as the collective's page draws it."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from podsim.arrays import Ints
from podsim.network import Torus
from podsim.plots.layout import MapLayout

_UNIT = 100  # The distance between chips on the page. Whole numbers keep the page small.
_SIDE = 0.52  # Of a chip's square, as a share of that distance. It leaves room for the arrows.


def pod_scene(topology: Torus, cells: int) -> dict[str, Any]:
    """Places in hundredths of the distance between chips, with y downwards. A chip is a grid of `cells`."""
    layout = MapLayout(topology)

    side = _SIDE * (0.8 if layout.layers > 1 else 1)
    arrows = _scaled(layout.on_page(layout.arrows(0.055, side * (0.6 if layout.round else 0.5), 2)))
    working = topology.wiring.bandwidth[layout.links] > 0
    labels = layout.page_labels()
    labels += [
        (x, y, min(0.24, layout.host_pitch / 4), f"host {index}") for index, (x, y) in enumerate(layout.hosts)
    ]
    if topology.chips <= 64:
        labels += [(x, y, 0.2, str(rank)) for rank, (x, y) in zip(*layout.copies(), strict=True)]
        beside = np.array([-0.5, 0.5]) * side + (-0.12, 0.11)
        if layout.round:
            beside = layout.outwards * (0.7 * side + 0.14)
        labels += [(x, y, 0.2, str(rank)) for rank, (x, y) in enumerate(layout.centres + beside)]
    wraps = [layout.on_page(ends[layout.bare_wraps()]) for ends in (layout.tails, layout.heads)]
    columns = math.ceil(math.sqrt(cells))
    return {
        "size": (layout.size * _UNIT).round().tolist(),
        "side": side * _UNIT,
        "cells": cells,
        "columns": columns,
        "rows": math.ceil(cells / columns),
        "chips": _scaled(layout.on_page(layout.centres)).tolist(),
        "arrows": [
            (int(link), arrow.ravel().tolist())
            for link, arrow in zip(layout.links[working], arrows[working], strict=True)
        ],
        "wraps": _scaled(np.hstack(wraps)).tolist(),
        "bands": _scaled(layout.page_boxes([*layout.margins(), *layout.bars()])).tolist(),
        "labels": [
            [*_scaled([*layout.on_page((x, y)), size]).tolist(), words] for x, y, size, words in labels
        ],
    }


def _scaled(lengths: ArrayLike) -> Ints:
    return np.rint(np.multiply(lengths, _UNIT)).astype(int)
