"""MSCCL files: every kind of step, their times, and each way to be wrong."""

import xml.etree.ElementTree as ET

import pytest
from helpers import MB, loads, pod, run, us

import podsim
from podsim.players import play_collective


def step(kind, src="i0", dst="i0", cnt=1, after=(-1, -1), signals=0):
    return {
        "type": kind,
        "srcbuf": src[0],
        "srcoff": src[1:],
        "dstbuf": dst[0],
        "dstoff": dst[1:],
        "cnt": cnt,
        "depid": after[0],
        "deps": after[1],
        "hasdep": signals,
    }


def algo(coll, chunks, blocks_of, gpus=4, inplace=1, scratch=0):
    """`blocks_of(gpu)` lists (send, recv, channel, steps)."""

    def child(parent, tag, **attributes):
        return ET.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})

    root = child(ET.Element("all"), "algo", coll=coll, nchunksperloop=chunks, ngpus=gpus, inplace=inplace)
    for gpu in range(gpus):
        node = child(root, "gpu", id=gpu, s_chunks=scratch)
        for index, (send, recv, channel, steps) in enumerate(blocks_of(gpu)):
            block = child(node, "tb", id=index, send=send, recv=recv, chan=channel)
            for number, each in enumerate(steps):
                child(block, "step", s=number, **each)
    ET.indent(root)
    return root


def ring_all_reduce(channels=1):
    """With fused steps. Each channel has its own four chunks, and the second runs backwards."""

    def blocks(gpu):
        for channel, way in zip(range(channels), (1, -1), strict=False):
            chunks = [f"i{4 * channel + (gpu - way * back) % 4}" for back in range(7)]
            kinds = ["s", "rrs", "rrs", "rrcs", "rcs", "rcs", "r"]
            yield (gpu + way) % 4, (gpu - way) % 4, channel, list(map(step, kinds, chunks, chunks))

    return algo("allreduce", 4 * channels, blocks)


def all_pairs_reduce_scatter(inplace):
    """Each peer's shard of two chunks comes into scratch, where one more block adds them up."""

    def blocks(gpu):
        peers = [peer for peer in range(4) if peer != gpu]
        for slot, peer in enumerate(peers):
            yield (
                peer,
                peer,
                0,
                [step("s", f"i{2 * peer}", cnt=2), step("r", dst=f"s{2 * slot}", cnt=2, signals=1)],
            )
        own = [] if inplace else [step("cpy", f"i{2 * gpu}", "o0", 2)]
        waits = [step("nop", "i-1", "o-1", 0, after=(slot, 1)) for slot in range(2)]
        sums = [
            step("re", f"s{2 * slot}", "o0", 2, after=(2, 1) if slot == 2 else (-1, -1)) for slot in range(3)
        ]
        yield -1, -1, 0, own + waits + sums

    return algo("reduce_scatter", 8, blocks, inplace=inplace, scratch=6)


def doubling_all_gather(inplace):
    def blocks(gpu):
        own = [] if inplace else [step("cpy", "i0", f"o{gpu}")]
        yield gpu ^ 1, gpu ^ 1, 0, [*own, step("s", "i0"), step("r", dst=f"o{gpu ^ 1}", signals=1)]
        sending = step("s", f"o{gpu & 2}", cnt=2, after=(0, len(own) + 1))
        yield gpu ^ 2, gpu ^ 2, 0, [sending, step("r", dst=f"o{(gpu & 2) ^ 2}", cnt=2)]

    return algo("allgather", 4, blocks, inplace=inplace)


def all_to_all():
    def blocks(gpu):
        for peer in range(4):
            swap = [step("s", f"i{peer}"), step("r", dst=f"o{peer}")]
            yield (-1, -1, 0, [step("cpy", f"i{gpu}", f"o{gpu}")]) if peer == gpu else (peer, peer, 0, swap)

    return algo("alltoall", 4, blocks, inplace=0)


def all_to_all_with_copies():
    """As early synthesisers write it, with no `coll`."""
    root = all_to_all()
    del root.attrib["coll"]
    for gpu, node in enumerate(root):
        node.remove(node[gpu])
        ET.SubElement(node, "copy", i_off=str(gpu), o_off=str(gpu))
    return root


def chain(coll):
    """From GPU 0 to GPU 3."""
    kinds = ["s", "rcs", "rcs", "r"] if coll == "broadcast" else ["s", "rrs", "rrs", "rrc"]
    return algo(coll, 1, lambda gpu: [(gpu + 1 if gpu < 3 else -1, gpu - 1, 0, [step(kinds[gpu])])])


