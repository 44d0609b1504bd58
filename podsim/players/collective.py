"""The collective's player: the schedule that a run would use, replayed on real numbers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from podsim import program
from podsim.arrays import Floats, Ints
from podsim.collectives import Group, Kind, Schedule, Stage
from podsim.collectives.proof import owners, replay_stage
from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import choose
from podsim.inputs.units import show_size
from podsim.network import Topology, Torus
from podsim.network.placement.placing import Placement
from podsim.network.topologies.torus import as_torus
from podsim.players.page import Player, show_number
from podsim.plots.layout import MapLayout
from podsim.scenario.topology import TopologySpec
from podsim.steps.context import Context
from podsim.steps.transfers import CollectiveStep

MAX_CHIPS = 512
MAX_MOVES = 600_000
_MOST_CELLS = 16  # In a chip's square. With more pieces, a cell stands for several.
_MOST_NUMBERS = 256  # Over all chips. More would be too small to read, so only shades are shown.
_UNIT = 100  # The distance between chips on the page. Whole numbers keep the page small.
_SIDE = 0.52  # Of a chip's square, as a share of that distance. It leaves room for the arrows.
_DOING = {
    "reduce": "partial sums move one chip on, and are added there",
    "copy": "finished pieces move one chip on, and are kept there",
    "add": "sums move one chip on, and every chip adds them",
}


class _Moment(NamedTuple):
    caption: str
    links: list[int]
    held: Floats
    """As [place, piece, group, 2]: each number, and how many chips' data is in it."""


def play_collective(
    topology: str | Path | Mapping[str, Any] | Topology,
    kind: str = "all_reduce",
    *,
    size: int | str = "64 MiB",
    algorithm: str = "auto",
    over: str | Sequence[str] | None = None,
    values: ArrayLike | None = None,
) -> Player:
    """Every step of a collective. One number, `values[chip][piece]`, stands for each piece of a buffer.

    Frames are steps of the schedule, not equal stretches of time.
    """
    pod = TopologySpec.parse(topology).build()
    if pod.chips > MAX_CHIPS:
        raise InputError(f"{pod.chips:,} chips are too many to play; use a pod of up to {MAX_CHIPS}")
    kind = cast(Kind, choose(kind, get_args(Kind), "collective"))
    step = CollectiveStep.parse({"size": size, "over": over, "algorithm": algorithm})
    context = Context(Placement.physical(pod))
    groups = step.group(context)
    collective = cast(program.Collective, context.collective(kind, step.size, groups, kind, step.algorithm))
    if collective.is_empty:
        raise InputError("this collective moves nothing; give it two or more chips, and a size above 0")
    group, (schedule, algorithm) = context.patterns.group(groups), context.patterns.schedule(collective)
    if (moves := sum(int(stage.steps.sum()) for stage in schedule.stages)) > MAX_MOVES:
        raise InputError(f"{moves:,} moves are too many to play; use fewer chips, or another algorithm")

    edges = np.unique(np.concatenate([(stage.start, stage.stop) for stage in schedule.stages], axis=None))
    numbers = _numbers(values, pod.chips, len(edges) - 1)[group.members].transpose(1, 2, 0)
    held = np.stack([numbers, np.ones_like(numbers)], axis=-1)
    if kind == "all_gather":
        held[np.arange(group.size)[:, None] != owners(schedule, step.size, group.size, edges[:-1])] = 0
    whole = 1 if kind == "all_gather" else group.size
    cells = min(len(edges) - 1, _MOST_CELLS)
    shading = "is white until it arrives" if whole == 1 else "darkens as more chips' data is summed into it"
    where = str(pod) if over is None else f"{pod}, over {groups.label}"
    return Player(
        title=f"{kind.replace('_', '-').capitalize()} of {show_size(step.size)} on {where}: {algorithm}",
        key=f"Each square is a chip's buffer. A piece {shading}, and is dark blue when finished. "
        "Orange links are in use; those on a pale band wrap round.",
        script="collective.js",
        scene=_scene(as_torus(pod, "the player"), cells)
        | {"pieces": np.diff(_cuts(len(edges) - 1, cells)).tolist()},
        frames=[_frame(moment, group, cells, whole) for moment in _moments(schedule, edges, group, held)],
        height=560 if pod.chips <= 4 else 800,
    )


