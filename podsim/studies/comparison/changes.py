"""All that differs between two runs, and a few plain sentences on it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from podsim.clock import TICKS
from podsim.inputs.units import counted, show_si, show_time
from podsim.results.explain.explanation import limit_words
from podsim.results.link_changes import LinkChanges
from podsim.results.phrases import NOTABLE, listed, percent, quoted
from podsim.studies.comparison.attribution import OperationChange, main_limit
from podsim.studies.comparison.derived import RING
from podsim.studies.comparison.inputs import Difference

_MOST_NAMED = 3


@dataclass(frozen=True)
class Changes:
    """What changes from the first of the runs called `labels` to the second."""

    labels: tuple[str, str]
    operations: list[OperationChange]
    links: LinkChanges
    inputs: list[Difference]
    derived: list[Difference]

    def sentences(self) -> list[str]:
        effects = [*self._operations(), *self._limits(), *self._hidden(), *self._links(), *self._unshared()]
        causes = [*self._inputs(), *self._rings(), *self._others()]
        if not (effects or causes):
            return [f"No change: both runs take {show_time(self.links.a.time)}, with the same inputs."]
        if not self.inputs:
            causes.insert(
                0, "The scenarios read the same, so a side file, a function or podsim's version differs."
            )
        return [self.headline(), *effects, *causes]

    def headline(self) -> str:
        (a, b), before, after = self.labels, self.links.a.time, self.links.b.time
        if before == after:
            return f"The time does not change: both runs take {show_time(before)}."
        ends = f"from {show_time(before)} ({a}) to {show_time(after)} ({b})"
        change = (
            f"The time {'rises' if after > before else 'falls'} by {show_time(abs(after - before))}, {ends}"
        )
        if not (before and after):
            return f"{change}."
        if 0.5 < after / before < 1.5:
            return f"{change}: {percent(abs(after / before - 1))} {'more' if after > before else 'less'}."
        ratio = max(after / before, before / after)
        return f"{change}: {ratio:,.2f} times as {'long' if after > before else 'fast'}."

    def _operations(self) -> Iterator[str]:
        changed = [each for each in self.operations if each.change]
        least = NOTABLE * sum(abs(each.change) for each in changed)
        named = changed[:1] + [each for each in changed[1:_MOST_NAMED] if abs(each.change) > least]
        for each in named:
            yield f"{quoted(each.name)} {_effect(each.change, 's')}{self._reason(each)}."
        rest = changed[len(named) :]
        if abs(total := sum(each.change for each in rest)) > least:
            yield f"{counted(len(rest), 'other operation')} {_effect(total, 's' * (len(rest) == 1))}."

    def _reason(self, each: OperationChange) -> str:
        a, b = self.labels
        before, after = (limit_words(main_limit(timing)) for timing in (each.a, each.b))
        if not (each.a and each.b):
            return f". It runs only in {a if each.a else b}, limited by {before or after}"
        if not (before and after):
            exposed = a if before else b
            return f". It is on the critical path only in {exposed}, limited by {before or after}"
        if before == after:
            return f", limited by {before} in both"
        return f", limited by {before} in {a} and by {after} in {b}"

    def by_limit(self) -> list[tuple[str, int, int]]:
        """The ticks of each run's critical path under each limit, with the largest change first."""
        before, after = Counter[str](), Counter[str]()
        for each in self.operations:
            before.update(each.a.on_path if each.a else {})
            after.update(each.b.on_path if each.b else {})
        rows = [(limit, before[limit], after[limit]) for limit in before + after]
        return sorted(rows, key=lambda row: -abs(row[2] - row[1]))

    def _limits(self) -> Iterator[str]:
        """A sentence on the change under each limit, if more operations changed than are named."""
        if sum(bool(each.change) for each in self.operations) <= _MOST_NAMED:
            return
        changes = [(limit, (after - before) / TICKS) for limit, before, after in self.by_limit()]
        least = NOTABLE * sum(abs(change) for _, change in changes)
        parts = [
            f"{show_time(abs(change))} {'more' if change > 0 else 'less'} on {limit_words(limit)}"
            for limit, change in changes[:_MOST_NAMED]
            if abs(change) > least
        ]
        if parts:
            yield f"In all, the critical path waits {listed(parts)}."

    def _hidden(self) -> Iterator[str]:
        hidden = [
            each
            for each in self.operations
            if not (each.is_section or main_limit(each.a) or main_limit(each.b))
        ]
        most = max(hidden, key=lambda each: abs(each.own_change), default=None)
        if most and abs(most.own_change) > NOTABLE * abs(self.links.b.time - self.links.a.time):
            amount = f"{show_time(abs(most.own_change))} {'more' if most.own_change > 0 else 'less'}"
            yield f"{quoted(most.name)} takes {amount}, but off the critical path."

    def _links(self) -> Iterator[str]:
        before, after = (show_si(int(use.bytes.max()), "B") for use in (self.links.a, self.links.b))
        if before != after:
            yield f"The most that one link carries goes from {before} to {after}."
        elif count := int((self.links.change != 0).sum()):
            yield f"The bytes change on {counted(count, 'link')}, but the most on one is still {after}."

    def _unshared(self) -> Iterator[str]:
        """A sentence on links that only one run has, unless the shapes differ, which says as much."""
        only_in = self.links.columns()["only_in"]
        counts = [
            (int((only_in == side).sum()), label) for side, label in zip("ab", self.labels, strict=True)
        ]
        parts = [f"{counted(count, 'working link')} only in {label}" for count, label in counts if count]
        if parts and self.links.overlay:
            yield f"There are {listed(parts)}."

    def _inputs(self) -> Iterator[str]:
        if self.inputs:
            yield f"The inputs differ in {_some(self.inputs)}."

    def _rings(self) -> Iterator[str]:
        for side, verbs in ((1, ("no longer closes", "no longer close")), (2, ("now closes", "now close"))):
            if axes := [each.what.removeprefix("axis ") for each in self.derived if each[side] == RING]:
                yield f"{'Axes' if axes[1:] else 'Axis'} {listed(axes)} {verbs[len(axes) > 1]} a ring."

    def _others(self) -> Iterator[str]:
        """A sentence on the other derived values that differ, but for those that only repeat an input."""
        given = {each[1:] for each in self.inputs}
        others = [each for each in self.derived if RING not in each and each[1:] not in given]
        if others:
            yield f"podsim derives another value for {_some(others)}."


def _effect(seconds: float, ending: str) -> str:
    return f"{'add' if seconds > 0 else 'save'}{ending} {show_time(abs(seconds))}"


def _some(differences: list[Difference]) -> str:
    words = [f"{what} ({a} -> {b})" for what, a, b in differences[:_MOST_NAMED]]
    more = len(differences) - len(words)
    return listed(words + [f"{more:,} more"] * (more > 0))
