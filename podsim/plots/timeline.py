"""What some chips did, over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from podsim.arrays import Floats
from podsim.clock import TICKS
from podsim.inputs.errors import InputError
from podsim.plots import style
from podsim.results.faults import fault_spans
from podsim.results.lanes import UNIT_NAMES, unit_lanes
from podsim.results.outcome import Outcome
from podsim.simulation.history import LINKS

MOST_CHIPS = 64
_MOST_BARS = 250  # On one chip. More would be a few pixels each, so shares of time are drawn instead,
_BINS = 60  # in this many stretches.
_MOST_LANES = 3  # For one unit. Any further operations that overlap share the last.
_SMALLEST_NAME = 4  # Points.
_EXPOSED, _FAULT, _REROUTING = "exposed", "fault", "rerouting"
_NAMES = UNIT_NAMES | {
    LINKS: "communication, hidden",
    _EXPOSED: "communication, exposed",
    _FAULT: "timed fault",
    _REROUTING: "routes have yet to follow",
}
_COLOURS = {
    "tensorcore": style.BLUE,
    "sparsecore": style.GREEN,
    **dict.fromkeys(["host", "offload", "reload"], style.PURPLE),
    "cpu": style.SKY,
    LINKS: "#F6D58C",
    _EXPOSED: "#EE8434",
    _FAULT: style.FAULT,
    _REROUTING: "#A83A78",
}


def plot_timeline(
    result: Outcome, ranks: Sequence[int], span: tuple[float, float], ax: Axes | None
) -> Figure:
    """A lane for each unit of each chip. Communication is exposed while none of the chip's units computes."""
    if not 1 <= len(ranks) <= MOST_CHIPS:
        raise InputError(f"a timeline cannot show {len(ranks):,} chips; choose 1 to {MOST_CHIPS}")
    start, end = (round(seconds * TICKS) for seconds in span)
    chips = [unit_lanes(result.activity, np.array([rank]), start, end) for rank in ranks]
    crowded = any(sum(len(lane.records) for lane in lanes) > _MOST_BARS for lanes in chips)
    if not crowded:
        chips = [[part for lane in lanes for part in lane.split(_MOST_LANES)] for lanes in chips]
    rows = [lane for lanes in chips for lane in lanes]
    places = np.arange(len(chips)).repeat(list(map(len, chips)))
    tops = np.arange(len(rows)) + 0.6 * places
    faults = fault_spans(result.topology, end, start)
    fault_lanes = [min(fault.lane, _MOST_LANES - 1) for fault in faults]
    above = max(fault_lanes) + 1.6 if faults else 0
    figure, ax = style.axes(ax, (9.5, 1.6 + 0.21 * (above + tops.max(initial=4))))
    on_axis = style.time_span(ax, *span)
    details = [f"{len(ranks)} of {result.topology.chips:,} chips"] * (len(ranks) < result.topology.chips)
    details += ["height is the share of time; a narrower window shows each operation"] * crowded
    style.title(ax, f"{result.topology}: timeline", "; ".join(details))
    if not (rows and result.time):
        return style.nothing(ax, "nothing ran")

    ax.set_ylim(tops[-1] + 1.2, -0.3 - above)
    draw, names = _draw_shares if crowded else _draw_bars, style.labels(result.link_use.titles)
    for top, place, row in zip(tops, places, rows, strict=True):
        ax.axhspan(top, top + 0.9, color=style.ink(style.FAINTEST), linewidth=0, zorder=0)
        times = row.times / TICKS
        draw(ax, on_axis(times), top, row.unit)
        if row.unit == LINKS:
            computing = [lane.times / TICKS for lane in chips[place] if lane.unit != LINKS]
            draw(ax, on_axis(_outside(times, np.vstack([np.empty((0, 2)), *computing]))), top, _EXPOSED)
        if not crowded:
            _name(ax, on_axis(times), [names[each] for each in row.records], top, row.unit)
    for fault, lane in zip(faults, fault_lanes, strict=True):
        times = np.clip(np.array([fault.start, fault.rerouted, fault.end]) / TICKS, *span)
        _draw_fault(ax, on_axis(times), lane - above, style.label(fault.label))

    middles = np.bincount(places, tops + 0.45) / np.bincount(places)
    labels = [_chip_label(result, rank) for rank in ranks]
    ax.set_yticks([*middles, *[-above / 2 - 0.35] * bool(faults)], labels + ["faults"] * bool(faults))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    keys = list(dict.fromkeys(row.unit for row in rows))
    keys += [_EXPOSED] * (LINKS in keys) + [_FAULT] * bool(faults)
    keys += [_REROUTING] * any(each.rerouted > max(each.start, start) for each in faults)
    style.legend(ax, [Patch(color=_COLOURS[key], label=_NAMES[key]) for key in keys], "beside or below")
    return figure