@pytest.fixture
def saved(tmp_path):
    def save(root):
        (path := tmp_path / "mine.xml").write_bytes(root if isinstance(root, bytes) else ET.tostring(root))
        return {"msccl": str(path)}

    return save


@pytest.mark.parametrize(
    ("root", "kind", "topology", "more", "microseconds"),
    [
        (ring_all_reduce(), "all_reduce", "4", {}, 6 * 21),
        (ring_all_reduce(), "all_reduce", "4x4", {"over": "y"}, 6 * 21),
        (ring_all_reduce(channels=2), "all_reduce", "4", {}, 6 * 11),
        (all_pairs_reduce_scatter(inplace=0), "reduce_scatter", "switch-4", {}, 60 + 2),
        (all_pairs_reduce_scatter(inplace=1), "reduce_scatter", "switch-4", {}, 60 + 2),
        (doubling_all_gather(inplace=0), "all_gather", "2x2", {}, 21 + 41),
        (doubling_all_gather(inplace=1), "all_gather", "2x2", {}, 21 + 41),
        (all_to_all(), "all_to_all", "switch-4", {}, 60 + 2),
        (all_to_all_with_copies(), "all_to_all", "switch-4", {}, 60 + 2),
        (chain("broadcast"), "broadcast", "4", {}, 3 * 81),
        (chain("reduce"), "reduce", "4", {"to": 3}, 3 * 81),
    ],
)
def test_times(root, kind, topology, more, microseconds, saved):
    result = run(topology, {kind: {"size": 8 * MB, "algorithm": saved(root), **more}})
    assert result.time == us(microseconds)
    assert result.ops.algorithm[0] == "mine.xml"


@pytest.mark.parametrize("topology", ["4", "v5p-2x2x1"])
def test_a_ring_from_a_file_is_the_built_in_ring(topology, saved):
    chips = [0, 1, 2, 3] if topology == "4" else [0, 1, 3, 2]
    read, built = (
        run(topology, {"all_reduce": {"size": 400 * MB, "chips": chips, "algorithm": algorithm}})
        for algorithm in (saved(ring_all_reduce()), "ring")
    )
    assert read.time == pytest.approx(built.time, rel=1e-6)
    assert loads(read) == loads(built)


def two_rings():
    """Each GPU sends its shard ahead whole. It sends it behind chunk by chunk, each after it has had one."""

    def blocks(gpu):
        ahead, behind = (gpu + 1) % 3, (gpu - 1) % 3
        yield ahead, behind, 0, [step("s", f"o{4 * gpu}", cnt=4), step("r", dst=f"o{4 * behind}", cnt=4)]
        pairs = [(step("s", f"o{4 * gpu + at}"), step("r", dst=f"o{4 * ahead + at}")) for at in range(4)]
        yield behind, ahead, 0, [each for pair in pairs for each in pair]

    return algo("allgather", 12, blocks, gpus=3)


@pytest.mark.parametrize(
    ("topology", "more", "microseconds"),
    [
        (pod("3", latency=0), {}, 40),
        (pod("3"), {}, 4 * 11),
        (pod("3x4"), {"over": "x"}, 4 * 11),
    ],
)
def test_thread_blocks_that_share_nothing_do_not_wait_for_each_other(topology, more, microseconds, saved):
    gather = {"all_gather": {"size": 12 * MB, "algorithm": saved(two_rings()), **more}}
    result = run(topology, gather)
    assert result.time == us(microseconds) and result.bound <= result.time
    twice = run(topology, {"repeat": {"times": 2, "program": [gather]}})
    assert loads(twice) == {link: 2 * size for link, size in loads(result).items()}


