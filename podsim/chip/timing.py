"""How long a chip takes over a multiply, an elementwise step, a copy, or several of them."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from podsim.chip.cost import Cost, roofline
from podsim.chip.operations import Elementwise, Matmul, Operation, stored_bytes, transfer
from podsim.chip.spec import Chip
from podsim.chip.tiles import ceil_div
from podsim.inputs.errors import InputError

MAX_CRITICAL_BATCH = 2**20


def matmul(chip: Chip, m: int, k: int, n: int, dtype: str = "bf16", batch: int = 1) -> Cost:
    """One kernel that does `batch` multiplies of m x k by k x n, from HBM to HBM.

    >>> from podsim.chip import preset
    >>> [matmul(preset("v5e"), m, 8192, 8192).binds for m in (8, 1024)]
    ['hbm', 'mxu']
    """
    return roofline(chip, Matmul(m, k, n, dtype, batch).demand(chip))


def elementwise(
    chip: Chip, shape: int | Sequence[int], dtype: str = "bf16", ops: float = 1, inputs: int = 1
) -> Cost:
    """One kernel that reads `inputs` arrays, does `ops` operations an element and writes one array."""
    dimensions = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    return roofline(chip, Elementwise(dimensions, dtype, ops, inputs).demand(chip))


def hbm_copy(chip: Chip, size: int) -> Cost:
    """One kernel that reads `size` bytes and writes them again."""
    return kernel(chip, hbm_bytes=2 * size)


def kernel(
    chip: Chip, *, matmuls: Iterable[Matmul] = (), vector_ops: float = 0, hbm_bytes: float = 0
) -> Cost:
    """Any fused work. `hbm_bytes` is all of its traffic: the `matmuls` only occupy the arrays."""
    demand = Cost(vector_ops=vector_ops, hbm_bytes=hbm_bytes)
    return roofline(chip, sum((each.on_arrays(chip) for each in matmuls), demand))


def chain(chip: Chip, operations: Sequence[Operation], *, fused: bool) -> Cost:
    """Operations that each take the result of the one before: as one kernel, or as a kernel each."""
    for index, (before, after) in enumerate(pairwise(operations), start=1):
        made, taken = math.prod(before.output_shape), math.prod(after.input_shape)
        if made != taken:
            raise InputError(
                f"this takes {taken:,} elements but the operation before it gives {made:,}; make them match",
                index,
            )
    demands = [operation.demand(chip) for operation in operations]
    if not fused:
        return sum((roofline(chip, demand) for demand in demands), Cost())
    return roofline(chip, sum(demands, _fusion(chip, operations)))


def _fusion(chip: Chip, operations: Sequence[Operation]) -> Cost:
    """The change in traffic when results pass from one operation to the next on the chip."""
    change, weights = Cost(), 0
    for before, after in pairwise(operations):
        written = transfer(chip, before.output_shape, before.dtype)
        round_trip = written + transfer(chip, after.input_shape, after.dtype)
        change += round_trip * -1
        if isinstance(before, Matmul):
            weights += stored_bytes(chip, before.weight_shape, before.dtype)
        if isinstance(after, Matmul) and weights:
            # A multiply needs whole rows. If they do not all fit, either they come in bands, each of
            # which reads the weights again, or they go through HBM after all.
            bands = ceil_div(stored_bytes(chip, (after.m, after.k), after.dtype), chip.resident_bytes)
            both = weights + stored_bytes(chip, after.weight_shape, after.dtype)
            extra = min((bands - 1) * both, round_trip.hbm_bytes)
            change += Cost(hbm_bytes=extra, reread_bytes=extra)
    return change


@lru_cache(maxsize=1024)
def critical_batch(chip: Chip, k: int, n: int, dtype: str = "bf16", batch: int = 1) -> int | None:
    """The number of rows, m, from which the arrays take longer than HBM; None if they never do."""

    def arrays_bind(m: int) -> bool:
        cost = matmul(chip, m, k, n, dtype, batch)
        return cost.mxu_seconds > cost.hbm_seconds

    # Come down from above: on a tiny multiply the arrays' fill can outlast HBM, which is no roofline.
    low = MAX_CRITICAL_BATCH
    while low and arrays_bind(low):
        low //= 2
    if low == MAX_CRITICAL_BATCH:
        return None
    return bisect_left(range(2 * low + 1), True, lo=low + 1, key=arrays_bind)
