"""The memory that a run may take, and what each part of its traffic takes."""

import os

from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import byte_count
from podsim.inputs.units import show_si

VARIABLE, USUAL_LIMIT = "PODSIM_MAX_MEMORY", "6 GB"
# Bytes at a run's peak, in the pattern, the routed traffic and the engine's tables together.
# `benchmarks/unfolded.py` holds the estimates that follow from these against measured peaks.
PIECE_BYTES, LEG_BYTES, ROUTE_BYTES, HOP_BYTES, GATE_BYTES = 260, 40, 400, 50, 40
SCHEDULED_PIECE_BYTES = 180  # While a schedule is laid out, which is for all chips even if they fold.


def check_fits(size: float, remedy: str, at_least: bool = True) -> None:
    """Refuse a run that would take `size` bytes of memory, if that is past the limit."""
    with at(VARIABLE):
        limit = byte_count(os.environ.get(VARIABLE, USUAL_LIMIT))
    if size > limit:
        raise InputError(
            f"this run would take {'over' if at_least else 'about'} {show_si(float(f'{size:.2g}'), 'B')} of "
            f"memory, and the limit is {show_si(limit, 'B')}; {remedy}. "
            f"If the machine has more, say so with the environment variable {VARIABLE}, as in {VARIABLE}=64GB"
        )
