"""A run that is too large is refused, and a long one is announced."""

import pytest

import podsim
from podsim import InputError
from podsim.simulation import expense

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
