import gzip

import numpy as np
import pytest
from helpers import loads, run, us
from profiles.writing import (
    Device,
    array,
    collective,
    fusion,
    host_copy,
    multiply,
    offloaded,
    write_trace,
    write_xplane,
)

import podsim
from podsim.chip import preset

ROW, MIB = 4096, 256  # The bytes of a row, and the rows of a MiB.
ALL, FAR_PAIRS = "[1,8]<=[8]", "[4,2]<=[2,4]T(1,0)"
V6E = preset("v6e")
both_formats = pytest.mark.parametrize("write", [write_trace, write_xplane])


def rows_of(path, topology="v6e-2x4", **placing):
    return podsim.profile(path, topology, **placing).ops.set_index("name")


def replay(path, topology="v6e-2x4", **settings):
    return run(topology, {"profile": {"file": str(path), **settings}})


def all_reduce(rows, groups=ALL, name="all-reduce.1"):
    return collective(name, "all-reduce", rows, rows, groups)


@both_formats
def test_kernels_are_predicted_from_their_totals_or_keep_their_time(write, tmp_path):
    def device(slower):
        device = Device()
        for _ in range(3):
            device.beside("%while.1 = (s32[]) while((s32[]) %a), body=%b", 0, 5000, "XLA Ops")
            device.op(fusion("add", 1024 * MIB), 2000 * slower, bytes_accessed=2**31)
            device.op(multiply("dot", 8192), 1500, model_flops=2 * 8192**3)
            device.op(
                f'%mine = {array(8)} custom-call({array(8)} %a), custom_call_target="tpu_custom_call"', 700
            )
            device.end()
        return device

    found = podsim.profile(write(tmp_path, [device(1), device(2)]), "v6e-2x4")
    rows = found.ops.set_index("name")
    assert rows.kind.to_dict() == {"add": "fusion", "dot": "matmul", "mine": "custom"}
    assert rows.calls.tolist() == [3] * 3 and rows.basis.tolist() == ["predicted", "predicted", "kept"]
    assert rows.measured_s.tolist() == [us(9000), us(4500), us(2100)]
    arrays = 2 * 8192**3 / (918e12 * V6E.mxu.efficiency)
    each = [V6E.launch + 2**31 / V6E.hbm.rate, V6E.launch + V6E.ramp + arrays, 700e-6]
    assert rows.predicted_s.tolist() == pytest.approx([3 * seconds for seconds in each])
    assert [row["name"] for row in found.furthest()] == ["add", "dot"]
    assert "cannot predict 1 operation, whose measured 2.1 ms (13%)" in repr(found)


def test_only_what_a_fusion_moves_through_hbm_counts(tmp_path):
    on_chip, whole = array(16 * MIB, "S(1)"), array(1024 * MIB)
    text = f"%slice = {on_chip} fusion({whole} %a), kind=kLoop, calls=%fused"
    path = write_trace(tmp_path, [Device().op(text, 20, bytes_accessed=2 * 16 * 2**20).end()])
    assert rows_of(path).predicted_s["slice"] == pytest.approx(V6E.launch + 16 * 2**20 / V6E.hbm.rate)


@pytest.mark.parametrize("share", [1, 0.5])
def test_figures_for_one_of_two_cores_are_told_by_the_shapes(share, tmp_path):
    device = Device().op(
        multiply("dot", 8192),
        3000,
        model_flops=int(share * 2 * 8192**3),
        bytes_accessed=int(share * 6 * 8192**2),
    )
    chip = preset("v5p")
    expected = chip.launch + chip.ramp + 2 * 8192**3 / (459e12 * chip.mxu.efficiency)
    assert rows_of(write_trace(tmp_path, [device.end()]), "v5p-2x2x1").predicted_s["dot"] == pytest.approx(
        expected
    )


def test_devices_are_in_the_order_of_their_ids_unless_the_user_says(tmp_path):
    path = write_trace(tmp_path, [Device().op(all_reduce(32 * MIB, FAR_PAIRS), 900).end()])
    on_one_link = 32 * 2**20 / (100e9 * V6E.ici.efficiency)
    # Ids i and i + 4 are two apart along y, so two pairs share a link. Ranks i and i + 4 are neighbours.
    assert rows_of(path).predicted_s.item() == pytest.approx(2 * on_one_link, rel=0.02)
    assert rows_of(path, order=list(range(8))).predicted_s.item() == pytest.approx(on_one_link, rel=0.03)
    assert rows_of(path, axes={"a": ["x"], "b": ["y"]}).predicted_s.item() == pytest.approx(
        on_one_link, rel=0.03
    )
    assert loads(replay(path))[1, 2] == 2 * 32 * 2**20