def _chip_label(result: Outcome, rank: int) -> str:
    job = result.job_of(rank)
    return f"chip {rank} ({style.label(job)})" if job else f"chip {rank}"


def _union(times: Floats) -> Floats:
    """`times`, which are as [stretch, start and end], in order and with those that overlap joined."""
    starts, ends = np.sort(times, axis=0).T
    first = np.append(True, starts[1:] >= ends[:-1])[: len(starts)]
    return np.column_stack([starts[first], ends[np.roll(first, -1)]])


def _covered(times: Floats, until: Floats) -> Floats:
    """How much time the stretches cover before each of `until`."""
    edges = np.append(0, _union(times))
    covered: Floats = np.interp(
        until, edges, np.append(0, np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2)))
    )
    return covered


def _outside(times: Floats, others: Floats) -> Floats:
    """The parts of `times` that are in none of `others`."""
    own, other = _union(times).ravel(), _union(others).ravel()
    edges = np.union1d(own, other)
    inside, hidden = (np.searchsorted(each, edges[:-1], "right") % 2 for each in (own, other))
    return np.column_stack([edges[:-1], edges[1:]])[inside > hidden]


def _draw_bars(ax: Axes, times: Floats, top: float, lane: str) -> None:
    bars = [(start, end - start) for start, end in _union(times)]
    # An edge parts long neighbours, but would swallow a short bar.
    low, high = ax.get_xlim()
    widths = [0.6 * (length > (high - low) / 100) for _, length in bars]
    ax.broken_barh(bars, (top, 0.9), fc=_COLOURS[lane], ec=style.ink(0), lw=widths, snap=False, gid=lane)


def _draw_fault(ax: Axes, times: Floats, top: float, label: str) -> None:
    """`times` are its start, when routes follow, and its end. Its edges run down through the chips."""
    for lane, end in ((_FAULT, times[2]), (_REROUTING, times[1])):
        ax.broken_barh([(times[0], end - times[0])], (top, 0.9), fc=_COLOURS[lane], gid=lane)
    edges = [time for time in times[::2] if ax.get_xlim()[0] < time < ax.get_xlim()[1]]
    ax.vlines(edges, top, ax.get_ylim()[0], color=_COLOURS[_REROUTING], linewidth=0.8, linestyles="--")
    _name(ax, times[None, 1:], [label], top, _FAULT)


def _draw_shares(ax: Axes, times: Floats, top: float, lane: str) -> None:
    """For more operations than the eye can part: the share of each stretch of time that they cover."""
    edges = np.linspace(*ax.get_xlim(), _BINS + 1)
    heights = 0.9 * np.diff(_covered(times, edges)) / np.diff(edges)
    ax.stairs(top + 0.9 - heights, edges, baseline=top + 0.9, fill=True, color=_COLOURS[lane], gid=lane)


def _name(ax: Axes, times: Floats, names: list[str], top: float, lane: str) -> None:
    """Name each operation that has the room, longest first."""
    low, high = ax.get_xlim()
    width, height = 72 * style.inches([ax])
    # A subtitle and a legend may yet take some lines of the height.
    size = min(0.75 * style.points(), 0.9 * (height - 7 * style.points()) / abs(np.diff(ax.get_ylim())[0]))
    if size < _SMALLEST_NAME:
        return
    letter = (high - low) * 0.7 * size / width
    ink = "white" if lane in ("tensorcore", "sparsecore") else "black"
    taken: list[tuple[float, float]] = []
    for index in np.argsort(times[:, 0] - times[:, 1], kind="stable"):
        (start, end), name = times[index], names[index]
        middle, half = (start + end) / 2, letter * (len(name) + 1) / 2
        if 2 * half <= end - start and all(abs(middle - other) > half + reach for other, reach in taken):
            taken.append((middle, half))
            ax.text(middle, top + 0.45, name, color=ink, size=size, ha="center", va="center_baseline")
