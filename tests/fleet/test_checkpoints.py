"""Checkpoints and lost work, against a job simulated step by step, and against Young and Daly."""

from math import exp, expm1, sqrt

import numpy as np
import pytest
import simpy
from hypothesis import given
from hypothesis import strategies as st

from podsim.fleet import goodput
from podsim.fleet.checkpoints import CheckpointedJob, Spans, daly_interval

HOUR = 3600
DAY = 24 * HOUR


def saved_step_by_step(length, step, steps_per_checkpoint, cost, restart):
    env, saved = simpy.Environment(), []

    def job():
        yield env.timeout(restart)
        while True:
            for _ in range(steps_per_checkpoint):
                yield env.timeout(step)
            yield env.timeout(cost)
            saved.append(step * steps_per_checkpoint)

    env.process(job())
    env.run(until=length + 0.5)
    return sum(saved)


@given(st.integers(0, 500), st.integers(1, 7), st.integers(1, 9), st.integers(0, 20), st.integers(0, 30))
def test_a_span_keeps_what_a_job_simulated_step_by_step_saves(length, step, steps, cost, restart):
    spans = Spans(np.array([length, length], float), np.array([False, True]))
    split = CheckpointedJob(step, cost, restart).split(spans, step * steps)
    surprised, warned = split["useful"]
    assert surprised == saved_step_by_step(length, step, steps, cost, restart)
    assert surprised <= warned < surprised + step * steps
    assert split["lost_work"][1] < cost + step
    assert sum(split.values()).tolist() == [length, length]


@pytest.mark.parametrize(
    ("event", "seconds"),
    [
        # Up from 100 to 1000: restart 50, seven periods of 110, and 80 unsaved. Up again from 1100 to 2000.
        ("host_failure", {"useful": 700 + 770, "checkpointing": 70 + 80, "lost_work": 80}),
        ("maintenance", {"useful": 770 + 770, "checkpointing": 80 + 80, "lost_work": 0}),
    ],
)
def test_where_the_time_goes(event, seconds):
    result = goodput(
        {
            "topology": "v4-4x4x4",
            "pod": {"shape": "4x4x4"},
            "platform": {"start_time": 100},
            "job": {"step_time": 5, "checkpoint_interval": 101, "checkpoint_cost": 10, "restart_time": 50},
            "events": [{"at": 1000, "event": event, "repair": 0}],
            "duration": 2000,
        }
    )
    table = result.breakdown.set_index("use")["time_s"]
    assert table[table > 0].to_dict() == pytest.approx(
        {use: time for use, time in seconds.items() if time} | {"restarting": 100, "provisioning": 200}
    )
    assert result.steps == pytest.approx(seconds["useful"] / 5)


@pytest.mark.parametrize(("mtbf", "best"), [(24 * 60, 117), (6 * 60, 57), (15, 9.1)])
def test_dalys_published_optima(mtbf, best):
    """Figures 3 to 5 of Daly (2006), in minutes, with checkpoints of 5."""
    assert daly_interval(5, mtbf) == pytest.approx(best, rel=0.006)


def poisson_job(mtbf, interval="auto", failures=300, runs=30, seed=0):
    """Daly's setting: 16 hosts that fail at random, and nothing to wait for but a restart of 10 minutes."""
    return goodput(
        {
            "topology": "v4-4x4x4",
            "platform": {"start_time": 0},
            "job": {
                "step_time": 1,
                "checkpoint_interval": interval,
                "checkpoint_cost": 300,
                "restart_time": 600,
            },
            "interruptions": {"host_failure": {"every": 16 * mtbf}},
            "duration": failures * mtbf,
            "runs": runs,
            "seed": seed,
        }
    )


def daly_goodput(mtbf, interval):
    return interval / (mtbf * exp(600 / mtbf) * expm1((interval + 300) / mtbf))


@pytest.mark.parametrize("mtbf", [24 * HOUR, 6 * HOUR, HOUR / 4])
def test_goodput_and_the_best_interval_follow_daly(mtbf):
    result = poisson_job(mtbf)
    low, high = result.confidence
    assert result.goodput == pytest.approx(daly_goodput(mtbf, result.interval), abs=high - low)
    assert result.formula_goodput == pytest.approx(daly_goodput(result.mtbf, result.interval))
    assert result.mtbf == pytest.approx(mtbf, rel=0.03)
    assert result.young_interval == pytest.approx(sqrt(2 * 300 * mtbf), rel=0.02)
    intervals = np.arange(60, 4 * HOUR, 10)
    optimum = intervals[np.argmax([daly_goodput(mtbf, interval) for interval in intervals])]
    assert result.interval == pytest.approx(optimum, rel=0.02)
    assert result.best_interval == pytest.approx(optimum, rel=0.15)
    for interval in (optimum // 4, optimum * 2):
        assert result.goodput_at(interval) == pytest.approx(daly_goodput(mtbf, interval), abs=0.01)


def test_the_confidence_interval_holds_the_true_value_19_times_in_20():
    truth = daly_goodput(6 * HOUR, HOUR)
    intervals = [
        poisson_job(6 * HOUR, HOUR, failures=60, runs=4, seed=seed).confidence for seed in range(100)
    ]
    assert 89 <= sum(low <= truth <= high for low, high in intervals) <= 99


def test_the_formula_is_not_offered_where_it_does_not_apply():
    assert goodput("v4-pod-month", {"runs": 3}).formula_goodput is not None
    maintained = {"runs": 3, "interruptions.maintenance": {"every": DAY, "repair": HOUR}}
    assert goodput("v4-pod-month", maintained).formula_goodput is None
