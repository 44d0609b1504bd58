"""On a ring of 4, a gather or a scatter of S bytes puts 3 S on the links, and an all-reduce 6 S."""

import numpy as np
import pytest
from hlo.texts import CONTRACT, SQUARE, SQUARE_BYTES, link_bytes, module, rows, run

from podsim import InputError
from podsim.workloads.hlo.parse.groups import groups

S = SQUARE_BYTES
SHARD = "bf16[512,2048]"
ALL = "channel_id=1, replica_groups={{0,1,2,3}}"
SHIFT = "source_target_pairs={{0,1},{1,2},{2,3},{3,0}}"
INPUTS = f"%x = {SQUARE} parameter(0)\n%s = {SHARD} parameter(1)\n"
SCATTERING = f"""
%scattering {{
  %p = {SQUARE} parameter(0)
  ROOT %r = {SHARD} reduce-scatter(%p), {ALL}, dimensions={{0}}, to_apply=%sum
}}"""


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (f"%c = {SQUARE} all-gather(%s), {ALL}, dimensions={{0}}", 3 * S),
        (f"%c = ({SQUARE}, {SQUARE}) all-gather(%s, %s), {ALL}, dimensions={{0}}", 6 * S),
        (f"%c = ({SHARD}, {SQUARE}) all-gather-start(%s), {ALL}\n%d = {SQUARE} all-gather-done(%c)", 3 * S),
        (f"%c = {SQUARE} all-reduce(%x), channel_id=1, replica_groups={{}}, to_apply=%sum", 6 * S),
        (f"%c = {SQUARE} all-reduce(%x), channel_id=1, replica_groups={{{{0}}}}, to_apply=%sum", 6 * S),
        (f"%c = ({SQUARE}, {SHARD}) all-reduce({SQUARE} %x, {SHARD}{{1,0}} %s), {ALL}", 7.5 * S),
        (f"%c = {SQUARE} all-reduce-start(%x), {ALL}\n%d = {SQUARE} all-reduce-done(%c)", 6 * S),
        (f"%c = {SHARD} reduce-scatter(%x), {ALL}, dimensions={{0}}", 3 * S),
        (
            f"%c = (({SQUARE}), {SHARD}) async-start(%x), calls=%scattering\n%d = {SHARD} async-done(%c)",
            3 * S,
        ),
        (
            f"%c = (({SQUARE}), {SHARD}) reduce-scatter-start(%x), {ALL}\n"
            f"%d = {SHARD} reduce-scatter-done(%c)",
            3 * S,
        ),
        (
            f"%c = (({SQUARE}), {SHARD}) reduce-scatter-start(%x), {ALL}\n"
            f"%u = (({SQUARE}), {SHARD}) reduce-scatter-update(%c)\n%d = {SHARD} reduce-scatter-done(%u)",
            3 * S,
        ),
        # Each chip sends a quarter over 1, 2 and 1 hops.
        (f"%c = {SQUARE} all-to-all(%x), {ALL}, dimensions={{0}}", 4 * S),
        (f"%c = ({SHARD}, {SHARD}, {SHARD}, {SHARD}) all-to-all(%s, %s, %s, %s), {ALL}", 4 * S),
        (f"%c = {SQUARE} collective-permute(%x), {SHIFT}", 4 * S),
        (f"%c = {SQUARE} collective-permute(%x), source_target_pairs={{{{0,2}},{{1,1}}}}", 2 * S),
        (
            f"%c = ({SQUARE}, {SQUARE}, u32[], u32[]) collective-permute-start(%x), {SHIFT}\n"
            f"%d = {SQUARE} collective-permute-done(%c)",
            4 * S,
        ),
    ],
)
def test_link_bytes_of_each_form(lines, expected):
    assert link_bytes(run(module(INPUTS + lines, SCATTERING))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{0,4},{1,5},{2,6},{3,7}}", [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ("[4,2]<=[2,4]T(1,0)", [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ("mesh['a'=2,'b'=4] {'a'}", [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ("[2,4]<=[8]", [[0, 1, 2, 3], [4, 5, 6, 7]]),
        ("mesh['a'=2,'b'=2,'c'=2] {'c','a'}", [[0, 4, 1, 5], [2, 6, 3, 7]]),
        ("mesh['a'=8] {'a':(2)2}", [[0, 2], [1, 3], [4, 6], [5, 7]]),
        ("mesh['a'=4,'b'=2], device_ids=([2,4]T(1,0)) {'b'}", [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ("mesh[a=2,b=4], device_ids=(7,6,5,4,3,2,1,0) {b}", [[7, 6, 5, 4], [3, 2, 1, 0]]),
    ],
)
def test_spellings_of_groups(text, expected):
    assert groups(text, 8)[0].tolist() == expected


