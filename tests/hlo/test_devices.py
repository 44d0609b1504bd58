"""Which chips talk: XLA's modes of forming groups, messages, two devices a chip, and slices."""

import pytest
from helpers import loads
from hlo.texts import CONTRACT, RING, SQUARE, SQUARE_BYTES, link_bytes, module, rows, run, totals

import podsim
from podsim import InputError

S = SQUARE_BYTES
X = f"%x = {SQUARE} parameter(0)\n"
BOTH = "replica_count=2, num_partitions=2"  # Device = 2 * replica + partition.
GLOBAL = "channel_id=1, use_global_device_ids=true"


def as_steps(kind, groups, size=S):
    return podsim.run(
        {
            "topology": RING,
            "program": [{"parallel": [{kind: {"size": size, "chips": each}} for each in groups]}],
        }
    )


@pytest.mark.parametrize(
    ("opcode", "attributes", "groups"),
    [
        ("all-reduce", "replica_groups={{0,1}}", [[0, 2], [1, 3]]),
        ("all-reduce", "replica_groups={}", [[0, 2], [1, 3]]),
        ("all-reduce", "channel_id=1, replica_groups={{0},{1}}", [[0, 1], [2, 3]]),
        ("all-reduce", "channel_id=1, replica_groups=[2,1]<=[2]", [[0, 1], [2, 3]]),
        ("all-reduce", "channel_id=1, replica_groups={}", [[0, 1, 2, 3]]),
        ("all-reduce", f"{GLOBAL}, replica_groups={{{{0,3}},{{1,2}}}}", [[0, 3], [1, 2]]),
        ("all-reduce", f"{GLOBAL}, replica_groups={{{{0}},{{1,2,3}}}}", [[1, 2, 3]]),
        ("reduce-scatter", "channel_id=1, replica_groups={{0,1}}", [[0, 1, 2, 3]]),
        ("all-to-all", "replica_groups={{0,1}}", [[0, 2], [1, 3]]),
        ("all-to-all", "channel_id=1, replica_groups={{0,1}}", [[0, 1], [2, 3]]),
        ("all-to-all", "channel_id=1, replica_groups={}", [[0, 1], [2, 3]]),
    ],
)
def test_modes_of_forming_groups(opcode, attributes, groups):
    shape = "bf16[512,2048]" if opcode == "reduce-scatter" else SQUARE
    result = run(module(f"{X}%c = {shape} {opcode}(%x), {attributes}", header=BOTH))
    assert loads(result) == loads(as_steps(opcode.replace("-", "_"), groups))


def test_a_gather_grows_with_the_whole_group():
    text = module(
        f"{X}%c = bf16[8192,2048] all-gather(%x), channel_id=1, replica_groups={{{{0,1}}}}", header=BOTH
    )
    assert link_bytes(run(text)) == 3 * 4 * S


@pytest.mark.parametrize("groups", ["{}", "{{0}}"])
def test_one_replica_has_nobody_to_talk_to(groups):
    assert link_bytes(run(module(f"{X}%c = {SQUARE} all-reduce(%x), replica_groups={groups}"))) == 0


SHARDED = f"%x = {SQUARE} parameter(0), sharding={{devices=[2,1,4]<=[8] last_tile_dim_replicate}}\n"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        # On four chips of two devices, each chip must get what the other three hold.
        (f"{X}%c = bf16[16384,2048] all-gather(%x), replica_groups={{}}, dimensions={{0}}", 3 * 8 * S),
        (f"{X}%c = bf16[256,2048] reduce-scatter(%x), replica_groups={{}}, dimensions={{0}}", 3 * S),
        (f"{SHARDED}%c = {SQUARE} all-reduce(%x), channel_id=1, replica_groups={{}}", 6 * S),
    ],
    ids=["gather", "scatter", "sharding"],
)
def test_a_dump_that_states_no_count_has_the_devices_that_it_shows(lines, expected):
    text = module(lines, header="")
    assert link_bytes(run(text, RING | {"chip": "v3"})) == expected
    with pytest.raises(InputError, match="compiled for 8 devices, but the step has 64 chips"):
        run(text, "v5p-4x4x4")


