"""XLA's operations on small arrays of integers, for all devices at once.

Each array has an extra first axis: one place for each device, or a single place if all devices agree.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.values import Value
from podsim.workloads.hlo.parse.shapes import Array, numbers

DEVICE_IDS = ("partition-id", "replica-id")


def _remainder(a: Ints, b: Ints) -> Any:
    """XLA rounds a quotient towards zero."""
    return np.fmod(a, np.where(b, b, 1))


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda a, b: (a - _remainder(a, b)) // np.where(b, b, 1),
    "remainder": _remainder,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shift-left": np.left_shift,
    "shift-right-logical": np.right_shift,
    "shift-right-arithmetic": np.right_shift,
    "negate": operator.neg,
    "abs": np.abs,
    "sign": np.sign,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "clamp": lambda low, a, high: np.clip(a, low, high),
    "select": np.where,
    **dict.fromkeys(["convert", "copy", "done"], lambda a: a),
}
_COMPARISONS = {name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}


def literal(constant: Value) -> Ints | None:
    """The integers of a constant, with no axis for devices. XLA prints a long table as {...}."""
    listed = numbers(constant.instruction.arguments.replace("true", "1").replace("false", "0"))
    is_whole = constant.array.is_integer and len(listed) == constant.array.elements
    return np.array(listed, object).astype(np.int64).reshape(constant.array.dims) if is_whole else None


def compute(value: Value, operands: list[Ints], devices: ModuleDevices) -> Ints | None:
    """`value`, from its operands. None if its opcode is not one of those known here."""
    opcode = value.opcode
    if opcode in DEVICE_IDS:
        return devices.ids[opcode]
    if opcode == "constant":
        table = literal(value) if value.array.dtype != "u64" else None
        return None if table is None else table[None]
    if opcode == "iota":
        axis = int(value.instruction.get("iota_dimension"))
        return np.indices(value.array.dims)[axis : axis + 1]
    if not operands:
        return None
    if opcode == "collective-permute":
        return _permuted(value, operands[0], devices) if len(operands) == 1 else None
    if opcode == "compare" or opcode in _ELEMENTWISE:
        return _elementwise(value, operands)
    return _rearranged(value, operands)


def _elementwise(value: Value, operands: list[Ints]) -> Ints:
    opcode, array = value.opcode, value.array
    apply = _COMPARISONS[value.instruction.get("direction")] if opcode == "compare" else _ELEMENTWISE[opcode]
    # A select or a clamp may take a single number beside arrays.
    alike = (each.reshape(each.shape + (1,) * (1 + len(array.dims) - each.ndim)) for each in operands)
    result = np.asarray(apply(*alike), np.int64)
    if array.dtype == "pred":
        return result & 1 if opcode == "not" else np.sign(np.abs(result))
    return _wrapped(result, array)


def _wrapped(integers: Ints, array: Array) -> Ints:
    """`integers`, overflowed as they would be in the array's format."""
    bits = int(array.dtype[1:])
    lowest = -(2 ** (bits - 1)) if array.dtype.startswith("s") else 0
    return integers if bits == 64 else (integers - lowest) % 2**bits + lowest


def _permuted(permute: Value, sent: Ints, devices: ModuleDevices) -> Ints:
    sources, targets = devices.pairs(permute.opcode, permute.instruction)
    received = np.zeros((devices.count, *sent.shape[1:]), np.int64)
    received[targets] = np.broadcast_to(sent, received.shape)[sources]
    return received


def _rearranged(value: Value, operands: list[Ints]) -> Ints | None:
    first, dims = operands[0], value.array.dims
    axes = [axis + 1 for axis in value.instruction.numbers("dimensions")]
    match value.opcode:
        case "reshape" | "bitcast":
            # A bitcast of more than one long axis may stand for a transpose.
            keeps_order = value.opcode == "reshape" or value.array.elements == max(dims, default=1)
            return first.reshape(-1, *dims) if keeps_order and first[0].size == value.array.elements else None
        case "broadcast":
            added = [axis for axis in range(1, len(dims) + 1) if axis not in axes]
            return np.broadcast_to(np.expand_dims(first, tuple(added)), (len(first), *dims))
        case "transpose":
            return first.transpose(0, *axes)
        case "reverse":
            return np.flip(first, tuple(axes))
        case "slice":
            ranges = value.instruction.get("slice").split(",")
            return first[:, *(slice(*numbers(each)) for each in ranges)]
        case "dynamic-slice":
            return first[_window(first, operands[1:], dims)]
        case "dynamic-update-slice":
            updated = np.array(np.broadcast_to(first, (max(map(len, operands)), *dims)))
            updated[_window(updated, operands[2:], operands[1].shape[1:])] = operands[1]
            return updated
    return None


def _window(whole: Ints, starts: list[Ints], sides: tuple[int, ...]) -> tuple[Ints, ...]:
    """The index of each device's own block of `whole`. XLA moves a block that sticks out back inside."""
    device, *offsets = np.ix_(np.arange(len(whole)), *map(np.arange, sides))
    corners = (
        np.clip(start, 0, length - side).reshape(-1, *(1,) * len(sides))
        for start, length, side in zip(starts, whole.shape[1:], sides, strict=True)
    )
    return device, *(corner + offset for corner, offset in zip(corners, offsets, strict=True))
