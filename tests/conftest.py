import json
import os
import sys
from collections import Counter
from typing import NamedTuple

import pytest
from hypothesis import settings

from podsim.cli import main
from podsim.inputs.registry import user_entries

collect_ignore = ["hlo/llama.py"]  # It holds no test, and needs JAX.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case of the slow tests")


def is_sampled(case, every):
    """One case in each run of `every`. Its place moves on, or `seed % every` would never vary."""
    run, place = divmod(case, every)
    return place == run % every


def pytest_collection_modifyitems(config, items):
    """Without `--thorough`, a test with that mark runs one in every so many of its cases, or else none."""
    seen, kept, left = Counter(), [], []
    for item in items:
        mark = None if config.getoption("thorough") else item.get_closest_marker("thorough")
        test = item.nodeid.partition("[")[0]
        is_kept = not mark or ("every" in mark.kwargs and is_sampled(seen[test], mark.kwargs["every"]))
        (kept if is_kept else left).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=left)
    items[:] = kept


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run `podsim` with the given arguments, in this process."""

    def run(*arguments):
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def algorithms():
    """Forget the algorithms, and other parts, that a test registers."""
    before = dict(user_entries())
    yield
    user_entries().clear()
    user_entries().update(before)