def test_a_block_waits_for_what_it_depends_on_in_another(saved):
    """A broadcast of three chunks. GPU 1 forwards the first as soon as it has it, and the rest later."""
    blocks = [
        [(1, -1, 0, [step("s", f"i{at}") for at in range(3)])],
        [
            (-1, 0, 0, [step("r", dst=f"i{at}", signals=1) for at in range(3)]),
            (2, -1, 0, [step("s", "i0", after=(0, 0)), step("s", "i1", cnt=2, after=(0, 2))]),
        ],
        [(-1, 1, 0, [step("r", dst="i0"), step("r", dst="i1", cnt=2)])],
    ]
    broadcast = {"size": 3 * MB, "algorithm": saved(algo("broadcast", 3, blocks.__getitem__, gpus=3))}
    assert run(pod("3"), {"broadcast": broadcast}).time == us(31 + 21)
    assert run(pod("3"), {"broadcast": broadcast}, link_model="packet").time == us(31 + 21, rel=0.02)

    for at in (1, 2):  # Now it forwards each chunk by itself, as a pipeline.
        blocks[1][1][3][at:] = [step("s", f"i{at}", after=(0, at))]
        blocks[2][0][3][at:] = [step("r", dst=f"i{at}")]
    saved(algo("broadcast", 3, blocks.__getitem__, gpus=3))
    assert run(pod("3"), {"broadcast": broadcast}).time == us(31 + 11)


def test_a_residual_is_added_without_a_message(saved):
    root = ring_all_reduce()
    for block in root.iter("tb"):
        ET.SubElement(block, "step", {key: str(value) for key, value in step("ra", cnt=4).items()}, s="7")
    assert run(pod("4"), {"all_reduce": {"size": 8 * MB, "algorithm": saved(root)}}).time == us(6 * 21)


def edited(root, where, **changes):
    """With no changes, the element is removed."""
    if not changes:
        root.find(f"{where}/..").remove(root.find(where))
    for name, value in changes.items():
        root.find(where).set(name, str(value))
    return root


def at(gpu, block, number):
    return f"gpu[@id='{gpu}']/tb[@id='{block}']/step[@s='{number}']"


def receiving_first():
    return algo("allreduce", 1, lambda gpu: [(1 - gpu, 1 - gpu, 0, [step("rrc"), step("s")])], gpus=2)


def adding_twice():
    return algo("allreduce", 1, lambda gpu: [(gpu ^ 1, gpu ^ 1, 0, [step("s"), step("rrc")] * 2)])


