"""A run that is too large is refused, a long one is announced, and slow routing is avoided."""

from types import SimpleNamespace

import numba
import pytest
from numba.core.event import trigger_event

import podsim
from podsim import InputError
from podsim.network.routing import balanced
from podsim.simulation import expense
from podsim.support import progress

LATE, REDUCE = {"compute": {"time": "100 us", "chips": [3]}}, {"all_reduce": {"size": "1 GB"}}
LOOP = {"topology": "4x4", "program": [LATE, {"repeat": {"times": 1000, "program": [REDUCE]}}]}


def test_a_late_chip_can_put_a_pod_past_the_limit_on_memory(monkeypatch):
    monkeypatch.setenv("PODSIM_MAX_MEMORY", "270 MB")
    podsim.run({"topology": "16x16x16", "program": [REDUCE]})
    with pytest.raises(InputError, match=r"of memory, and the limit is 270 MB.*a late chip"):
        podsim.run({"topology": "16x16x16", "program": [LATE, REDUCE]})


def test_a_long_run_is_announced_before_it_starts(monkeypatch, caplog):
    podsim.run(LOOP)
    assert not caplog.messages
    monkeypatch.setattr(expense, "LONG_RUN", 0)
    podsim.run(LOOP)
    (message,) = caplog.messages
    assert "this run will take roughly" in message


def test_a_slow_start_to_a_loop_is_not_taken_for_its_whole_length(monkeypatch, caplog):
    """One round is estimated at under a millisecond, and a thousand at the first one's rate take longer."""
    monkeypatch.setattr(expense, "LONG_RUN", 0.01)
    monkeypatch.setattr(expense, "FIRST_LOOK", 0)
    podsim.run(LOOP)
    (message,) = caplog.messages
    assert "unless its loops begin to repeat exactly" in message


def test_compiling_is_not_taken_for_a_slow_run(monkeypatch, caplog):
    podsim.run(LOOP)
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(process_time=lambda: clock.seconds))
    monkeypatch.setattr(progress, "_left_out", 0.0)

    def spend(share):
        clock.seconds += 1000

    def compile_slowly(share):
        with trigger_event("numba:compile", {"dispatcher": numba.njit(spend)}):
            spend(share)

    podsim.run(LOOP, on_progress=compile_slowly)
    assert not caplog.messages
    podsim.run(LOOP, on_progress=spend)
    assert "at the rate so far" in caplog.text


@pytest.mark.parametrize("kind", ["all_reduce", "all_gather"])
def test_a_collective_round_a_dead_cable_does_not_route_the_hopeless_ring(kind, monkeypatch):
    """One ring through all the chips has steps off the axes, which need the pod's slow routing table."""
    topology = {"shape": "4x4x4", "faults": [{"link": [0, 1]}]}
    scenario = {"topology": topology, "axes": {"a": 64}, "program": [{kind: {"size": "1 GB", "over": "a"}}]}
    ring = podsim.run(scenario, {f"program.0.{kind}.algorithm": "ring"})
    assert ring.time >= (1 + (kind == "all_reduce")) * 63 / 64 * 1e9 / 100e9
    monkeypatch.setattr(balanced, "solved", lambda _: pytest.fail("the table was solved"))
    assert podsim.run(scenario).time < ring.time / 4
