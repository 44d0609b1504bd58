"""Users' code in sweeps: it reaches workers, and no saved point outlives a change to it."""

import os
import subprocess
import sys
import threading
from importlib import import_module

import pytest
from helpers import us

import podsim
from podsim.collectives import register

pytestmark = pytest.mark.usefixtures("algorithms")

SCENARIO = {"topology": "2", "program": [{"all_reduce": {"size": "1 MB", "algorithm": "mine"}}]}
ROUND = 10 + 1  # Microseconds, for 1 MB over one ideal link.
ALGORITHM = """
from podsim.collectives import Schedule, Stage, register

@register("mine", prove=False)
def build(kind, size, group):
    return Schedule([Stage.of_messages("add", [(0, 1, 0, size), (1, 0, 0, size)])] * rounds())
"""
# Ways to define `rounds()`, which gives N.
ROUNDS = {
    "helper": "def rounds(): return N",
    "global": "count = N\ndef rounds(): return sum(1 for _ in range(1) for _ in range(count))",
    "closure": "rounds = (lambda count: lambda: count)(N)",
    "default": "def rounds(*, count=N): return count",
    "partial": "from functools import partial\nrounds = partial(max, 0, N)",
    "cache": "from functools import cache\n@cache\ndef rounds(n=2): return rounds(n - 1) if n else N",
    "array": "import numpy as np\nT = np.zeros(9999, int)\nT[5000] = N\ndef rounds(): return int(T.sum())",
    "set": "names = {'a', 'b', 'c', 'd', N * 'e'}\ndef rounds(): return max(map(len, names))",
    "method": "class A:\n  @property\n  def n(self): return N\nclass B(A): pass\ndef rounds(): return B().n",
    "dataclass": "from dataclasses import *\n@dataclass\nclass C: n: int\nc = C(N)\nrounds = lambda: c.n",
    "enum": "import enum\nclass E(enum.Enum): A = N\ndef rounds(): return E.A.value",
    "model": "from pydantic import BaseModel\nclass M(BaseModel): n: int = N\ndef rounds(): return M().n",
    "numba": "import numba\n@numba.njit\ndef rounds(): return N",
}


def define(source, count):
    """As a notebook's cell does."""
    exec(source.replace("N", str(count)) + "\n" + ALGORITHM, {"__name__": "__main__"})


def sweep(out, jobs=1, grid=None):
    found = podsim.sweep(SCENARIO, grid or {"seed": [0]}, out=out, jobs=jobs)
    return found.resumed, found.rows[0]["time_s"]


@pytest.mark.parametrize("way", ROUNDS)
def test_a_point_is_reused_until_the_algorithm_changes(tmp_path, way):
    define(ROUNDS[way], 1)
    assert [sweep(tmp_path), sweep(tmp_path)] == [(0, us(ROUND)), (1, us(ROUND))]
    define(ROUNDS[way], 3)
    assert sweep(tmp_path) == (0, us(3 * ROUND))
    define("\n\n" + ROUNDS[way], 1)
    assert sweep(tmp_path) == (1, us(ROUND))


def test_workers_get_algorithms_however_they_are_written():
    for way, source in ROUNDS.items():
        exec(f"{source.replace('N', '2')}\n{ALGORITHM.replace('mine', way)}", {"__name__": "__main__"})
    found = podsim.sweep(SCENARIO, {"algorithm": list(ROUNDS)}, jobs=2)
    assert [row["error"] or row["time_s"] for row in found.rows] == [us(2 * ROUND)] * len(ROUNDS)


@pytest.fixture
def settings(tmp_path, monkeypatch):
    (tmp_path / "my_settings.py").write_text(
        "import my_settings\ncount = 1\ndef rounds(): return my_settings.count"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("my_settings")
    del sys.modules["my_settings"]


@pytest.mark.parametrize(
    ("source", "jobs"),
    [
        ("from my_settings import rounds", 1),
        ("import my_settings\ndef rounds(): return my_settings.rounds()", 2),
        ("def rounds():\n  from my_settings import count\n  return count", 1),
    ],
)
def test_a_change_in_a_users_module_is_seen(tmp_path, settings, source, jobs):
    define(source, 0)
    assert [sweep(tmp_path), sweep(tmp_path)] == [(0, us(ROUND)), (1, us(ROUND))]
    settings.count = 3
    assert sweep(tmp_path, jobs) == (0, us(3 * ROUND))


def test_points_of_built_in_algorithms_do_not_depend_on_users(tmp_path):
    for count, resumed in [(1, 0), (3, 1)]:
        define(ROUNDS["helper"], count)
        assert sweep(tmp_path, grid={"algorithm": ["mine", "ring"]}) == (resumed, us(count * ROUND))


def test_code_that_cannot_be_followed_is_always_run(tmp_path):
    define("count = 1\ndef rounds(): return globals()['count']", 0)
    assert [sweep(tmp_path), sweep(tmp_path)] == [(0, us(ROUND))] * 2


def test_code_that_cannot_be_sent_fails_only_its_points():
    lock = threading.Lock()
    register("mine")(lambda kind, size, group: lock)
    found = podsim.sweep(SCENARIO, {"algorithm": ["mine", "ring"]}, jobs=2)
    assert "use jobs=1" in found.rows[0]["error"] and found.rows[1]["time_s"] == us(2 * (5 + 1))


SCRIPT = """
import sys
from typing import Literal
from pydantic import field_validator
import podsim
from podsim.inputs.registry import Registry
from podsim.steps.transfers import AllReduce

STEPS = Registry("step of a test")
STEPS.seal()

class Scaled(AllReduce):
    unit: Literal["MB", "GB"] = "MB"
    tags: frozenset[str] = frozenset("abcdef")

    @field_validator("size")
    @classmethod
    def scale(cls, size):
        return size * 2

    def lower(self, context, name):
        assert type(self) is STEPS["scaled"]
        return super().lower(context, name)

STEPS["scaled"] = Scaled
step = Scaled(size="1 MB", algorithm="flood")
scenario = {"topology": "2", "program": [{"all_reduce": step}]}
found = podsim.sweep(scenario, {"seed": [0]}, out=sys.argv[1], jobs=2)
print(found.resumed, round(found.rows[0]["time_s"] * 1e6))
"""


@pytest.mark.thorough
def test_a_model_class_of_a_script_reaches_workers_and_resumes_in_another_process(tmp_path):
    def script(source, hash_seed):
        command = [sys.executable, "-c", source, tmp_path]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert [script(SCRIPT, "1"), script(SCRIPT, "2")] == ["0 21\n", "1 21\n"]
    assert script(SCRIPT.replace("context, name)\n", "context, name) * 2\n"), "1") == "0 42\n"