@pytest.mark.parametrize(
    ("lines", "header", "message"),
    [
        (f"{X}%c = {SQUARE} all-reduce(%x), {GLOBAL}, replica_groups={{}}", "", "`replica_groups` are empty"),
        (f"{X}%c = bf16[4096,2048] all-gather(%x)", "replica_count=4", "groups of 2, but its groups hold 4"),
        (f"{X}%c = ({SQUARE}, {SQUARE}) all-to-all(%x, %x)", "replica_count=4", "groups of 2, but"),
        (f"{SHARDED}%c = {SQUARE} all-reduce(%x)", "num_partitions=4", "sharded over 8 devices, but"),
    ],
)
def test_groups_must_agree_with_shapes_and_shardings(lines, header, message):
    with pytest.raises(InputError, match=message):
        run(module(lines, header=header))


def test_pairs_count_partitions_or_replicas():
    def permute(channel):
        line = f"%c = {SQUARE} collective-permute(%x), {channel}source_target_pairs={{{{0,1}}}}"
        return loads(run(module(X + line, header=BOTH), RING | {"wrap": False}))

    assert permute("channel_id=1, ") == {(0, 1): S, (2, 3): S}
    assert permute("") == {(0, 1): S, (1, 2): 2 * S, (2, 3): S}


def test_a_broadcast_starts_at_the_first_of_each_group():
    def broadcast(groups):
        line = f"%c = {SQUARE} collective-broadcast(%x), channel_id=1, replica_groups={groups}"
        return loads(run(module(X + line), RING | {"wrap": False}))

    assert broadcast("{{1,0},{2,3}}") == {(1, 0): S, (2, 3): S}
    assert broadcast("{{3,2,1}}") == {(3, 2): S, (2, 1): S}


@pytest.mark.parametrize("root", [")", ", %root), has_dynamic_root=true"])
def test_a_reduce_ends_at_the_first_of_each_group(root):
    lines = f"""{X}%root = s32[1] constant({{0}})
      %c = {SQUARE} collective-reduce(%x{root}, {GLOBAL}, replica_groups={{{{1,0}},{{2,3}}}}"""
    assert loads(run(module(lines), RING | {"wrap": False})) == {(0, 1): S, (3, 2): S}


@pytest.mark.parametrize(
    ("operands", "shape", "pairs", "slices", "expected"),
    [
        ("%x, %x, %at, %at", SQUARE, "{0,1},{1,0}", "{10,2048}", {(0, 1): 40960, (1, 0): 40960}),
        ("%x, %x, %two, %two", SQUARE, "{0,1},{0,3}", "{1,8},{2,8}", {(0, 1): 16, (0, 3): 32}),
        ("%xy, %xy, %two, %two", f"({SQUARE}, f32[8,8])", "{0,1}", "{1,8},{2,8}", {(0, 1): 16 + 64}),
    ],
    ids=["one slice", "a slice for each target", "a slice of each array"],
)
def test_a_permute_in_place_sends_only_its_slices(operands, shape, pairs, slices, expected):
    text = module(f"""{X}
      %y = f32[8,8] parameter(1)
      %xy = ({SQUARE}, f32[8,8]) tuple(%x, %y)
      %z = s32[] constant(0)
      %at = (s32[], s32[]) tuple(%z, %z)
      %two = ((s32[], s32[]), (s32[], s32[])) tuple(%at, %at)
      %c = {shape} collective-permute({operands}), source_target_pairs={{{pairs}}},
        slice_sizes={{{slices}}}""")
    assert loads(run(text)) == expected


def message(attributes, order="recv send recv-done send-done"):
    lines = {
        "recv": f"%recv = ({SQUARE}, u32[], token[]) recv(%token), {attributes}",
        "send": f"%send = ({SQUARE}, u32[], token[]) send(%x, %token), {attributes}",
        "recv-done": f"%got = ({SQUARE}, token[]) recv-done(%recv), channel_id=1\n"
        f"%data = {SQUARE} get-tuple-element(%got), index=0\n%y = {SQUARE} dot(%data, %data), {CONTRACT}",
        "send-done": "%sent = token[] send-done(%send), channel_id=1",
    }
    return module(f"{X}%token = token[] after-all()\n" + "\n".join(lines[each] for each in order.split()))


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("order", ["recv send recv-done send-done", "recv recv-done send send-done"])
def test_a_receive_waits_for_its_send(quote, order):
    pairs = f"frontend_attributes={{_xla_send_recv_source_target_pairs={quote}{{{{0,1}},{{1,2}}}}{quote}}}"
    result = run(message(f"channel_id=1, {pairs}", order))
    assert loads(result) == {(0, 1): S, (1, 2): S}
    assert result.time == pytest.approx(rows(result).time_s["send"] + run(message_free()).time)


