"""The sizes of ragged all-to-alls, which a program only learns as it runs.

An expert layer makes two trips. Rows go out to a buffer at their experts, with room to spare, and come back.
"""

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError, at
from podsim.inputs.tables.matrices import read_matrix
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.supplied import Ragged
from podsim.workloads.hlo.analyse.values import Flat, Value
from podsim.workloads.transformer.routing import skewed

RAGGED = "ragged-all-to-all"


class RaggedSizes:
    def __init__(self, devices: ModuleDevices, spread: Ragged | None) -> None:
        self.devices, self.spread = devices, spread
        self.sent: dict[Value, int | Ints] = {}
        """The bytes that each device sends in even shares, or else a matrix of them."""
        self.filled: dict[int, int | Ints] = {}
        """For the rows of each buffer at the experts, how many are in use: on all devices, or on each."""
        self._matrices: dict[int, Ints] = {}

    def add(self, flat: Flat) -> None:
        at_experts: set[Value] = set()
        for value in flat.values:
            follows = not value.array.is_integer and any(each in at_experts for each in value.operands)
            if value.opcode == RAGGED:
                with value.instruction.blamed():
                    follows = self._add_trip(value, value.operands[0] in at_experts)
            if follows:
                at_experts.add(value)

    def check(self) -> None:
        if self.spread and not self.sent:
            raise InputError("the program has no ragged all-to-all; remove this", "ragged")

    def _add_trip(self, value: Value, from_experts: bool) -> bool:
        """Note its sizes, and say whether it goes out to the experts."""
        source, target = value.operands[0].array, value.array
        own, room = sorted((source.dims[0], target.dims[0]))
        goes_out = source.dims[0] < target.dims[0] or (own == room and not from_experts)
        row_bytes = source.bytes // max(source.dims[0], 1)
        if self.spread is None:
            self.sent[value], self.filled[room] = own * row_bytes, own
            return goes_out
        (ids,) = self.devices.groups(RAGGED, value.instruction)
        with at("ragged"):
            rows = self._rows(self.spread, own, ids.shape[1])
            _check_room(value, rows, own, room)
        self.sent[value] = self.devices.context.interned((rows if goes_out else rows.T) * row_bytes)
        self.filled[room] = filled = np.empty(self.devices.count, np.int64)
        filled[ids] = rows.sum(axis=0)
        return goes_out

    def _rows(self, spread: Ragged, own: int, places: int) -> Ints:
        if spread.skew is not None:
            shares = skewed(places, spread.skew, self.devices.context.seed)
            ends = np.rint(np.cumsum(shares) * own).astype(np.int64)
            return np.tile(np.diff(ends, prepend=0), (places, 1))
        if places not in self._matrices:
            with at("matrix"):
                matrix = read_matrix(spread.matrix, places)
            self._matrices[places] = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        return self._matrices[places]


def _check_room(value: Value, rows: Ints, own: int, room: int) -> None:
    for verb, axis, most in (("send", 1, own), ("receive", 0, room)):
        if (count := rows.sum(axis=axis).max()) > most:
            raise InputError(
                f"a device would {verb} {count:,} rows, but its buffer in {value.instruction.name} holds "
                f"{most:,}; give fewer or more even rows, or compile with a larger buffer"
            )
