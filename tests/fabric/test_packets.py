"""The packet model against formulas. Links are ideal, and a packet of 4 KiB takes 41 ns on one."""

import numpy as np
import pytest
from helpers import MB, compute, end_of, loads, pod, ring, run, send, us

import podsim
from podsim import InputError

PACKET, PACKET_S = 4096, 4096 / 100e9
ROUND_TRIP_BYTES = 200_000
SLOW_END = pod("4", wrap=False, faults=[{"link": [2, 3], "speed": 0.1}])
HOG_AND_VICTIM = {"parallel": [send(0, 3, 100 * MB, name="A"), send(0, 1, 100 * MB, name="V")]}
THREE_HOPS_ON = {"permute": {"size": 100 * MB, "shift": 3}}


def packets(topology, *program, **settings):
    return run(topology, *program, link_model={"packet": settings})


def generator(kind, **fields):
    def program(chip):
        yield getattr(chip, kind)(**fields)

    return program


def link_of(result, source, target):
    return result.links.set_index(["source", "target"]).loc[source, target]


def carried_by(result, source, target, time):
    link = result.links.query("source == @source and target == @target").iloc[0]
    return result.link_use.load((0, time), None).shares[link.name] * link.bandwidth * time


@pytest.mark.parametrize("size", [1, PACKET, PACKET + 1, MB])
@pytest.mark.parametrize("hops", [1, 3, 7])
def test_a_lone_message_cuts_through(size, hops):
    result = packets(pod("8", wrap=False), send(0, hops, size))
    assert result.time == pytest.approx(size / 100e9 + hops * 1e-6, abs=1e-11)
    assert loads(result) == {(chip, chip + 1): size for chip in range(hops)}
    assert not result.links.stalled_s.any()


@pytest.mark.parametrize("slow", [0, 1, 2])
def test_a_lone_message_goes_at_its_slowest_cable(slow):
    line = pod("4", wrap=False, faults=[{"link": [slow, slow + 1], "speed": 0.1}])
    assert packets(line, send(0, 3)).time == pytest.approx(103e-6, abs=3 * PACKET_S)


def test_a_full_buffer_holds_up_traffic_that_never_meets_the_slow_cable():
    result = packets(SLOW_END, HOG_AND_VICTIM, virtual_channels=1)
    assert end_of(result, "V") > 5e-3
    assert end_of(result, "A") == us(10_000, rel=0.002)
    assert end_of(run(SLOW_END, HOG_AND_VICTIM), "V") == us(1111, rel=0.002)
    assert "Full buffers stall" in " ".join(result.explanation)


@pytest.mark.parametrize("buffer", [64 * 1024, 1024**2])
def test_no_more_leaves_the_source_than_the_buffers_hold(buffer):
    result = packets(SLOW_END, send(0, 3, 100 * MB), virtual_channels=1, buffer=buffer)
    in_one_span = 16 * PACKET  # Use over time is a mean over so many.
    for time in np.linspace(1e-3, 9e-3, 9):
        ahead = carried_by(result, 0, 1, time) - carried_by(result, 2, 3, time)
        assert buffer <= ahead <= 2 * buffer + in_one_span
    for source in (0, 1):
        link = link_of(result, source, source + 1)
        # It sends for a tenth of the time, and waits for credit for the rest, until the last of A has left.
        assert link.stalled_s == pytest.approx(9e-3, rel=0.03)
        assert buffer - 30_000 <= link.peak_buffer_bytes <= buffer
    assert link_of(result, 2, 3).stalled_s == 0


@pytest.mark.parametrize("share", [0.25, 0.5, 1])
def test_a_link_sends_one_buffer_in_each_round_trip(share):
    result = packets(pod("2"), send(0, 1, 10 * MB), size=1000, buffer=int(share * ROUND_TRIP_BYTES))
    assert result.time == us(100 / share, rel=0.015)


def test_the_default_buffer_covers_a_long_cable():
    assert packets(pod("3", wrap=False, latency="50 us"), send(0, 2, 100 * MB)).time == us(1100)


def test_a_full_ring_does_not_deadlock():
    assert packets(pod("8"), THREE_HOPS_ON).time == us(3000, rel=0.01)
    assert packets(pod("8"), THREE_HOPS_ON, virtual_channels=2).time == us(3000, rel=0.1)
    with pytest.raises(InputError, match=r"could deadlock.*at least 2"):
        packets(pod("8"), THREE_HOPS_ON, virtual_channels=1)


