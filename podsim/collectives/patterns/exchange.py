"""The pattern of an all-to-all, in which every chip sends straight to each of its targets, all at once."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from podsim.arrays import Ints, runs_of
from podsim.collectives.patterns.limits import (
    FEWER_CHIPS,
    HUB_COPIES,
    MAX_MESSAGES,
    check_hops,
    check_memory,
    check_messages,
    check_traffic,
)
from podsim.collectives.patterns.real_chips import Crossing, Losses
from podsim.cost.loads import link_loads
from podsim.network import Loads, Messages, Topology
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Transform
from podsim.network.traffic.demand import Pieces, Traffic, connect, members_among
from podsim.network.traffic.hubs.building import HubBuilder, ring_batches
from podsim.network.traffic.message_set import MessageSet
from podsim.program import Exchange, Matrix
from podsim.program.transfers import even_shares
from podsim.support import progress

BATCH = 2**14  # Messages routed at a time, so that their routes stay in the processor's cache.
MANY = 100  # With more messages for each chip, adding up links' loads without routing each one is faster.
# The exact solver finds rates again at each instant when messages end, for all that share links with them.
# That is quicker than steps up to about so many instants, or so many messages on a link.
MOST_INSTANTS, MOST_ON_A_LINK = 512, 4
BUNCH = 8  # How many messages are taken to end at each instant, if all have one size.


class ExchangePattern:
    """See `Pattern` and `Dense` for the methods."""

    algorithm = "direct"

    def __init__(self, topology: Topology, exchange: Exchange) -> None:
        self.topology, self.members = topology, exchange.groups.members
        self.is_even = exchange.matrix is None
        chips = exchange.groups.size
        self.matrix = self.timed = exchange.matrix
        if self.is_even:
            # Shares differ by a byte at most. Timing all as the largest keeps equal chips exactly in step.
            self.matrix = even_shares(exchange.size, chips)
            self.timed = np.broadcast_to(self.matrix[0, -1], self.matrix.shape)
            # Past MAX_MESSAGES the run must fold, so round every share up to keep the chips identical.
            if not exchange.size % chips or self.members.size * chips > MAX_MESSAGES:
                self.matrix = self.timed
        self.messages = MessageSet(self.members, matrix=self.matrix)
        self._loads: dict[tuple[int, bool], Loads] = {}

    def is_kept_by(self, transform: Transform) -> bool:
        ranks, _, reversed_axes = transform
        if not self.is_even and (self._sent[ranks] != self._sent).any():
            return False
        moved, members, offsets = ranks[self.members], self.members, self.topology.offsets
        groups, indices = np.divmod(self._positions[moved], members.shape[1])
        if (groups < 0).any() or (groups != groups[:, :1]).any():
            return False
        if (offsets(moved[:, :1], moved, reversed_axes) != offsets(members[:, :1], members)).any():
            return False
        return self._has_one_size or all(
            map(self._has_equal_sizes, range(len(members)), groups[:, 0], indices)
        )

    def loads(self, symmetry: Symmetry) -> Callable[[], Loads]:
        if self.matrix is self.timed:
            return partial(self._link_loads, symmetry)
        return partial(self._link_loads, Symmetry.none(self.topology), padded=False)

    def traffic(self, symmetry: Symmetry) -> Traffic | None:
        if not (count := self._count(symmetry)):
            return None
        check_messages(count)
        check_traffic(count, count, count, count * self._mean_hops)
        chips = members_among(symmetry, self.members.ravel())
        sources, targets, sizes = map(np.concatenate, zip(*self._batches(self.timed, symmetry), strict=True))
        connections = connect(symmetry, chips, sources, targets, self.topology.routes(sources, targets))
        return Traffic(chips, connections, Pieces.of_messages(sizes))

    def losses(self, symmetry: Symmetry) -> Losses:
        return Losses(crossing=Crossing.of(self.topology, partial(self._link_loads, symmetry)))

    def is_dense(self, symmetry: Symmetry) -> bool:
        instants = count = self._count(symmetry)
        if self._has_one_size:
            # Messages of one size end in bunches, and all together if they start and are held alike.
            instants = min(count // BUNCH, 2 * len(symmetry.chips) * len(symmetry.links))
        if instants <= MOST_INSTANTS:
            return False
        enough_links = count * symmetry.copies * self._mean_hops / MOST_ON_A_LINK
        return enough_links > len(self.topology.wiring) or enough_links > len(
            self._link_loads(symmetry).links
        )

    def dense_traffic(self, symmetry: Symmetry) -> Traffic:
        check_messages(count := self._count(symmetry))
        check_hops(count * self._mean_hops)
        chips, crossing = members_among(symmetry, self.members.ravel()), self.losses(symmetry).crossing
        builder = HubBuilder(symmetry, chips)
        for batch in self._batches(self.timed, symmetry):
            builder.add(crossing.stretched(batch) if crossing else batch)
            check_memory(HUB_COPIES * builder.memory, FEWER_CHIPS)
        traffic = Traffic.without_pieces(chips, hubs=builder.finish())
        if not crossing:  # Otherwise the builder's sizes are not the true ones.
            self._loads[symmetry.copies, True] = symmetry.unfolded(builder.loads())
        return traffic

    def batches(self, symmetry: Symmetry) -> Iterator[Messages]:
        """The messages of the symmetry's representatives, in batches, at their true sizes."""
        return self._batches(self.matrix, symmetry)

    @cached_property
    def _mean_hops(self) -> float:
        """The mean hops of a message, as estimated from one chip."""
        return max(1.0, float(self.topology.hops(int(self.members[0, 0]), self.members[0]).mean()))

    def _link_loads(self, symmetry: Symmetry, padded: bool = True) -> Loads:
        """The loads of the whole pod. Only the representatives' messages need be routed."""
        if (key := (symmetry.copies, padded)) not in self._loads:
            batches = self._batches(self.timed if padded else self.matrix, symmetry)
            are_many = self._count(symmetry) > MANY * self.topology.chips
            self._loads[key] = symmetry.unfolded(link_loads(self.topology, batches, are_many))
        return self._loads[key]

    def _count(self, symmetry: Symmetry) -> int:
        """How many messages the representatives have for other chips."""
        senders = symmetry.represents(self.members)
        if self.is_even:
            return int(senders.sum() * (self.members.shape[1] - 1))
        return int((self._sent_counts * senders).sum())

    @cached_property
    def _sent(self) -> Ints:
        """The bytes that each rank sends."""
        sent = np.zeros(self.topology.chips, np.int64)
        sent[self.members] = self.matrix.sum(axis=-1, dtype=np.int64) - self._own_shares
        return sent

    @cached_property
    def _own_shares(self) -> Ints:
        return np.asarray(self.matrix.diagonal(0, 1, 2) if self.matrix.ndim == 3 else self.matrix.diagonal())

    @cached_property
    def _sent_counts(self) -> Ints:
        return np.asarray((self.matrix != 0).sum(axis=-1, dtype=np.int32) - (self._own_shares > 0))

    def _batches(self, matrix: Matrix, symmetry: Symmetry) -> Iterator[Messages]:
        """The messages of the representatives. A batch holds those of whole rings, which share hubs."""
        all_groups, all_indices = np.nonzero(symmetry.represents(self.members))
        width = self.members.shape[1] if isinstance(matrix, np.ndarray) else 1 + matrix.nnz // matrix.shape[0]
        batches = ring_batches(self.topology, self.members[all_groups, all_indices], 1 + BATCH // width)
        for done, batch in enumerate(batches):
            progress.done(done / len(batches))
            groups, indices = all_groups[batch], all_indices[batch]
            counts, targets, sizes = self._rows(matrix, groups, indices)
            sources = self.members[groups, indices].repeat(counts)
            # Indexing by a mask of scattered values is several times slower than by their positions.
            if len(sent := np.flatnonzero((sizes > 0) & (sources != targets))):
                yield Messages(sources[sent], targets[sent], sizes[sent].astype(np.int64, copy=False))

    def _rows(self, matrix: Matrix, groups: Ints, indices: Ints) -> tuple[Ints | int, Ints, Ints]:
        """For some chips: how many entries each has, and the target and size of every entry."""
        if isinstance(matrix, np.ndarray):
            sizes = matrix[groups, indices] if matrix.ndim == 3 else matrix[indices]
            return sizes.shape[1], self.members[groups].ravel(), sizes.ravel()
        counts = matrix.indptr[indices + 1] - matrix.indptr[indices]
        entries = runs_of(matrix.indptr[indices], counts)
        return counts, self.members[groups.repeat(counts), matrix.indices[entries]], matrix.data[entries]

    @cached_property
    def _positions(self) -> Ints:
        """Each rank's position in `members`, flattened, or -1."""
        positions = np.full(self.topology.chips, -1)
        positions[self.members.ravel()] = np.arange(self.members.size)
        return positions

    @cached_property
    def _has_one_size(self) -> bool:
        """Whether all the messages have one size."""
        if self.is_even or not isinstance(self.matrix, np.ndarray):
            return self.is_even
        size = self.matrix.flat[1]
        return bool(np.count_nonzero(self.matrix != size) == np.count_nonzero(self._own_shares != size))

    def _has_equal_sizes(self, group: int, other: int, indices: Ints) -> bool:
        """Whether `group` sends what `other` does, once its chips are moved to `indices` there."""
        own, moved = (self.matrix[group], self.matrix[other]) if self.matrix.ndim == 3 else (self.matrix,) * 2
        if own is moved and (np.diff(indices) == 1).all():
            return True
        return not (moved[indices][:, indices] != own).sum()