@pytest.mark.parametrize(
    ("root", "words"),
    [
        (
            edited(ring_all_reduce(), at(1, 0, 2), srcoff=0),
            r"gpu 1, tb 0, step 2 \(rrs, line 17\) adds chunk 3.*another",
        ),
        (
            edited(ring_all_reduce(), at(1, 0, 3), type="rcs"),
            "leaves chunk 2 from gpus 0, 2-3 in .* from gpus 0-3",
        ),
        (
            edited(ring_all_reduce(), at(2, 0, 6), type="rrc"),
            "gpu 2, tb 0, step 6.* from gpu 2 a second time",
        ),
        (adding_twice(), "gpu 0, tb 0, step 3.* adds chunk 0 from gpus 0-1 a second time"),
        (edited(ring_all_reduce(), at(2, 0, 6)), "gpu 1, tb 0, step 5.* no step of gpu 2 receives it"),
        (
            edited(ring_all_reduce(), at(2, 0, 5), type="r"),
            "gpu 3, tb 0, step 6.* waits for a send.*would hang",
        ),
        (edited(ring_all_reduce(), at(0, 0, 0), cnt=2), "has cnt 2, but gpu 1, tb 0, step 1"),
        (edited(ring_all_reduce(), at(0, 0, 0), srcoff=4), "uses chunk 4 of the input buffer, which has 4"),
        (edited(ring_all_reduce(), at(0, 0, 0), type="put"), "line 4: unknown step type 'put'"),
        (edited(ring_all_reduce(), at(0, 0, 1), s=5), "step 5 stands where step 1 should"),
        (edited(ring_all_reduce(), at(0, 0, 1), cnt="many"), "`cnt` is 'many'"),
        (edited(ring_all_reduce(), at(0, 0, 1), cnt=10**9), "which is the limit"),
        (edited(ring_all_reduce(), "gpu/tb", send=0), "`send` is 0; that should be another"),
        (edited(ring_all_reduce(2), "gpu/tb[@id='1']", send=1, chan=0), "has the peer and channel of tb 0"),
        (edited(ring_all_reduce(), "gpu[@id='2']"), "one <gpu> for each id from 0 to 3"),
        (edited(ring_all_reduce(), ".", inplace=0), "no step of gpu 0 writes output chunk 0"),
        (edited(ring_all_reduce(), ".", nchunksperloop=10**9), "past the limit"),
        (edited(ring_all_reduce(), ".", coll="allgather"), "a schedule for all_gather, not for all_reduce"),
        (algo("allreduce", 1, lambda gpu: [], gpus=3), "for 3 GPUs, and each group has 4 chips"),
        (b"<algo nchunksperloop='1'><gpu id='0'>", "it is not XML"),
        (b"<system version='1'/>", "<system> stands where MSCCL has <algo>"),
        (b'<!DOCTYPE algo [<!ENTITY a "aa">]><algo name="&a;"/>', "DOCTYPE"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_wrong_all_reduce_is_refused_with_the_step_at_fault(root, words, saved):
    with pytest.raises(podsim.InputError, match=rf"all_reduce\.algorithm: mine\.xml: .*{words}"):
        run(pod(4), {"all_reduce": {"size": MB, "algorithm": saved(root)}})


@pytest.mark.parametrize(
    ("where", "changes", "words"),
    [
        (at(1, 3, 4), {"depid": -1}, "both use scratch chunk 4.* add a dependency"),
        (at(1, 0, 1), {"hasdep": 0}, 'gpu 1, tb 0, step 1.* lacks hasdep="1", so the schedule would hang'),
        (at(1, 3, 0), {"depid": 7}, "step 1 of tb 7, which does not exist"),
        (at(1, 3, 2), {"srcoff": 2}, "step 3.* a second time"),
        (
            at(1, 0, 0),
            {"srcbuf": "s"},
            "gpu 1, tb 0, step 0.* reads scratch chunk 0 before anything is written",
        ),
        (at(1, 0, 0), {"depid": 0, "deps": 1}, "step 0 .* waits for gpu 1, tb 0, step 1.* would hang"),
    ],
)
def test_wrong_dependencies_and_scratch(where, changes, words, saved):
    root = all_pairs_reduce_scatter(inplace=1)
    with pytest.raises(podsim.InputError, match=words):
        run(pod(4), {"reduce_scatter": {"size": MB, "algorithm": saved(edited(root, where, **changes))}})


def test_two_gpus_that_wait_for_each_other(saved):
    words = "gpu 0, tb 0, step 0.* waits for gpu 1, tb 0, step 1.* which waits for the first.* would hang"
    with pytest.raises(podsim.InputError, match=words):
        run(pod(2), {"all_reduce": {"size": MB, "algorithm": saved(receiving_first())}})


def test_an_order_that_only_another_gpu_gives_is_no_race(saved):
    """GPU 0 overwrites what it sent from another block, but only with an answer to that very message."""
    blocks = [[(1, -1, 0, [step("s")]), (-1, 1, 0, [step("r")])], [(0, 0, 0, [step("rrcs")])]]
    algorithm = saved(algo("allreduce", 1, blocks.__getitem__, gpus=2))
    assert run(pod(2), {"all_reduce": {"size": MB, "algorithm": algorithm}}).time == us(22)


def test_a_file_for_another_root_or_a_matrix_is_refused(saved):
    with pytest.raises(podsim.InputError, match=r"no step of gpu 0 writes.* chunk 0 from gpu 1"):
        run(pod(4), {"broadcast": {"size": MB, "from": 1, "algorithm": saved(chain("broadcast"))}})
    with pytest.raises(podsim.InputError, match="give `size`, not `matrix`"):
        run(pod(4), {"all_to_all": {"matrix": [[MB] * 4] * 4, "algorithm": saved(all_to_all())}})
    with pytest.raises(podsim.InputError, match=r"a file as \{msccl: file.xml\}"):
        run(pod(4), {"all_reduce": {"size": MB, "algorithm": "mine.xml"}})


def test_a_file_lies_beside_its_scenario_and_a_sweep_sees_it_change(saved, tmp_path):
    saved(ring_all_reduce())
    scenario = tmp_path / "scenario.yaml"
    scenario.write_text("{topology: 4, program: [{all_reduce: {size: 8 MB, algorithm: {msccl: mine.xml}}}]}")

    def times():
        return podsim.sweep(scenario, {"size": ["8 MB"]}, out=tmp_path / "out", jobs=1).table.time_s.tolist()

    assert times() == [us(6 * 21)]
    saved(ring_all_reduce(channels=2))
    assert times() == [us(6 * 11)]
    result = podsim.run(scenario)
    result.save(tmp_path / "run.zip")
    (tmp_path / "mine.xml").unlink()
    assert loads(podsim.load(tmp_path / "run.zip")) == loads(result)


def test_the_player_ends_with_the_sums(saved):
    values = [[gpu + 1] * 4 for gpu in range(4)]
    player = play_collective("4", algorithm=saved(ring_all_reduce()), values=values)
    assert player.frames[-1]["values"] == ["10"] * 16