@pytest.mark.parametrize(
    "text", ["{{0,1},{2,4}}", "{{0,1},{1,2}}", "{{0,1}}", "[2,4]<=[8]", "mesh['a'=8] {'a'}"]
)
def test_groups_must_cover_the_chips(text):
    with pytest.raises(InputError, match=r"line \d+: c cannot run: .* does not fit 4 chips"):
        run(module(f"{INPUTS}%c = {SQUARE} all-reduce(%x), replica_groups={text}"))


@pytest.mark.parametrize("physical", "xy")
def test_devices_follow_the_logical_axes(physical):
    text = module(
        f"{INPUTS}%c = {SQUARE} all-reduce(%x), replica_groups=[4,4]<=[16]", header="num_partitions=16"
    )
    result = run(text, "v5e-4x4", {"data": 4, "tensor": [physical]})
    assert set(result.links.query("bytes > 0").axis) == {physical}
    assert rows(result).over["c"] == "tensor"


def test_listed_chips_are_the_devices_in_order():
    text = module(
        f"{INPUTS}%c = {SQUARE} collective-permute(%x), source_target_pairs={{{{0,1}}}}",
        header="num_partitions=2",
    )
    used = run(text, chips=[2, 1]).links.query("bytes > 0")
    assert used[["source", "target", "bytes"]].to_numpy().tolist() == [[2, 1, S]]


def sliced(table, more=""):
    return module(f"""{INPUTS}
      %c = {SQUARE} all-reduce(%x), {ALL}, to_apply=%sum
      %table = s32[4] constant({table})
      %id = u32[] partition-id()
      %row = s32[1] dynamic-slice(%table, %id), dynamic_slice_sizes={{1}}
      %start = s32[] reshape(%row)
      %zero = s32[] constant(0)
      %own = {SHARD} dynamic-slice(%c, %start, %zero), dynamic_slice_sizes={{512,2048}}
      {more}""")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (sliced("{0, 512, 1024, 1536}"), 3 * S),
        (sliced("{...}"), 3 * S),
        (sliced("{0, 0, 512, 512}"), 6 * S),
        (sliced("{0, 512, 1024, 1536}", f"%both = ({SHARD}, {SQUARE}) tuple(%own, %c)"), 6 * S),
    ],
    ids=["own shards", "table left out", "shared shards", "whole also used"],
)
def test_a_sliced_all_reduce_is_a_reduce_scatter(text, expected):
    assert link_bytes(run(text)) == expected


def test_only_the_shard_of_a_reduce_scatter_is_read():
    result = run(sliced("{0, 512, 1024, 1536}", f"%y = {SHARD} negate(%own)"))
    assert rows(result).hbm_bytes["y"] == 2 * S // 4


def test_partial_products_are_added_before_they_are_reduced():
    parts = "".join(
        f"%p{i} = {SQUARE} dot(%x, %x), {CONTRACT}\n%r{i} = {SQUARE} all-reduce(%p{i}), {ALL}\n"
        for i in range(3)
    )
    result = run(module(f"{INPUTS}{parts}%two = {SQUARE} add(%r0, %r1)\n%three = {SQUARE} add(%two, %r2)"))
    assert link_bytes(result) == 6 * S
    assert (
        result.ops.query("kind == 'all_reduce'").start_s.item()
        == result.ops.query("kind == 'matmul'").end_s.max()
    )


@pytest.mark.parametrize(("operand", "combine"), [("%x", max), ("%c", sum)])
def test_data_dependencies_decide_what_overlaps(operand, combine):
    ops = rows(
        run(
            module(f"""{INPUTS}
              %c = {SQUARE} all-reduce(%x), {ALL}
              %y = {SQUARE} dot({operand}, %x), {CONTRACT}
              %z = {SQUARE} add(%y, %c)""")
        )
    )
    assert ops.end_s[["c", "y"]].max() == pytest.approx(combine(ops.time_s[["c", "y"]]))


def test_gathers_take_turns_so_that_the_first_is_not_held_up():
    gathers = "\n".join(f"%g{i} = {SQUARE} all-gather(%s), {ALL}, dimensions={{0}}" for i in range(3))
    ends = rows(run(module(INPUTS + gathers))).end_s[["g0", "g1", "g2"]]
    assert np.allclose(ends / ends["g0"], [1, 2, 3])