def message_free():
    return module(f"{X}%y = {SQUARE} dot(%x, %x), {CONTRACT}")


def test_a_send_to_nobody_needs_a_cost():
    with pytest.raises(InputError, match=r"send \(send\) has an unknown cost"):
        run(message("channel_id=1"))


def megascale(kind):
    names = f'_xla_host_transfer_rendezvous="psum.7_0",_xla_megascale_transfer_type="{kind}"'
    return message(f"channel_id=1, is_host_transfer=true, frontend_attributes={{{names}}}")


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("ALL_REDUCE", {"all_reduce": {"size": S}}),
        ("ALL_GATHER", {"all_gather": {"size": 3 * S}}),
        ("ONE_TO_ONE", {"permute": {"size": S}}),
    ],
)
def test_a_slices_dump_talks_to_the_other_slices(kind, step):
    slices = RING | {"slices": 3}
    same = {key: settings | {"over": "slice"} for key, settings in step.items()}
    assert loads(run(megascale(kind), slices)) == loads(podsim.run({"topology": slices, "program": [same]}))
    with pytest.raises(InputError, match="give the topology `slices`"):
        run(megascale(kind))


def test_each_slice_runs_a_copy():
    text = module(f"{X}%c = {SQUARE} all-reduce(%x), {GLOBAL}, replica_groups=[1,4]<=[4]")
    one, three = run(text), run(text, RING | {"slices": 3})
    assert (three.time, link_bytes(three)) == (one.time, 3 * 6 * S)
    assert "each of the 3 slices runs a copy" in three.record("hlo").note


@pytest.mark.parametrize("chip", ["v3", "v7x"])
@pytest.mark.parametrize("axes", [None, {"data": 4, "tensor": 2}, {"data": 4}])
@pytest.mark.parametrize(
    ("groups", "expected"),
    [("[4,2]<=[8]", 0), ("[1,8]<=[8]", 6 * S), ("[2,4]<=[4,2]T(1,0)", 12 * S)],
    ids=["within chips", "all", "two rings on the same chips"],
)
def test_two_devices_share_a_chips_links(chip, axes, groups, expected):
    text = module(
        f"{X}%c = {SQUARE} all-reduce(%x), {GLOBAL}, replica_groups={groups}", header="num_partitions=8"
    )
    result = run(text, RING | {"chip": chip}, axes)
    assert link_bytes(result) == expected
    assert result.time > 0


def test_a_device_has_half_a_chip():
    def multiply(devices):
        lines = f"%x = bf16[16384,16384] parameter(0)\n%y = bf16[16384,16384] dot(%x, %x), {CONTRACT}"
        return run(module(lines, header=f"num_partitions={devices}"), RING | {"chip": "v7x"})

    whole, half = multiply(4), multiply(8)
    assert half.time == pytest.approx(2 * whole.time, rel=0.01)
    assert totals(half)["flops"] == totals(whole)["flops"]
    assert half.record("hlo").detail["hbm_available_bytes"] <= 96 * 2**30


def test_a_mesh_axis_may_be_called_x():
    text = module(
        f"{X}%c = {SQUARE} all-reduce(%x), {GLOBAL}, replica_groups=[4,4]<=[16]", header="num_partitions=16"
    )
    result = run(text, "v5e-4x4", {"y": ["x"], "x": ["y"]})
    assert rows(result).over["c"] == "x"
    assert set(result.links.query("bytes > 0").axis) == {"y"}


def test_a_logical_x_is_never_taken_for_the_physical_one():
    step = {"all_reduce": {"size": S, "over": ["x", "z"]}}
    with pytest.raises(InputError, match="'x' is a logical axis here"):
        podsim.run({"topology": "2x2x2", "axes": {"x": 4, "model": 2}, "program": [step]})
