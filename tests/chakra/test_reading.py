import gzip
import json
import random

import pytest
from chakra import wire
from chakra.wire import COLLECTIVE, COMPUTE, RECEIVE, SEND, collective, encoded, node, replay, save
from helpers import MB, loads, pod, run, us

import podsim
from podsim import InputError

SUM = collective(1, wire.ALL_REDUCE, MB)


def send(id, target, after=(), size=MB, **more):
    return node(id, SEND, after, comm_dst=target, comm_size=size, **more)


def receive(id, source, after=(), size=MB, **more):
    return node(id, RECEIVE, after, comm_src=source, comm_size=size, **more)


@pytest.mark.parametrize(
    ("kind", "more", "step"),
    [
        (wire.ALL_REDUCE, {}, {"all_reduce": {"size": 4 * MB}}),
        (wire.REDUCE_SCATTER, {}, {"reduce_scatter": {"size": 4 * MB}}),
        (wire.ALL_GATHER, {}, {"all_gather": {"size": 16 * MB}}),
        (wire.ALL_TO_ALL, {}, {"all_to_all": {"size": 4 * MB}}),
        (wire.BROADCAST, {"comm_src": 2}, {"broadcast": {"size": 4 * MB, "from": 2}}),
        (wire.REDUCE, {}, {"reduce": {"size": 4 * MB, "to": 0}}),
        (wire.GATHER, {"comm_dst": 1}, {"all_to_all": {"matrix": [[0, 4 * MB, 0, 0]] * 4}}),
        (wire.SCATTER, {}, {"all_to_all": {"matrix": [[MB] * 4, *[[0] * 4] * 3]}}),
        (wire.BARRIER, {}, {"all_reduce": {"size": 4}}),
    ],
)
def test_a_size_is_what_each_rank_brings(tmp_path, kind, more, step):
    ours = replay(tmp_path, [[collective(0, kind, 4 * MB, **more)]] * 4, pod("2x2"))
    same = run(pod("2x2"), step)
    assert (ours.time, loads(ours)) == (same.time, loads(same))


@pytest.mark.parametrize(
    ("second", "expected"),
    [({}, 30), ({"after": [1]}, 50), ({"control": [1]}, 50), ({"control": [99]}, 30)],
    ids=["side by side", "data", "control", "dangling"],
)
def test_both_kinds_of_dependency_hold(tmp_path, second, expected):
    nodes = [node(1, COMPUTE, us=30), node(0, COMPUTE, us=20, is_cpu_op=True, **second)]
    result = replay(tmp_path, [nodes] * 4, {"chip": "v5e", "shape": "2x2"})
    assert result.time == us(expected)
    assert result.record("chakra").detail["dangling_control_dependencies"] == 4 * (
        second == {"control": [99]}
    )


def test_a_slow_rank_holds_up_the_collective(tmp_path):
    ranks = [[node(0, COMPUTE, us=time), collective(1, wire.ALL_TO_ALL, 2 * MB, [0])] for time in (5, 100)]
    assert replay(tmp_path, ranks, pod("2", wrap=False)).time == us(100 + 10 + 1)


def test_a_pipeline_of_ranks_with_graphs_of_their_own(tmp_path):
    ranks = [
        [node(0, COMPUTE, us=100), send(1, 1, [0])],
        [receive(7, 0), node(3, COMPUTE, [7], us=200), send(1, 2, [3])],
        [receive(0, 1), node(1, COMPUTE, [0], us=300)],
    ]
    result = replay(tmp_path, ranks, pod("3", wrap=False))
    assert result.chips.end_s.tolist() == [us(110), us(321), us(622)]
    assert loads(result) == {(0, 1): MB, (1, 2): MB}


def test_tags_tell_messages_apart(tmp_path):
    sender = [send(0, 1, comm_tag=5), send(1, 1, [0], 2 * MB, comm_tag=6)]
    receiver = [
        receive(0, 0, size=2 * MB, comm_tag=6),
        receive(1, 0, comm_tag=5),
        node(2, COMPUTE, [1], us=50),
    ]
    result = replay(tmp_path, [sender, receiver], pod("2", wrap=False))
    assert result.bound <= result.time == us(11 + 50)


def test_messages_that_start_and_end_together_are_one_exchange(tmp_path):
    sizes = [[0, MB, 3 * MB], [0, 0, 2 * MB], [MB, 0, 0]]
    ranks = [[node(9, COMPUTE, us=1 + 7 * rank)] for rank in range(3)]
    for source, row in enumerate(sizes):
        for target, size in enumerate(row):
            ranks[source] += [send(target, target, [9], size)] * (size > 0)
            ranks[target] += [receive(3 + source, source, [9], size)] * (size > 0)
    line = pod("3", wrap=False, latency=0)
    joined = replay(tmp_path, ranks, line)
    # A node that waits for only one of its messages keeps them apart.
    ranks[0].append(node(20, COMPUTE, [1]))
    apart = replay(tmp_path, ranks, line)
    assert [len(each.ops.query("unit == 'links'")) for each in (joined, apart)] == [1, 4]
    assert joined.chips.end_s.tolist() == pytest.approx(apart.chips.end_s.tolist())
    assert loads(joined) == loads(apart)


