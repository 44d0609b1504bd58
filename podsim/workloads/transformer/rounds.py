"""Layers in a row. Each runs beside the next one's gathers and the last one's reductions."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Self, TypeVar

from podsim.program import Node, Program, Repeat, together
from podsim.steps.context import Context

LONGEST_PERIOD = 128  # In layers. It bounds the search for repeats, which is quadratic in this.

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True, eq=False)
class LayerRound:
    """One pass through a layer, the embedding or the head, and the transfers that need not hold it up."""

    gathers: Program = ()
    body: Program = ()
    reductions: Program = ()
    offload: Program = ()

    @classmethod
    def side_by_side(cls, rounds: Sequence[Self]) -> Self:
        """The rounds of different devices, as one round."""
        return cls(*(together(*(getattr(each, part.name) for each in rounds)) for part in fields(cls)))


_REST = LayerRound()


def in_a_row(rounds: Sequence[LayerRound], context: Context) -> Program:
    """The chips end each round together, or shared links would scatter them and no two would repeat."""

    @cache
    def overlapped(neighbours: tuple[Program, LayerRound, Program]) -> Program:
        reductions, current, gathers = neighbours
        program = together(current.body, gathers, reductions, current.offload)
        return program and (*program, context.barrier())

    # Only what runs beside a round sets it apart, so the first layer can be in the loop with the next ones.
    padded = [_REST, _REST, *rounds, _REST, _REST]
    threes = zip(padded, padded[1:], padded[2:], strict=False)
    return rolled(
        [(last.reductions, each, following.gathers) for last, each, following in threes], overlapped
    )


def rolled(items: Sequence[T], lower: Callable[[T], Program]) -> Program:
    """The programs of `items` in turn, with each stretch that repeats as a loop."""
    nodes: list[Node] = []
    start = 0
    while start < len(items):
        period, times = _repeating(items, start)
        if times == 1:
            nodes += lower(items[start])
        elif body := rolled(items[start : start + period], lower):
            nodes.append(Repeat(times, body))
        start += period * times
    return tuple(nodes)


def _repeating(items: Sequence[T], start: int) -> tuple[int, int]:
    """The length of the stretch from `start` whose repeats save the most, and how often it runs.

    >>> _repeating("aabaabaabc", 0), _repeating("abc", 0)
    ((3, 3), (1, 1))
    """
    best, saved = (1, 1), 0
    for period in range(1, min(LONGEST_PERIOD, (len(items) - start) // 2) + 1):
        if saved >= len(items) - start - period:
            break
        end = start + period
        while end < len(items) and items[end] == items[end - period]:
            end += 1
        times = (end - start) // period
        if period * (times - 1) > saved:
            best, saved = (period, times), period * (times - 1)
    return best