def test_oldest_first_is_fair_to_sources_and_round_robin_to_inputs():
    """Chips 0 to 2 send 10 MB each to 3. Round robin gives 2 half the last link, and the others a quarter."""
    incast = {"parallel": [send(chip, 3, 10 * MB, name=str(chip)) for chip in range(3)]}
    line, settings = pod("4", wrap=False, latency="10 ns"), {"virtual_channels": 1}
    oldest = packets(line, incast, **settings)
    turns = packets(line, incast, arbitration="round_robin", **settings)
    assert [end_of(oldest, name) for name in "012"] == [us(300, rel=0.02)] * 3
    assert [end_of(turns, name) for name in "012"] == [us(each, rel=0.02) for each in (300, 300, 200)]


def test_data_waits_for_a_late_chip():
    program = compute(100, chips=[1]), ring("all_gather", 4 * MB)
    assert packets(pod("4"), *program).time == pytest.approx(run(pod("4"), *program).time, rel=0.01)


def test_adaptive_packets_take_every_shortest_way():
    """In dimension order, these two share the link from 3 to 6."""
    sends = {"parallel": [send(0, 8, 10 * MB), send(3, 7, 10 * MB)]}
    ordered = packets(pod("3x3", wrap=False), sends)
    adaptive = packets(pod("3x3", wrap=False, routing="adaptive"), sends)
    assert ordered.time == us(203, rel=0.01)
    assert adaptive.time < us(115).expected
    assert adaptive.links.bytes.sum() == (4 + 2) * 10 * MB


def test_a_step_that_tries_its_choices_as_flows_runs_adaptively():
    tables = [{"name": name, "rows": 100_000, "dim": 32, "ids_per_sample": 3} for name in "abc"]
    lookups = {"embedding": {"batch": 384, "tables": tables}}
    adaptive = packets({"base": "v5p-2x2x4", "routing": "adaptive"}, lookups)
    assert adaptive.time == pytest.approx(run("v5p-2x2x4", lookups).time, rel=0.1)


def test_results_are_saved_whole(tmp_path):
    result = packets(SLOW_END, send(0, 3, 10 * MB), {"traffic": {"load": 0.02, "duration": "50 us"}})
    result.save(tmp_path / "out")
    loaded = podsim.load(tmp_path / "out")
    assert loaded.links.stalled_s.max() > 0
    assert loaded.links.equals(result.links)
    assert loaded.summary() == result.summary()


@pytest.mark.parametrize(("show", "worst"), [("stalled", "% of the run"), ("buffer", "kB")])
def test_the_link_map_shows_backpressure(show, worst):
    figure = packets(SLOW_END, send(0, 3, 10 * MB)).plot_links(show=show)
    assert any(worst in text.get_text() for text in figure.findobj(lambda each: hasattr(each, "get_text")))
    with pytest.raises(InputError, match="link_model: packet"):
        run(SLOW_END, send(0, 3)).plot_links(show=show)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"link_model": {"packet": {"buffer": "1 kB"}}}, "cannot hold a packet"),
        ({"link_model": {"packet": {"buffer": 2**63}}}, "buffer: .* should be less than"),
        ({"link_model": {"packet": {"virtual_channels": 0}}}, "virtual_channels"),
        ({"link_model": {"packet": {"arbitration": "random"}}}, "round_robin"),
        ({"program": [send(0, 2, 4096 * 10**10)]}, "about 20,000,000,000 packet-hops"),
        ({"program": [{"repeat": {"times": 10**4, "program": [send(0, 1, 4096 * MB)]}}]}, "10,000,000,000"),
        ({"link_model": "flow", "topology": pod("8", routing="adaptive")}, "add `link_model: packet`"),
        ({"link_model": "flow", "program": [{"traffic": {"load": 1, "duration": 1e-5}}]}, "needs packets"),
        ({"link_model": "flow", "program": generator("traffic", load=1, duration=1e-5)}, "needs packets"),
        ({"program": generator("all_to_all", size=10**14)}, "packet-hops"),
    ],
)
def test_refusals(scenario, message):
    with pytest.raises(InputError, match=message):
        podsim.run({"topology": pod("8"), "program": [send(0, 1)], "link_model": "packet"} | scenario)
