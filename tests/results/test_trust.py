import pytest
from helpers import compute, run

import podsim
from podsim.results.explain.trust import errors

MULTIPLY = {"matmul": {"m": 8192, "k": 8192, "n": 8192}}
REDUCE = {"all_reduce": {"size": "256 MiB"}}
DECODE = {"decode": {"model": "llama-3.1-8b", "batch": 8, "context_length": 1024}}


def trust(topology, *program):
    return run(topology, *program).summary()["trust"]


@pytest.mark.parametrize(
    ("topology", "step", "kind", "words"),
    [
        ("v6e-2x2", MULTIPLY, "kernel", "kernels"),
        ("v6e-2x2", REDUCE, "transfer", "transfers within a slice"),
        ("v6e-2x2", {"all_reduce": {"size": 64}}, "small transfer", "transfers under 20 us"),
        ("v6e-2x2", DECODE, "served", "in a server"),
        ("v5e-2x2", DECODE, "serving", "with no server"),
    ],
)
def test_the_error_is_that_of_the_work_that_takes_longest(topology, step, kind, words):
    line = trust(topology, compute(1), step)
    assert f"{words} are off by a median of {errors()[kind]['median']:.0%}" in line
    assert f"; 0% of this time rests on figures never measured on {topology[:3]}." in line


def test_the_share_that_was_never_measured():
    result = run("v5p-2x2x1", MULTIPLY, REDUCE)
    share = result.ops.time_s[0] / result.time
    assert (
        f"; {share:.0%} of this time rests on figures never measured on v5p (kernels)."
        in result.summary()["trust"]
    )
    assert "100% of this time" in trust("v8t-2x2x1", MULTIPLY, REDUCE)
    across = trust({"base": "v6e-2x2", "slices": 2}, {"all_reduce": {"size": "256 MiB", "over": "slice"}})
    assert "between slices have been measured by one source only" in across and "100%" in across


def test_it_is_in_the_report_only_where_it_says_something(cli):
    assert trust("4x4", REDUCE) is None and trust("v6e-2x2", compute(5)) is None
    assert "you changed" in trust({"shape": "1", "chip": {"base": "v6e", "launch": 0}}, MULTIPLY)
    line, printed = podsim.run("v5e-all-gather").summary()["trust"], cli("run", "v5e-all-gather").out
    assert line in " ".join(printed.split()) and "you changed" not in line