PAIRS = {"1": [0, 2], "2": [1, 3]}
PYTORCH = str([json.dumps([{"pg_name": name, "ranks": ranks} for name, ranks in PAIRS.items()])])


@pytest.mark.parametrize("source", ["mapping", "file", "beside", "metadata", "dimensions"])
def test_process_groups(tmp_path, source):
    ranks = [[collective(1, wire.ALL_REDUCE, MB, pg_name=str(1 + rank % 2))] for rank in range(4)]
    step = {"mapping": {"groups": {1: [0, 2], 2: [1, 3]}}, "file": {"groups": tmp_path / "file.json"}}
    (tmp_path / ("step.json" if source == "beside" else "file.json")).write_text(json.dumps(PAIRS))
    if source == "metadata":
        ranks = [[node(0, wire.METADATA, inputs=PYTORCH), *nodes] for nodes in ranks]
    elif source == "dimensions":
        ranks = [[collective(1, wire.ALL_REDUCE, MB, involved_dim=[False, True])]] * 4
    result = replay(tmp_path, ranks, pod("2x2", wrap=False), **step.get(source, {}))
    assert loads(result) == dict.fromkeys([(0, 2), (2, 0), (1, 3), (3, 1)], MB)


def test_sizes_stand_in_for_a_missing_duration(tmp_path):
    chip = {
        "mxu": {"peak": "100 TFLOP/s"},
        "hbm": {"size": "1 GB", "bandwidth": "1 TB/s"},
        "host": {"pcie": "10 GB/s"},
    }
    nodes = [
        node(0, wire.LOAD, tensor_size=MB),
        node(1, COMPUTE, [0], num_ops=10**9, tensor_size=MB),
        node(2, COMPUTE, [1], num_ops=1, tensor_size=2 * MB),
        node(3, wire.STORE, [2], us=7),
    ]
    assert replay(tmp_path, [nodes], pod("1", chip=chip)).ops.time_s[1:].tolist() == list(
        map(us, (100, 10, 2, 7))
    )


def test_listed_chips_are_the_ranks_in_order(tmp_path):
    assert loads(replay(tmp_path, [[send(0, 1)], [receive(0, 0)]], pod("8"), chips=[5, 4])) == {(5, 4): MB}


def test_a_long_chain_in_any_order_is_merged(tmp_path):
    count = 25_000
    chain = [
        node(count - index, COMPUTE, [count - index + 1], us=2, control=[count + 1]) for index in range(count)
    ]
    result = replay(tmp_path, [[node(count + 1, COMPUTE), *chain]])
    assert (result.time, len(result.ops)) == (us(2 * count), 2)


def test_merging_changes_no_time(tmp_path, monkeypatch):
    rng = random.Random(0)
    for _ in range(20):
        nodes = [node(0, COMPUTE, us=1)]
        for id in range(1, 25):
            after = {id - 1 if rng.random() < 0.9 else rng.randrange(id)}
            work = node(id, COMPUTE, after, rng.randint(1, 30), is_cpu_op=rng.random() < 0.3)
            nodes.append(collective(id, wire.ALL_TO_ALL, MB, after) if rng.random() < 0.15 else work)
        apart = replay(tmp_path, [nodes] * 2)
        with monkeypatch.context() as patch:
            patch.setattr("podsim.workloads.chakra.lower.lowering.MOST_ROWS", 0)
            assert replay(tmp_path, [nodes] * 2).time == apart.time


@pytest.mark.parametrize("name", ["step", "step.1.et", "."])
def test_a_trace_may_be_packed_and_named_in_several_ways(tmp_path, name):
    save(tmp_path, [gzip.compress(encoded([node(0, COMPUTE, us=9)]))] * 2)
    assert run(pod("2"), {"chakra": {"trace": tmp_path / name}}).time == us(9)


GATHER = collective(2, wire.ALL_GATHER, MB)


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        ([[SUM]], r"rank 1 has no file .*step\.1\.et"),
        ([[SUM]] * 3, r"step\.2\.et is rank 2's, but the step has only 2 chips"),
        ([[SUM], encoded([SUM, GATHER])[:-3]], r"step\.1\.et is cut short after node 1"),
        ([[SUM], gzip.compress(encoded([SUM]))[:-9]], r"step\.1\.et is cut short"),
        ([[SUM], b""], r"step\.1\.et is cut short before its first node"),
        ([[SUM], b'{"nodes": []}'], r"step\.1\.et is JSON"),
        (
            [[], [node(1, COMPUTE, [3]), node(2, COMPUTE, [1]), node(3, COMPUTE, after=[2])]],
            "1 -> 3 -> 2 -> 1",
        ),
        ([[], [node(1, COMPUTE, [8])]], r"step\.1\.et: node 1 \('n1'\) needs the data of node 8"),
        ([[], [node(1, COMPUTE), node(1, COMPUTE)]], "shares its id"),
        ([[SUM], [SUM, GATHER]], r"step\.1\.et: node 2 \('n2'\) is an unmatched all_gather .* rank 0 has 0"),
        ([[SUM], [collective(1, wire.ALL_REDUCE, 5)]], "has 5 bytes, but the all_reduce that it meets"),
        ([[send(0, 1)], []], r"node 0 \('n0'\) is an unmatched send"),
        ([[], [receive(0, 0)]], "is an unmatched receive"),
        ([[send(0, 2)], []], "has comm_dst = 2"),
        ([[node(0, SEND, comm_size=1)], []], "has no attribute comm_dst"),
        ([[node(0, COLLECTIVE, comm_size=1, comm_type=77)], []], "unknown comm_type 77"),
        ([[collective(0, 0, 1, pg_name="4")]] * 2, "process group '4', which nothing defines"),
        ([[collective(0, 0, 2**64 - 1)]] * 2, "comm_size = -1"),
        ([[node(0, COMPUTE, num_ops=5)]] * 2, "has sizes but no duration, so this step needs a chip"),
        (
            [[SUM, collective(2, 2, MB, [1])], [collective(1, 0, MB, [2]), GATHER]],
            "stuck: .* all_reduce 'n1'",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, ranks, message):
    with pytest.raises(InputError, match=message):
        replay(tmp_path, ranks, pod("2"))


