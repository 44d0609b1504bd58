"""Latency against load."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from podsim.inputs.units import TIME_UNITS, unit_for
from podsim.plots import style
from podsim.results.tables import Rows

_HEIGHT = 3.2  # In idle latencies. Past saturation, latency shows only how long the run was.


def plot_latency(curves: Rows, pattern: str, ax: Axes | None = None) -> Figure:
    figure, ax = style.axes(ax, (9, 4.2))
    top = _HEIGHT * max(each["idle_latency_s"] for each in curves)
    unit, scale = unit_for(top, TIME_UNITS)
    names = style.labels(each["name"] for each in curves)
    for each, name, colour, marker in zip(curves, names, cycle(style.palette()), cycle("osD^vP<X>")):
        carried = [point for point in each["curve"] if point["load"] <= each["saturation"]]
        loads, latencies = (np.array([point[key] for point in carried]) for key in ("load", "mean_latency_s"))
        words = f"saturates at {each['saturation']:.3g}" if each["saturates"] else "not saturated"
        ax.plot(loads, latencies / scale, color=colour, marker=marker, ms=4, label=f"{name}\n{words}")
        if each["saturates"] and carried:
            past = min(point["load"] for point in each["curve"] if point["saturated"])
            ax.plot([loads[-1], past], [latencies[-1] / scale, 4 * top / scale], color=colour, linestyle="--")
    widest = max(point["load"] for each in curves for point in each["curve"])
    ax.set(
        xlabel="Load on each chip (share of one link)", ylabel=f"Mean latency ({unit.replace('us', 'µs')})"
    )
    ax.set(xlim=(0, 1.04 * widest), ylim=(0, top / scale))
    ax.grid(color=style.ink(0.07))
    style.legend(ax)
    style.title(ax, f"{pattern.capitalize()} traffic: latency against load", "dashed past saturation")
    return figure
