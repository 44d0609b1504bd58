"""How far a pod folds: the shifts and reflections that take each chip to another which runs the same."""

from collections.abc import Callable, Sequence

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.patterns.lookup import Patterns
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Transform
from podsim.program import Transfer, Visit, Work


def find_folding(patterns: Patterns, visits: Sequence[Visit], duration: Callable[[Work], Ints]) -> Symmetry:
    topology, ops = patterns.topology, list(dict.fromkeys(op for op, *_ in visits))
    transfers = [op for op in ops if isinstance(op, Transfer) and not op.is_empty]
    # Anything that sets chips apart, as values by rank. Sets of chips come last, as there may be many.
    works = [op for op in ops if isinstance(op, Work)]
    values = [each for op in works for each in (duration(op), op.hbm_bytes) if np.ndim(each)]
    subsets = [op.chips for op in ops if op.chips is not None]
    distinct = {transfer.key: transfer for transfer in transfers}.values()

    def keeps_program(transform: Transform) -> bool:
        images = transform.ranks
        return (
            (not transfers or topology.keeps_routes(transform))
            and all(np.array_equal(np.take(each, images), each) for each in values)
            and all(np.array_equal(np.sort(images[ranks]), np.sort(ranks)) for ranks in subsets)
            and all(pattern.is_kept_by(transform) for pattern in map(patterns.of, distinct) if pattern)
        )

    with_hosts = topology.slices > 1 or any(work.unit == "host" for work in works)
    return Symmetry.find(topology, keeps_program, with_hosts)
