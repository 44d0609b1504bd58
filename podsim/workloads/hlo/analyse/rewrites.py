"""What the TPU compiler does to all-reduces after partitioning."""

import numpy as np

from podsim.arrays import Ints
from podsim.workloads.hlo.analyse.arithmetic import DEVICE_IDS
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.integers import Integers
from podsim.workloads.hlo.analyse.values import ALIASES, Flat, Value
from podsim.workloads.hlo.parse.syntax import Module

_NEAREST = 200  # How many values are searched for a device's id.


def rewrite(flat: Flat, module: Module, devices: ModuleDevices) -> dict[Value, int]:
    """Merge all-reduces, and give the bytes of each that need only a reduce-scatter."""
    scattered = {}
    for value in flat.values:
        if value.opcode == "add" and not module.scheduled:
            with value.instruction.blamed():
                _merge_sums(value, devices)
        # A TPU's own dump shows a reduce-scatter as a fusion.
        if value.opcode == "all-reduce" and (value.fusion or not module.for_tpu):
            with value.instruction.blamed():
                scattered[value] = _scattered_bytes(value, devices)
    return scattered


def _merge_sums(total: Value, devices: ModuleDevices) -> None:
    """Add two partial products before they are reduced, not after: one all-reduce in place of two."""
    first, second = total.operands
    if first is second or not all(map(_reduces_products, (first, second))):
        return
    groups = [devices.groups("all-reduce", each.instruction) for each in (first, second)]
    if len(groups[0]) > 1 or not np.array_equal(groups[0][0], groups[1][0]):
        return
    earlier, later = sorted((first, second), key=lambda value: value.position)
    (partial,) = earlier.operands
    partial.users[partial.users.index(earlier)] = later
    later.opcode, later.operands = "add", [*later.operands, partial]
    earlier.opcode, earlier.operands, earlier.users = "bitcast", [], []
    total.opcode, total.operands, total.instruction = "all-reduce", [later], later.instruction


def _scattered_bytes(reduction: Value, devices: ModuleDevices) -> int:
    """Where each device keeps only its own shard of an all-reduce, a reduce-scatter is enough."""
    ids, *other_sizes = devices.groups("all-reduce", reduction.instruction)
    if other_sizes:
        return 0
    size = 0
    for result in reduction.results:
        chain = [result]
        while len(chain[-1].users) == 1 and chain[-1].users[0].opcode in (*ALIASES, "pad"):
            chain += chain[-1].users
        cut, *others = chain[-1].users or [result]
        if not others and cut.opcode == "dynamic-slice" and _shards(cut, chain[-1], ids, devices):
            size += result.array.bytes
            if cut.array.elements * ids.shape[1] == result.array.elements:
                cut.opcode = "bitcast"
    return size


def _shards(cut: Value, whole: Value, ids: Ints, devices: ModuleDevices) -> bool:
    """Whether `cut` takes another piece of `whole` on each device of a group."""
    offsets = list(filter(_follows_device, cut.operands[1:]))
    if (
        cut.operands[0] is not whole
        or not offsets
        or cut.array.elements * ids.shape[1] > whole.array.elements
    ):
        return False
    starts = list(map(Integers(devices).of, offsets))
    known = [start for start in starts if start is not None]
    if len(known) < len(starts):
        return True  # XLA prints no long table by default. The sizes fit, and must decide.
    # Number the distinct corners of the pieces. No two devices of a group may have the same.
    corners = np.unique(np.broadcast_arrays(*known, devices.chips[0])[:-1], axis=1, return_inverse=True)[1]
    return bool(np.diff(np.sort(corners.ravel()[ids])).all())


def _follows_device(offset: Value) -> bool:
    """Whether a device's id is among the nearest values that it is computed from."""
    found = [offset]
    for each in found:
        if len(found) < _NEAREST and (each.array.elements == 1 or each.original is not each):
            found += [operand for operand in dict.fromkeys(each.operands) if operand not in found]
    return any(each.opcode in DEVICE_IDS for each in found)


def _reduces_products(value: Value) -> bool:
    if value.opcode != "all-reduce" or len(value.users) != 1 or value.asynchronous:
        return False
    partial = value.operands[0].source
    return partial.opcode in ("dot", "convolution") or partial.is_rewritten("all-reduce", "add")
