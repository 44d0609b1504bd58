"""What a kernel of XLA's own asks of a chip: multiplies, vector operations and HBM traffic."""

import math
from collections.abc import Iterator
from dataclasses import replace

from podsim.chip import Chip, Cost
from podsim.chip.cost import roofline
from podsim.chip.kernels import sustained_share
from podsim.chip.tiles import round_up
from podsim.workloads.hlo.analyse.fusion import Kernel
from podsim.workloads.hlo.analyse.values import (
    ALIASES,
    PRODUCTS,
    SLICES,
    UPDATES,
    VECTOR_OPS,
    Value,
    update_of,
)
from podsim.workloads.hlo.cost.products import Product, product
from podsim.workloads.hlo.parse.shapes import HBM, NOTHING, numbers
from podsim.workloads.hlo.parse.syntax import MALFORMED


class FusedCosts:
    """Times kernels on one device. Most of a program's kernels repeat, so the times are kept."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.known: dict[tuple[tuple[Product, ...], float, int], Cost] = {}

    def of_kernel(self, kernel: Kernel) -> Cost:
        products, operations = [], 0.0
        for value in kernel.values:
            try:
                if value.opcode in PRODUCTS:
                    products.append(product(value))
                    operations += 0 if products[-1].matmuls else products[-1].flops
                else:
                    operations += _vector_ops(value)
            except MALFORMED as cause:
                raise value.instruction.blame(cause) from None
        key = (tuple(products), operations, traffic(kernel))
        if key not in self.known:
            matmuls = [matmul for each in products for matmul in each.matmuls]
            rereads = sum(
                each.matmuls[0].traffic(self.chip).reread_bytes for each in products if each.matmuls
            )
            flops = sum(each.flops for each in products)
            busy = sum(
                each.on_arrays(self.chip).mxu_seconds / sustained_share(self.chip, each.dtype)
                for each in matmuls
            )
            demand = Cost(flops=flops, mxu_seconds=busy, vector_ops=operations, reread_bytes=rereads)
            self.known[key] = roofline(self.chip, replace(demand, hbm_bytes=key[2] + rereads))
        return self.known[key]


class Copies:
    """Moves between HBM and the chip's own memory. They use the bandwidth that kernels leave idle."""

    def __init__(self) -> None:
        self.running: dict[Value, float] = {}
        self.due = 0.0
        """The bytes left of copies that have been waited for. The next kernel must move them."""

    def finish(self, done: Value) -> None:
        self.due += sum(self.running.pop(copy, 0) for copy in done.operands)

    def beside(self, cost: Cost, chip: Chip) -> Cost:
        """`cost`, with its share of the copies."""
        idle = max(cost.mxu_seconds, cost.vector_seconds) * chip.hbm.rate - cost.hbm_bytes
        moved, self.due = self.due, 0
        while self.running and moved < idle:
            copy, left = next(iter(self.running.items()))
            if left > idle - moved:
                self.running[copy], moved = left - (idle - moved), idle
            else:
                moved += self.running.pop(copy)
        return roofline(chip, replace(cost, hbm_bytes=cost.hbm_bytes + moved)) if moved else cost


def traffic(kernel: Kernel) -> int:
    """The bytes that a kernel reads from HBM and writes to it."""
    inside = set(kernel.values)
    read = sum(
        min(each.array.stored, _read(each, kernel, inside))
        for each in kernel.inputs
        if each.array.space == HBM
    )
    outputs = [part for each in kernel.outputs for part in (each.users if each.array is NOTHING else [each])]
    return read + sum(_written(each, inside) for each in outputs if each.array.space == HBM)


def _read(value: Value, kernel: Kernel, inside: set[Value]) -> int:
    """A slice reads only what it keeps, and an update in place only what it adds to or partly overwrites."""
    total = whole = 0
    for user, operand in _uses(value, kernel, inside):
        if user.opcode in SLICES and user.operands[0] is operand:
            total += user.array.stored
        elif user.opcode in UPDATES and user.operands[0] is operand:
            touched = _touched(user)
            total += touched if user.opcode == "scatter" or touched > update_of(user).stored else 0
        else:
            whole = max(whole, operand.array.stored)
    return total + whole


def _uses(value: Value, kernel: Kernel, inside: set[Value]) -> Iterator[tuple[Value, Value]]:
    """The kernel's uses of `value`, each with the name that it has there."""
    names = [value]
    for name in names:
        # Whichever list is shorter: a constant may have thousands of users.
        users = (
            name.users
            if len(name.users) < len(inside)
            else [each for each in kernel.values if name in each.operands]
        )
        for user in dict.fromkeys(users):
            if user in inside and user.opcode in ALIASES and user not in kernel.outputs:
                names.append(user)
            elif user in inside:
                yield user, name


def _written(value: Value, inside: set[Value]) -> int:
    source = value.source
    if source.opcode in UPDATES and source in inside:
        target = source.operands[0]
        while target in inside and target.opcode in (*ALIASES, *UPDATES) and target.operands:
            target = target.operands[0]
        if target not in inside:
            return _touched(source)
    return value.array.stored


def _touched(update: Value) -> int:
    """The bytes of its target that an update changes. HBM is written in whole tiles."""
    new, whole = update_of(update), update.array
    if update.opcode == "scatter" or not (whole.tile and whole.elements):
        return new.stored
    return math.prod(map(round_up, new.dims, whole.tile)) * whole.bytes // whole.elements


def _vector_ops(value: Value) -> float:
    each, instruction = VECTOR_OPS[value.opcode], value.instruction
    if not each:
        return 0
    if value.opcode == "scatter":
        return update_of(value).elements
    elements = max(other.array.elements for other in (value, *value.operands))
    if value.opcode == "rng-bit-generator":
        elements = max((part.array.elements for part in value.users), default=0)
    elif value.opcode in ("sort", "topk"):
        length = value.operands[0].array.dims[(instruction.numbers("dimensions") or [-1])[0]]
        kept = value.results[0].array.dims[-1] if value.opcode == "topk" else length
        stages = math.log2(max(length, 1))  # A bitonic network; or one pass for each of the top k.
        each *= min(stages * (stages + 1) / 2, kept)
    elif value.opcode == "reduce-window":
        sides = numbers(instruction.get("window").partition(" ")[0])
        # A running sum is a window as long as the array, which the compiler turns into a tree.
        taps = math.prod(min(side, 2 * math.log2(side) + 1) for side in sides)
        elements = max(elements, round(value.array.elements * taps))
    return each * elements