def _numbers(values: ArrayLike | None, chips: int, pieces: int) -> Floats:
    if values is None:
        return np.random.default_rng(0).integers(1, 10, (chips, pieces)).astype(float)
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (chips, pieces) or not np.isfinite(numbers).all():
        raise InputError(
            f"{brief(values)} does not fit; give {chips} rows of {pieces} numbers, one for each piece",
            "values",
        )
    return numbers


def _moments(schedule: Schedule, edges: Ints, group: Group, held: Floats) -> Iterator[_Moment]:
    """Each step is its stage, cut short there and replayed. Partial sums stay on show where they passed."""
    shown = held.copy()
    yield _Moment("Start: every chip holds its own data", [], shown)
    for index, in_bytes in enumerate(schedule.stages, 1):
        stage = replace(
            in_bytes, start=edges.searchsorted(in_bytes.start), stop=edges.searchsorted(in_bytes.stop)
        )
        before, steps = held, int(stage.steps.max())
        for step in range(1, steps + 1):
            held = before.copy()
            replay_stage(replace(stage, steps=stage.steps.clip(max=step)), held)
            shown = np.where((held != before).any(axis=-1, keepdims=True), held, shown)
            caption = (
                f"Stage {index} of {len(schedule.stages)}, step {step} of {steps}: {_DOING[stage.action]}"
            )
            yield _Moment(caption, _links(stage, step, group), shown)


def _links(stage: Stage, step: int, group: Group) -> list[int]:
    """The links that the pieces cross in their `step`-th step."""
    arrivals = np.unique(stage.first[(stage.steps >= step) & (stage.stop > stage.start)]) + step
    nodes, targets = (group.members[:, stage.path[at]].ravel() for at in (arrivals - 1, arrivals))
    links: list[int] = np.unique(group.topology.routes(nodes, targets).in_order().links).tolist()
    return links


def _cuts(pieces: int, cells: int) -> Ints:
    """The first piece in each cell, and then the number of pieces."""
    return np.arange(cells + 1) * pieces // cells


def _frame(moment: _Moment, group: Group, cells: int, whole: int) -> dict[str, Any]:
    """Shades run from 0 (empty) to 9 (finished).

    With many pieces, a cell holds several. It has the mean shade of those that are not finished, and the
    frame counts those that are.
    """
    by_member = moment.held.transpose(3, 2, 0, 1).reshape(2, group.members.size, -1)
    numbers, counts = by_member[:, np.argsort(group.members.ravel())]
    is_open = counts < whole
    shades = (1 + 7.9 * np.log(counts.clip(1)) / np.log(max(whole, 2))) * (counts > 0) * is_open
    cuts = _cuts(counts.shape[1], cells)
    sums, unfinished = (np.add.reduceat(each, cuts[:-1], axis=1) for each in (shades, 1 * is_open))
    digits = np.where(unfinished, np.maximum(sums // unfinished.clip(1), sums > 0), 9).astype(int)
    caption = f"{moment.caption}. Finished pieces: {np.count_nonzero(counts >= whole):,} of {counts.size:,}."
    frame = {"caption": caption, "links": moment.links, "shades": "".join(map(str, digits.flat))}
    if counts.shape[1] > cells:
        frame["finished"] = (np.diff(cuts) - unfinished).ravel().tolist()
    elif counts.size <= _MOST_NUMBERS:
        frame["values"] = [show_number(value) for value in np.where(counts, numbers, np.nan).ravel().tolist()]
    return frame


def _scene(topology: Torus, cells: int) -> dict[str, Any]:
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