@both_formats
def test_a_wait_for_a_late_device_is_not_the_transfers_own_time(write, tmp_path):
    """Device 1 is 300 us late for its pair. Each has a clock of its own."""
    text, work = all_reduce(MIB, "{{0,1},{2,3}}"), fusion("add", MIB)
    times = [(100, 340), (400, 40), (100, 60), (100, 60)]
    devices = [Device(1000 * index).op(work, a).op(text, b).end() for index, (a, b) in enumerate(times)]
    path = write(tmp_path, devices)
    row = rows_of(path, "v6e-2x2").loc["all-reduce.1"]
    assert (row.kind, row.measured_s, row.wait_s) == ("all_reduce", us(50), us(300 / 4))
    faster = replay(path, {"base": "v6e-2x2", "link": {"bandwidth": "1000 TB/s"}})
    assert replay(path, "v6e-2x2").time == us(440, rel=1e-3) and 400e-6 < faster.time < 425e-6


def test_a_lone_device_waits_for_none(tmp_path):
    device = Device().op(fusion("add", MIB), 1600).op(all_reduce(128 * MIB), 2400)
    assert rows_of(write_trace(tmp_path, [device.end()])).wait_s.tolist() == [0, 0]


def test_each_hosts_file_gives_the_ids_of_its_devices(tmp_path):
    text = all_reduce(MIB, "{{0,2},{1,3}}")
    for host, ids, times in [("a", [0, 1], [30, 50]), ("b", [2, 3], [80, 50])]:
        write_xplane(tmp_path, [Device().op(text, time).end() for time in times], "TPU v6 Lite", ids, host)
    row = rows_of(tmp_path, "v6e-2x2").iloc[0]
    assert (row.measured_s, row.wait_s) == (us(40), us(50 / 4))


@both_formats
def test_a_collective_on_the_sparsecores_has_its_own_time_and_groups(write, tmp_path):
    start, done = offloaded("all-gather.3", 8 * MIB, 16 * MIB)
    inner = collective("all-gather.2", "all-gather", 8 * MIB, 16 * MIB, "[4,2]<=[8]")
    device = Device().op(start, 1).beside(inner, 0, 150).op(fusion("add", MIB), 400).op(done, 0.01).end()
    path = write(tmp_path, [device])
    row = rows_of(path).loc["all-gather.3.call-start"]
    assert (row.kind, row.basis, row.calls, row.measured_s) == ("all_gather", "predicted", 1, us(150))
    assert row.predicted_s == pytest.approx(8 * 2**20 / (100e9 * V6E.ici.efficiency), rel=0.06)
    assert replay(path).time == us(401.01, rel=1e-4)
    # At a quarter of the rate it takes nearly 600 us, and the work hides only 400 of them.
    slow = {"base": "v6e-2x4", "link": {"bandwidth": 100e9 * V6E.ici.efficiency / 4}}
    assert replay(path, slow).time == us(600, rel=0.04)


def test_without_its_own_plane_a_gather_is_known_only_if_it_spans_the_slice(tmp_path):
    device = Device()
    for name, after, waits in [("all-gather.1", 8, 100), ("all-gather.2", 8, 0.01), ("all-gather.3", 2, 100)]:
        start, done = offloaded(name, MIB, after * MIB)
        device.op(start, 0).op(fusion("add", MIB), 200).op(done, waits)
    rows = rows_of(write_trace(tmp_path, [device.end()])).drop("add")
    assert rows.basis.to_dict() == {
        "all-gather.1.call-start": "predicted",
        "all-gather.2.call-start": "hidden",
        "all-gather.3.call-done": "kept",
        "all-gather.3.call-start": "kept",
    }
    assert rows.measured_s.tolist() == [us(300), us(200.01), us(100), 0]


def test_copies_one_way_over_pcie_take_turns(tmp_path):
    (first, first_done), (second, second_done) = (host_copy(name, 64 * MIB, False) for name in "ab")
    out, out_done = host_copy("c", 64 * MIB, True)
    device = Device().op(first, 0).op(second, 0).op(first_done, 2000).op(out, 0).op(second_done, 2000)
    path = write_trace(tmp_path, [device.op(out_done, 500).end()])
    rows = rows_of(path).sort_index()
    assert rows.kind.tolist() == ["reload", "reload", "offload"]
    assert rows.measured_s.tolist() == [us(2000), us(2000), us(2500)]
    assert rows.predicted_s.tolist() == pytest.approx([64 * 2**20 / V6E.host.pcie] * 3)
    twice = {"base": "v6e-2x4", "chip": {"base": "v6e", "host": {"pcie": 2 * V6E.host.pcie}}}
    assert (replay(path).time, replay(path, twice).time) == (us(4500, rel=2e-3), us(2250, rel=2e-3))


