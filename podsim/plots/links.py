"""The link map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from podsim.inputs.errors import InputError
from podsim.inputs.units import show_time
from podsim.network import Topology
from podsim.plots import style
from podsim.plots.pod import PodDrawing, Span
from podsim.results.links import LinkUse, Load

_MOST_CIRCLED = 8  # If more links tie for busiest, circles would only clutter the map.


def plot_load(
    load: Load, ax: Axes | None = None, limit: float | None = None, names: Sequence[str] = ()
) -> Figure:
    """Every link, coloured by its utilisation from 0 to `limit`. By default that just covers the busiest."""
    if limit is not None and not (isinstance(limit, int | float) and 0 < limit <= 1):
        raise InputError(f"the limit {limit!r} is not a share; give one above 0 and up to 1, such as 0.5")
    limit = limit or round_up(load.shares.max())
    scale = ScalarMappable(Normalize(0, 100 * limit), style.heat())
    pod = draw_load(load.topology, 100 * load.shares, scale, ax, load.span)
    if 0 < len(load.busiest) <= np.clip(len(load.shares) / 100, 2, _MOST_CIRCLED):
        pod.circle(load.busiest, "busiest")
    pod.legend()
    style.title(pod.ax, f"{load.topology}: {load.period}", load.remark, names)
    clipped = load.shares.max() > 1.001 * limit
    style.colour_bar(scale, [pod.ax], "Link utilisation (%)", extend="max" if clipped else "neither")
    return pod.figure


def plot_backpressure(use: LinkUse, show: str, ax: Axes | None = None) -> Figure:
    """Every link, coloured by its time stalled for credit, or by the most that one of its channels held."""
    figures = use.history.usage.figures
    if not figures:
        raise InputError(f"only packets can show {show!r}; run with `link_model: packet`")
    if show == "stalled":
        values, label = 100 * use.stalled / (use.time or 1), "Time stalled for credit (%)"
        what, worst, none = "stalls", f"{values.max():.3g}% of the run", "never stalled"
    else:
        unit, size = style.si_unit(float(figures["peak_buffer_bytes"].max()), "B")
        values, label = figures["peak_buffer_bytes"] / size, f"Peak use of one channel's buffer ({unit})"
        what, worst, none = "buffers", f"{values.max():.3g} {unit}", "idle link"
    scale = ScalarMappable(Normalize(0, values.max() or 1), style.heat())
    pod = draw_load(use.topology, values, scale, ax, (0, use.time), none)
    pod.legend()
    remark = f"worst: {use.label(int(values.argmax()))} at {worst}" if values.any() else "no link had any"
    style.title(pod.ax, f"{use.topology}: {what} in {show_time(use.time)}", remark)
    style.colour_bar(scale, [pod.ax], label)
    return pod.figure


def draw_load(
    topology: Topology,
    loads: NDArray[Any],
    scale: ScalarMappable,
    ax: Axes | None,
    span: Span,
    none: str = "idle link",
) -> PodDrawing:
    """Links coloured by `loads`. Those with no load are faint, and the legend calls them `none`."""
    idle, faint = loads == 0, style.ink(style.FAINT)
    pod = draw_links(topology, np.where(idle[:, None], to_rgba(faint), scale.to_rgba(loads)), ax, span)
    if (idle & (topology.wiring.bandwidth > 0)).any():
        pod.keys.append(Patch(color=faint, label=none))
    return pod


def draw_links(
    topology: Topology, colours: NDArray[Any], ax: Axes | None, span: Span, extra_keys: int = 0
) -> PodDrawing:
    pod = PodDrawing(topology, ax, extra_keys=extra_keys)
    pod.links(colours)
    pod.chips()
    pod.faults(span)
    return pod


def round_up(share: float) -> float:
    return min(float(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, share or 1)[-1]), 1.0)