def test_damaged_files_run_or_are_refused(tmp_path):
    rng, refused = random.Random(0), 0
    whole = encoded(
        [node(0, COMPUTE, us=3), collective(1, 0, 999, [0], pg_name="0"), send(2, 0), receive(3, 0)]
    )
    for _ in range(300):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            replay(tmp_path, [bytes(data)])
        except InputError:
            refused += 1
    assert 100 < refused < 300


def test_a_sweep_notices_a_changed_trace(tmp_path):
    def swept(microseconds):
        trace = save(tmp_path, [[node(0, COMPUTE, us=microseconds)]])
        scenario = {"topology": "1", "program": [{"chakra": {"trace": trace}}]}
        return podsim.sweep(scenario, {"seed": [0]}, out=tmp_path / "sweep").table.time_s[0]

    assert [swept(5), swept(6)] == [us(5), us(6)]


def test_files_may_end_in_gz(tmp_path):
    for rank in range(2):
        (tmp_path / f"step.{rank}.et.gz").write_bytes(gzip.compress(encoded([node(0, COMPUTE, us=9)])))
    for name in ("step", "step.1.et.gz", "."):
        assert run(pod("2"), {"chakra": {"trace": tmp_path / name}}).time == us(9)


def test_control_dependencies_on_a_cycle_are_dropped_and_counted(tmp_path):
    nodes = [
        node(1, COMPUTE, us=10, is_cpu_op=True, control=[2]),
        node(2, COMPUTE, [1], us=100),
        collective(3, wire.ALL_REDUCE, 2 * MB, [2], control=[3]),
        node(0, COMPUTE, us=7, control=[3]),  # This one is on no cycle, and holds.
    ]
    result = replay(tmp_path, [nodes] * 2, pod("2", wrap=False, latency=0))
    assert result.time == us(10 + 100 + 20 + 7)
    assert result.record("chakra").detail["cyclic_control_dependencies"] == 2 * 2


def test_one_ranks_file_stands_for_all(tmp_path):
    nodes = [
        node(0, COMPUTE, us=5),
        collective(1, wire.ALL_REDUCE, MB, [0], pg_name="row"),
        collective(2, wire.ALL_GATHER, MB, [1], pg_name="column"),
        collective(3, wire.ALL_TO_ALL, 8 * MB, [2]),
    ]
    (tmp_path / "step.5.et").write_bytes(encoded(nodes))
    step = {"trace": tmp_path, "groups": {"row": [4, 5, 6, 7], "column": [1, 5]}}
    with pytest.raises(InputError, match="`all_as_rank: 5`"):
        run(pod("2x4"), {"chakra": step})
    ours = run(pod("2x4"), {"chakra": step | {"all_as_rank": 5}})
    same = run(
        pod("2x4"),
        {"compute": {"time": "5 us"}},
        {"all_reduce": {"size": MB, "over": "y"}},
        {"all_gather": {"size": 2 * MB, "over": "x"}},
        {"all_to_all": {"size": 8 * MB}},
    )
    assert (ours.time, loads(ours)) == (same.time, loads(same))


@pytest.mark.parametrize(
    ("only", "step", "message"),
    [
        (SUM, {"all_as_rank": 1}, r"there is no .*step\.1\.et; give one of the ranks \[0\]"),
        (send(0, 1), {}, "ranks differ"),
        (collective(0, wire.ALL_REDUCE, MB, pg_name="1"), {"groups": {1: [0, 1, 2]}}, "do not cover 4 ranks"),
        (collective(0, wire.ALL_REDUCE, MB, pg_name="0"), {"groups": {0: [0, 1]}}, "default process group"),
    ],
    ids=["no file", "a send", "an odd group", "a smaller world"],
)
def test_when_one_file_cannot_stand_for_all(tmp_path, only, step, message):
    with pytest.raises(InputError, match=message):
        replay(tmp_path, [[only]], pod("4"), **{"all_as_rank": 0} | step)