@both_formats
def test_a_devices_own_clock_is_followed(write, tmp_path):
    """On the host's clock the second operation looks 900 us too long."""
    device = Device(5000)
    for name, duration, offset in [("a", 100, 0), ("b", 1000, 100), ("c", 100, 200)]:
        device.op(
            fusion(name, MIB), duration, device_offset_ps=offset * 10**6, device_duration_ps=100 * 10**6
        )
    path = write(tmp_path, [device.end()])
    assert rows_of(path).measured_s.tolist() == [us(100)] * 3 and replay(path).time == us(300)


@pytest.mark.parametrize("seed", range(6))
def test_a_replay_on_the_measured_slice_takes_the_measured_time(seed, tmp_path):
    """Whatever the times, and however far from podsim's own."""
    rng, device, started = np.random.default_rng(seed), Device(), []
    for index in range(40):
        groups = rng.choice([ALL, FAR_PAIRS, "[4,2]<=[8]"])
        rows, duration = int(rng.choice([1, MIB, 8 * MIB])), float(rng.lognormal(4, 1))
        match rng.integers(5):
            case 0:
                device.op(all_reduce(rows, groups, f"sum.{index}"), duration)
            case 1:
                text = collective(f"start.{index}", "all-reduce-start", rows, rows, groups)
                device.op(text, 0.5)
                started.append(f"%done.{index} = {array(rows)} all-reduce-done({array(rows)} %start.{index})")
            case 2 if started:
                device.op(started.pop(0), float(rng.choice([0.01, duration])))
            case _:
                device.time += float(rng.choice([0, 0.1, 30]))
                device.op(fusion(f"add.{index}", rows), duration)
    measured = device.time
    assert replay(write_trace(tmp_path, [device.end()])).time == us(measured, rel=0.03)


def test_the_median_run_of_the_longest_module_is_replayed(tmp_path):
    device = Device().op(fusion("add", MIB), 700).end("jit_init(1)")
    for duration in (900, 300, 310):
        device.op(fusion("add", MIB), duration).end("jit_step(2)")
    path = write_xplane(tmp_path, [device])
    assert (replay(path).time, replay(path, module="jit_init").time) == (us(310), us(700))
    with pytest.raises(podsim.InputError, match="jit_step"):
        replay(path, module="jit_stop")


def test_a_replay_follows_the_wiring_and_the_chip(tmp_path):
    text = collective("swap", "all-to-all", 256 * MIB, 256 * MIB, "[1,128]<=[128]")
    path = write_xplane(tmp_path, [Device().op(text, 9000).end()], "TPU v4")
    plain, twisted = (replay(path, name).time for name in ("v4-4x4x8", "v4-4x4x8-twisted"))
    assert plain == us(9000, rel=2e-3) and plain / twisted == pytest.approx(128 / 73.33, rel=0.02)
    assert replay(path, "v4-4x4x8-twisted", measured_on="v4-4x4x8-twisted").time == us(9000, rel=2e-3)

    device = Device().op(fusion("add", 4096 * MIB), 10_000).op("unnamed", 1000)
    path = write_xplane(tmp_path, [device.end()], "TPU v6 Lite")
    ratio = V6E.hbm.rate / preset("v7x").device.hbm.rate
    assert replay(path, "v7x-2x2x1").time == us(10_000 * ratio + 1000, rel=1e-3)


def test_a_replays_kernels_count_against_its_trust_only_on_another_chip(tmp_path):
    path = write_xplane(tmp_path, [Device().op(fusion("add", 64 * MIB), 200).end()], "TPU v6 Lite")
    assert not replay(path).summary()["trust"]
    assert "100% of this time rests on figures never measured on v5p" in str(
        replay(path, "v5p-2x2x2").summary()["trust"]
    )


def test_a_transfer_that_beat_its_prediction_is_no_faster_than_its_best_possible(tmp_path):
    device = Device().op(all_reduce(256 * MIB, FAR_PAIRS), 4000)  # Two pairs share a link, for over 6 ms.
    device.time += 1e-4  # The rounding of a profile's clock, which is no idle time.
    ops = replay(write_xplane(tmp_path, [device.end()])).ops.set_index("kind")
    assert list(ops.index) == ["profile", "all_reduce"]
    assert ops.best_possible_s["all_reduce"] < ops.time_s["all_reduce"] == us(4000, rel=2e-3)


