"""Grouping values into kernels: as the compiler fused them or, if it has not yet, much as it would."""

from __future__ import annotations

from dataclasses import dataclass, field

from podsim.workloads.hlo.analyse.offload import touches_host
from podsim.workloads.hlo.analyse.values import (
    ALIASES,
    COLLECTIVES,
    PRODUCTS,
    REDUCTIONS,
    UPDATES,
    VECTOR_OPS,
    VIEWS,
    Fusion,
    Value,
)

MOST_REPEATS = 4  # Arithmetic that more kernels than this need is done once, and stored.


@dataclass(eq=False)
class Kernel:
    """Values that are computed together, last first. Only `outputs` go to memory."""

    root: Value
    open: bool = False
    """Whether it can take in the values that it uses."""
    multiplies: bool = False
    values: list[Value] = field(default_factory=list)
    outputs: set[Value] = field(default_factory=set)

    @property
    def inputs(self) -> list[Value]:
        inside = set(self.values)
        used = dict.fromkeys(operand for value in self.values for operand in value.operands)
        return [operand for operand in used if operand not in inside]


def is_computed(value: Value) -> bool:
    """Whether it runs on the TensorCore at a cost that follows from its shapes."""
    return value.opcode in ALIASES or (value.opcode in VECTOR_OPS and not touches_host(value))


def fuse(values: list[Value], final: bool) -> list[Kernel]:
    """Kernels, in an order that can run. If `final`, what is not in a fusion stays a kernel of its own.

    Values are placed last first, each with its earliest user, so no kernel can come to need a later one.
    """
    kernels: list[Kernel] = []
    homes: dict[Value, list[Kernel]] = {}
    fusions: dict[Fusion, Kernel] = {}
    waits = _last_collectives(values)
    for value in reversed(values):
        users = list(dict.fromkeys(kernel for user in value.users for kernel in homes[user]))
        hosts, fusion = [], value.fusion
        if fusion and not is_computed(value):
            # A collective or a custom call cuts its fusion in two.
            fusions.pop(fusion, None)
            fusion = None
        if fusion in fusions:
            hosts = [fusions[fusion]]
        elif not (fusion or final) and users and is_computed(value):
            hosts = _hosts(value, users, waits)
        if not hosts:
            storing = value.opcode in ALIASES or value.opcode == "transpose"
            hosts = [Kernel(value, open=not (fusion or final or storing) and is_computed(value))]
            kernels += hosts
            if fusion:
                fusions[fusion] = hosts[0]
        homes[value] = hosts
        for kernel in hosts:
            kernel.values.append(value)
            kernel.multiplies |= value.opcode in PRODUCTS
        if len(hosts) == 1 and users != hosts:
            hosts[0].outputs.add(value)
    return kernels[::-1]


def _hosts(value: Value, users: list[Kernel], waits: list[int]) -> list[Kernel]:
    """The kernels of its users that should compute `value` themselves."""
    if value.opcode in REDUCTIONS or value.opcode in UPDATES:
        return []
    if value.opcode in ("part", "done") or not all(kernel.open for kernel in users):
        return []
    if value.opcode in VIEWS or (len(users) <= MOST_REPEATS and _is_cheap(value)):
        return users
    first = min(users, key=lambda kernel: kernel.root.position)
    if value.opcode in PRODUCTS or any(
        each.opcode in PRODUCTS for each in value.operands if value.opcode == "convert"
    ):
        # One multiply a kernel. And it must not come to wait for a collective that it could run beside.
        return [] if first.multiplies or waits[first.root.position] > waits[value.position] else [first]
    return [first]


def _is_cheap(value: Value) -> bool:
    """Whether to compute it again reads no more than to read it."""
    if value.opcode in PRODUCTS:
        return False
    read = sum(each.array.bytes for each in set(value.operands) if each.opcode not in ("broadcast", "iota"))
    return read <= value.array.bytes


def _last_collectives(values: list[Value]) -> list[int]:
    """For each value, the position of the last collective that it needs."""
    waits: list[int] = []
    for value in values:
        needed = (waits[operand.position] for operand in value.operands)
        waits.append(value.position if value.opcode in COLLECTIVES else max(needed, default=-1))
    return waits
