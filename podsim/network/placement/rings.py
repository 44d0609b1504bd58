"""Orders that make a closed ring of a grid of chips."""

from collections.abc import Sequence

import numpy as np

from podsim.arrays import Ints


def ring_order(sizes: Sequence[int], closed: Sequence[bool]) -> Ints:
    """The cells of a grid (numbered row-major) in an order whose steps, and whose way back, are short.

    Every step is to a neighbour if the grid has two axes and an even side, or is one closed axis.
    Otherwise the path is folded, out on the even places and back on the odd, so that no step is over two.

    >>> ring_order([2, 3], [False, False]).tolist(), ring_order([5], [False]).tolist()
    ([0, 1, 2, 5, 4, 3], [0, 2, 4, 3, 1])
    """
    grid = np.arange(np.prod(sizes, dtype=int)).reshape(sizes).squeeze()
    even = [axis for axis, size in enumerate(grid.shape) if size % 2 == 0]
    if grid.ndim > 1 and even:
        # Comb the rows back and forth, and keep the first column for the way home.
        rows = np.stack([_snake(layer) for layer in np.moveaxis(grid, even[0], 0)])
        return np.concatenate([rows[0, :1], _snake(rows[:, 1:]), rows[:0:-1, 0]])
    path = _snake(grid)
    if grid.ndim == 1 and any(wraps for wraps, size in zip(closed, sizes, strict=True) if size > 1):
        return path
    return np.concatenate([path[::2], path[1::2][::-1]])


def _snake(grid: Ints) -> Ints:
    if grid.ndim <= 1:
        return grid.ravel()
    return np.concatenate([_snake(layer)[:: -1 if index % 2 else 1] for index, layer in enumerate(grid)])
