"""Refusing a transfer that is too large to simulate, before anything is built for it."""

from podsim.arrays import Ints
from podsim.collectives.patterns.memory import HOP_BYTES, LEG_BYTES, PIECE_BYTES, ROUTE_BYTES, check_fits
from podsim.inputs.errors import InputError
from podsim.inputs.units import show_size
from podsim.network import Topology

MAX_MESSAGES = 10**8
MAX_HOPS = 2 * 10**9
MAX_ROUTE_HOPS = 3 * 10**8  # Those of all the routes that are held at once.
MAX_RELAYED = 2**22  # Messages of an all-to-all in stages. Each takes about 1 KB.
MAX_HUB_BYTES = 2 * 2**30  # Of a dense all-to-all. A run needs about twice as much.
_REMEDY = "use fewer chips, or limit it to some axes with `over`"


def check_messages(messages: int) -> None:
    if messages > MAX_MESSAGES:
        raise InputError(
            f"this all-to-all has {messages:,} messages, past the limit of {MAX_MESSAGES:,}; {_REMEDY}"
        )


def check_memory(hub_bytes: int) -> None:
    if hub_bytes > MAX_HUB_BYTES:
        raise InputError(
            f"this all-to-all's routes take over {show_size(MAX_HUB_BYTES)}, which is the limit; {_REMEDY}"
        )


def check_relayed(messages: int) -> None:
    if messages > MAX_RELAYED:
        raise InputError(
            f"this algorithm sends over {MAX_RELAYED:,} messages that no symmetry folds, which is the limit; "
            f"take `direct`, `by_axis` or `bruck`, {_REMEDY}"
        )


def check_hops(hops: float, limit: int = MAX_HOPS) -> None:
    if hops > limit:
        raise InputError(
            f"this would make about {hops:.1e} hops over links, past the limit of {limit:.0e} for one "
            f"operation; {_REMEDY}"
        )


def check_traffic(pieces: int = 0, legs: int = 0, routes: int = 0, hops: float = 0) -> None:
    """Refuse, before it is routed, what could not be held even with nothing else in the run."""
    size = pieces * PIECE_BYTES + legs * LEG_BYTES + routes * ROUTE_BYTES + hops * HOP_BYTES
    check_fits(
        size, "use fewer chips, or remove what sets them apart, such as a late chip, a fault or jitter"
    )


def check_routes(topology: Topology, sources: Ints, targets: Ints) -> None:
    """An estimate, from a few hundred of the pairs. No route is longer than a slice has chips."""
    if len(sources) * topology.slice_chips > MAX_ROUTE_HOPS:
        some = slice(None, None, 1 + len(sources) // 300)
        hops = len(sources) * topology.hops(sources[some], targets[some]).mean()
        check_hops(hops, MAX_ROUTE_HOPS)
        check_traffic(routes=len(sources), hops=hops)
