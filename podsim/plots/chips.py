"""Figures with a value for each chip, or each pair of chips."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from podsim.arrays import Floats, is_sparse
from podsim.inputs.units import show_si
from podsim.plots import style
from podsim.program import Matrix
from podsim.results.tables import heading
from podsim.simulation.history import Record

_MOST_CELLS = 512  # Along a side, which is about a pixel each. Larger matrices are averaged in blocks.


def plot_matrix(record: Record, ax: Axes | None) -> Figure:
    """An all-to-all's bytes by source and target. Of several groups, the one that sends most."""
    matrix, members = record.arrays.stored["matrix"], record.arrays["members"]
    group = int(matrix.sum(axis=(1, 2)).argmax()) if matrix.ndim == 3 else 0
    matrix, ranks = matrix[group] if matrix.ndim == 3 else matrix, members[group]
    figure, ax = style.axes(ax, (6.2, 5.4))
    block = -(-len(ranks) // _MOST_CELLS)
    cells = _block_means(matrix, block)
    # One hot pair would wash out all the others on a linear scale.
    skewed = cells.any() and cells.max() > 20 * np.median(cells[cells > 0])
    norm = LogNorm() if skewed else Normalize(0, cells.max() or 1)
    edge = len(cells) * block - 0.5
    image = ax.imshow(
        np.ma.masked_equal(cells, 0),
        style.heat(),
        norm,
        interpolation="none",
        extent=(-0.5, edge, edge, -0.5),
    )
    width, height = style.inches([ax])
    share = min(width - style.colour_bar_inches(), height) / width  # The matrix is square.
    most = np.clip(share * style.labels_across(ax, len(str(ranks.max()))), 2, 16)
    places = np.arange(0, len(ranks), 2 ** max(0, int(np.ceil(np.log2(len(ranks) / most)))))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(places, ranks[places].astype(str))
    ax.set(xlabel="Target (chip)", ylabel="Source (chip)")
    ax.spines[:].set_visible(True)
    sent, received = (show_si(matrix.sum(axis=axis).max(), "B") for axis in (1, 0))
    mean = show_si(matrix.sum() / len(ranks), "B")
    detail = f"per chip: mean {mean}, most sent {sent}, most received {received}"
    which = f", one of {len(members):,} groups" if len(members) > 1 else ""
    name = style.shorten(record.name)
    style.title(ax, f"{name}: traffic matrix{which}", detail, [name])
    label = f"Bytes sent, mean of {block} x {block} pairs" if block > 1 else "Bytes sent"
    style.colour_bar(image, [ax], label, format=EngFormatter("B") if cells.max() >= 1 else "{x:g} B")
    return figure


def _block_means(matrix: Matrix, block: int) -> Floats:
    """The mean of each `block` x `block` square of a dense or sparse matrix."""
    cuts = np.arange(0, matrix.shape[0], block)
    if is_sparse(matrix):
        entries, sums = matrix.tocoo(), np.zeros((len(cuts), len(cuts)))
        np.add.at(sums, (entries.row // block, entries.col // block), entries.data)
    else:
        # Strip by strip, as NumPy would otherwise copy the whole matrix to a wider type.
        sums = np.array([np.add.reduceat(matrix[cut : cut + block].sum(axis=0), cuts) for cut in cuts])
    sides = np.diff(cuts, append=matrix.shape[0])
    return np.asarray(sums / np.outer(sides, sides))


def plot_loads(name: str, loads: dict[str, NDArray[Any]], ax: Axes | None) -> Figure:
    """Counts or bytes on each chip. Later loads are parts of earlier ones, and stand in front of them."""
    figure, ax = style.axes(ax, (9, 3.4))
    key, first = next(iter(loads.items()))
    style.title(ax, f"{style.shorten(name)}: load per chip", names=[style.shorten(name)])
    if not first.any():
        return style.nothing(ax, "no chip had any load")
    unit, scale = style.si_unit(first.max(), "B") if key.endswith("bytes") else ("count", 1)
    edges = np.arange(len(first) + 1) - 0.5
    for (each, load), colour in zip(loads.items(), (style.SKY, style.BLUE), strict=False):
        label = f"{_in_words(each)}\n{load.max() / load.mean():.2f} × the mean on chip {load.argmax()}"
        # The edge keeps one chip in thousands visible.
        ax.stairs(load / scale, edges, fill=True, color=colour, linewidth=0.8, label=label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.set(xlabel="Chip (rank)", ylabel=f"{_in_words(key)} ({unit})", xmargin=0.01)
    style.legend(ax, place="beside or below", labelspacing=0.9)
    return figure


def _in_words(key: str) -> str:
    words = heading(key) + (" bytes" if key.endswith("_bytes") else "")
    return words[0].upper() + words[1:]