def test_a_link_that_was_measured_to_beat_podsims_rate_is_no_more_than_full(tmp_path):
    result = replay(write_xplane(tmp_path, [Device().op(all_reduce(256 * MIB, FAR_PAIRS), 4000).end()]))
    result.save(tmp_path / "saved")
    for links in (result.links, podsim.load(tmp_path / "saved").links):
        assert links.bytes.max() > V6E.ici.bandwidth * V6E.ici.efficiency * result.time
        assert 0.7 < links.utilisation.max() <= 1


@pytest.mark.parametrize("cable", [[0, 1], [1, 2]])
def test_a_replay_round_a_dead_cable_is_limited_by_the_link_that_its_detours_crowd(cable, tmp_path):
    path = write_xplane(tmp_path, [Device().op(all_reduce(5120 * MIB, FAR_PAIRS), 121_700).end()])
    result = replay(path, {"base": "v6e-2x4", "faults": [{"link": cable}]})
    assert result.links.utilisation.max() > 0.9
    assert result.critical_path.limit.tolist() == ["link"]


def test_a_trace_that_a_browser_renamed_is_read(tmp_path):
    path = write_trace(tmp_path, [Device().op(fusion("add", MIB), 50).end()])
    assert rows_of(path.rename(tmp_path / "run.trace.json (1).gz")).measured_s["add"] == us(50)


def test_a_chip_is_fitted_to_a_profile(cli, tmp_path):
    device, rate = Device(), 0.6 * V6E.hbm.bandwidth
    for size in (64, 256, 1024, 4096):
        device.op(fusion(f"add.{size}", size * MIB), 1e6 * (V6E.launch + 2 * size * 2**20 / rate))
    path = write_xplane(tmp_path, [device.end()])
    found = cli("calibrate", path, "--topology", "v6e-2x4", "--out", tmp_path / "mine.yaml", "--json").json
    assert found["chip"]["hbm"]["efficiency"] == pytest.approx(0.6, rel=0.03)
    rows = rows_of(path, {"base": "v6e-2x4", "chip": str(tmp_path / "mine.yaml")})
    assert rows.error.abs().max() < 0.03
    assert "--topology" in cli("calibrate", path).err


def test_the_command_prints_and_plots(cli, tmp_path):
    write_trace(
        tmp_path,
        [Device().op(fusion("$a$", MIB), 50).op(fusion("add", MIB), 50).op(all_reduce(MIB), 80).end()],
    )
    shown = cli(
        "profile", tmp_path, "--topology", "v6e-2x4", "--axes", "a=2,b=4", "--plot", tmp_path / "a.png"
    )
    assert "Furthest from what the hardware allows" in shown.out and "all_reduce" in shown.out
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert cli("profile", tmp_path, "--topology", "v6e-2x4", "--json").json["ops"][0]["measured_s"] == us(80)


@both_formats
def test_a_cut_file_is_refused(write, cli, tmp_path):
    path = write(tmp_path, [Device().op(fusion("add", MIB), 50).end()])
    path.write_bytes(path.read_bytes()[:-20])
    outcome = cli("profile", path, "--topology", "v6e-2x4")
    assert outcome.code == 2 and "cut short" in outcome.err and path.name in outcome.err


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.xplane.pb", b"", "no operation on a TPU"),
        ("a.xplane.pb", b"HloModule step\n", "no profile of XProf's"),
        ("a.trace.json.gz", b"{}", "not gzip"),
        ("a.trace.json.gz", gzip.compress(b'{"traceEvents": [3]}'), "no trace of XProf's"),
        ("a.trace.json", b'{"traceEvents": [{"ph": "X", "pid": 1, "tid": 1}]}', "no operation on a TPU"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_refused(name, data, words, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(podsim.InputError, match=words):
        podsim.profile(tmp_path, "v6e-2x4")


@pytest.mark.parametrize(
    ("topology", "words"),
    [
        ("v5e-2x4", "of v6e, not v5e"),
        ("v6e-4x4", "does not fit 16"),
        ("v6e-1x1", "has only 1"),
        ("2x4", "no chip"),
    ],
)
def test_the_wrong_slice_is_refused(topology, words, tmp_path):
    path = write_xplane(tmp_path, [Device().op(all_reduce(MIB), 50).end()] * 2, "TPU v6 Lite")
    with pytest.raises(podsim.InputError, match=words):
        podsim.profile(path, topology)
