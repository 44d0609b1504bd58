"""What named chips do that ideal links do not."""

import pytest
from helpers import assert_same, compute, end_of, run, send, us

import podsim
from podsim.chip import preset

MIB = 2**20
# 1 MB takes 10 us on a link, and nothing else costs anything.
PLAIN = {"base": "v4", "ici": {"launch": 0, "latency": 0, "bandwidth": "100 GB/s", "efficiency": 1}}


def line(chips, **ici):
    return {"chip": {"base": PLAIN, "ici": ici}, "shape": str(chips), "wrap": False}


def permute(pairs, **more):
    return {"permute": {"pairs": pairs, "size": "1 MB", **more}}


@pytest.mark.parametrize(("order", "measured"), [((1, 0), 73.9), ((0, 1), 50.7)])
def test_the_order_of_issue_decides_as_it_was_measured(order, measured):
    sends = [send(0, 1, MIB), *(send(2, target, MIB) for target in order)]
    assert run("v4-2x2x1", {"parallel": sends}).time == us(measured, rel=0.03)


def test_messages_by_one_link_go_in_turn_unless_that_is_turned_off():
    both = {"parallel": [send(0, 1, name="first"), send(0, 2, name="second")]}
    result = run(line(3), both)
    assert (end_of(result, "first"), end_of(result, "second")) == (us(10), us(20))
    assert set(result.critical_path.limit) == {"link"}
    for shared in (line(3, in_order=False), {"shape": "3", "wrap": False, "link": {"latency": 0}}):
        assert end_of(run(shared, both), "first") == us(20)


def test_other_links_and_collectives_do_not_wait():
    result = run(line(3), {"parallel": [send(1, 0, name="left"), send(1, 2, name="right")]})
    assert result.time == us(10)
    swap = {"all_to_all": {"size": "2 MB", "chips": [0, 1]}}
    free = {"base": line(2), "chip": {"base": PLAIN, "ici": {"barrier": 0}}}
    assert end_of(run(free, {"parallel": [send(0, 1), swap]}), "send") == us(20)


def test_a_permute_holds_its_link_only_until_its_own_message_has_left():
    """Chip 1 is late, and so issues the second swap first. Waiting to receive would deadlock."""
    swap = [[0, 1], [1, 0]]
    late = [compute(100, chips=[1]), permute(swap, name="first")]
    result = run(line(2), {"parallel": [late, permute(swap, name="second")]})
    assert (end_of(result, "second"), end_of(result, "first")) == (us(20), us(110))


def test_queued_permutes_fold_exactly_and_run_as_packets():
    shifts = [{"permute": {"over": "x", "shift": shift, "size": "64 KiB"}} for shift in (1, 2, -1)]
    scenario = {
        "topology": "v4-4x4x4",
        "program": [{"repeat": {"times": 5, "program": [{"parallel": shifts}]}}],
    }
    flows = podsim.run(scenario)
    assert_same(flows, podsim.run(scenario, shortcuts=False))
    packets = podsim.run(scenario, {"link_model": "packet"})
    assert packets.links.bytes.sum() == flows.links.bytes.sum() == 5 * 64 * (1 + 2 + 1) * 2**16


def test_only_collectives_meet_at_a_barrier():
    chip = line(2, launch="2 us", barrier="5 us")
    assert run(chip, permute([[0, 1], [1, 0]])).time == us(12)
    assert run(chip, {"all_to_all": {"size": "2 MB"}}).time == us(17)


def test_a_small_gather_within_a_chip_takes_its_measured_time():
    assert run("v7x-1x1x1", {"all_gather": {"size": 32, "over": "t"}}, axes={"t": 2}).time == us(
        1.71, rel=0.1
    )


def test_pcie_carries_both_directions_at_once():
    """Three arrays of 5 GiB come in one after another, and each goes out again. That took 784 ms on v6e."""
    here, host = (f"f32[1310720,1024]{{1,0:T(8,128){space}}}" for space in ("", "S(5)"))
    lines = [f"p{i} = {host} parameter({i})" for i in range(3)]
    lines += [f"in{i} = ({here}, {host}, u32[]) copy-start(p{i})" for i in range(3)]
    for i in range(3):
        lines += [f"a{i} = {here} copy-done(in{i})", f"b{i} = {here} negate(a{i})"]
        lines += [f"out{i} = ({host}, {here}, u32[]) copy-start(b{i})"]
    lines += [f"c{i} = {host} copy-done(out{i})" for i in range(3)]
    lines += [f"ROOT all = ({host}, {host}, {host}) tuple(c0, c1, c2)"]
    text = "\n".join(["HloModule m, is_scheduled=true, num_partitions=8", "ENTRY main {", *lines, "}"])
    chip = preset("v6e")
    on_paper = 4 * 5 * 2**30 / chip.host.pcie + chip.launch + 10 * 2**30 / chip.hbm.rate
    time = run("v6e-2x4", {"hlo": {"text": text}}).time
    assert time == pytest.approx(on_paper, rel=1e-3) and time == pytest.approx(0.784, rel=0.01)


def test_a_server_and_a_paged_cache_each_have_a_setting():
    def decode(**settings):
        step = {"model": "qwen3-8b", "batch": 64, "context_length": 8192, **settings}
        return run("v6e-2x2", {"decode": step}, axes={"tensor": 4}).time

    chip, bare = preset("v6e"), decode(server_time=0, cache_efficiency=1)
    reading = 64 * 8192 * 36 * 2 * 2 * 128 * 2 / chip.hbm.rate  # Each chip has 2 of the 8 heads.
    assert decode(server_time="2 ms", cache_efficiency=0.5) == pytest.approx(bare + 2e-3 + reading, rel=0.02)
    assert decode() == decode(server_time=chip.serving.server, cache_efficiency=chip.serving.cache)
