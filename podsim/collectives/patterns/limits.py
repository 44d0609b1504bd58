"""Refusing a run that is too large to simulate, before anything is built for it."""

import os

from podsim.arrays import Ints
from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import byte_count
from podsim.inputs.units import show_si
from podsim.network import Topology

# Each of these would take minutes for one operation.
MAX_MESSAGES, MAX_HOPS = 10**8, 2 * 10**9
VARIABLE, USUAL_MEMORY = "PODSIM_MAX_MEMORY", "6 GB"
# Bytes at a run's peak, in the pattern, the routed traffic and the engine's tables together.
# `benchmarks/unfolded.py` holds the estimates that follow from these against measured peaks.
PIECE_BYTES, LEG_BYTES, ROUTE_BYTES, HOP_BYTES, GATE_BYTES = 260, 40, 400, 50, 40
SCHEDULED_PIECE_BYTES = 180  # While a schedule is laid out, which is for all chips even if they fold.
RELAYED_BYTES = 1000  # A message of an all-to-all in stages.
HUB_COPIES = 2  # A dense all-to-all holds its tables, and as much again while it runs.
FEWER_CHIPS = "use fewer chips, or limit it to some axes with `over`"
MORE_ALIKE = "use fewer chips or rounds, or remove what sets chips apart: a late chip, a fault or jitter"


def memory_limit() -> int:
    with at(VARIABLE):
        return byte_count(os.environ.get(VARIABLE, USUAL_MEMORY))


def check_memory(size: float, remedy: str, at_least: bool = True) -> None:
    """Refuse a run that would take `size` bytes of memory, if that is past the limit."""
    if size > (limit := memory_limit()):
        raise InputError(
            f"this run would take {'over' if at_least else 'about'} {show_si(float(f'{size:.2g}'), 'B')} of "
            f"memory, and the limit is {show_si(limit, 'B')}; {remedy}. "
            f"If the machine has more, say so with the environment variable {VARIABLE}, as in {VARIABLE}=64GB"
        )


def traffic_bytes(pieces: int = 0, legs: int = 0, routes: int = 0, hops: float = 0) -> float:
    return pieces * PIECE_BYTES + legs * LEG_BYTES + routes * ROUTE_BYTES + hops * HOP_BYTES


def check_traffic(pieces: int = 0, legs: int = 0, routes: int = 0, hops: float = 0) -> None:
    """Refuse, before it is routed, what could not be held even with nothing else in the run."""
    check_memory(traffic_bytes(pieces, legs, routes, hops), MORE_ALIKE)


def check_routes(topology: Topology, sources: Ints, targets: Ints) -> None:
    """Refuse pairs whose routes could not be held, as estimated from a few hundred of them."""
    longest = topology.slice_chips  # No route is longer, so most transfers need no estimate.
    if traffic_bytes(routes=len(sources), hops=len(sources) * longest) > memory_limit():
        some = slice(None, None, 1 + len(sources) // 300)
        hops = len(sources) * topology.hops(sources[some], targets[some]).mean()
        check_traffic(routes=len(sources), hops=hops)


def check_relayed(messages: int) -> None:
    check_memory(messages * RELAYED_BYTES, f"take `direct`, `by_axis` or `bruck`, {FEWER_CHIPS}")


def check_messages(messages: int) -> None:
    if messages > MAX_MESSAGES:
        raise InputError(
            f"this all-to-all has {messages:,} messages, past the limit of {MAX_MESSAGES:,}; {FEWER_CHIPS}"
        )


def check_hops(hops: float) -> None:
    if hops > MAX_HOPS:
        raise InputError(
            f"this would make about {hops:.1e} hops over links, past the limit of {MAX_HOPS:.0e} for one "
            f"operation; {FEWER_CHIPS}"
        )
