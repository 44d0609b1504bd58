"""The folder that a plan's scenarios are saved in."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from podsim.inputs.files import expanded
from podsim.studies.plan.choice import PlanChoice
from podsim.support.writing import Output, is_unedited, signed, writing


def check(folder: Path, top: int) -> None:
    """Refuse a folder before the search. That may find far fewer choices than the `top` asked for."""
    _output(folder, min(top, 100)).check()


def save(choices: Sequence[PlanChoice], folder: Path) -> None:
    with _output(folder, len(choices)).drafting() as drafts:
        for rank, choice in enumerate(choices, start=1):
            (drafts / _name(rank)).write_bytes(signed(_name(rank), choice.yaml(), "plan"))


def _output(folder: Path, count: int) -> Output:
    """The files of a plan of `count` choices, and those that are left of a longer one."""
    folder, is_ours = expanded(folder), partial(is_unedited, writer="plan")
    names = [_name(rank) for rank in range(1, count + 1)]
    with writing(folder):
        earlier = [path.name for path in folder.glob("plan-*.yaml") if is_ours(path)]
    names = list(dict.fromkeys(names + earlier))
    return Output(folder, names, is_ours, "a plan as podsim wrote it", checks_itself=True)


def _name(rank: int) -> str:
    return f"plan-{rank}.yaml"
