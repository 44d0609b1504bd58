"""Text in the forms that the TPU compiler writes."""

import pytest
from hlo.texts import SQUARE_BYTES, SQUARE_FLOPS, link_bytes, module, rows, run, totals

from podsim import InputError

S = SQUARE_BYTES
WHOLE, SHARD = "bf16[2048,2048]{1,0:T(8,128)(2,1)}", "bf16[512,2048]{1,0:T(8,128)(2,1)}"
ON_CHIP = "bf16[2048,2048]{1,0:T(8,128)(2,1)S(1)}"
ALL = "channel_id=1, replica_groups=[1,4]<=[4], use_global_device_ids=true"
INPUTS = f"%x = {WHOLE} parameter(0)\n%s = {SHARD} parameter(1)\n"
PRODUCT = f"{WHOLE} convolution(%x, %x), dim_labels=bf_io->bf"
START = f"%start = ({SHARD}, {WHOLE}) all-gather-start(%s), {ALL}, dimensions={{0}}\n"
DONE = f"%done = {WHOLE} all-gather-done(%start)\n"


def run_dump(entry, others="", **step):
    return run(module(INPUTS + entry, others, "is_scheduled=true, num_partitions=4"), **step)


@pytest.mark.parametrize(
    ("entry", "combine"),
    [
        (f"{START}%y = {PRODUCT}\n{DONE}", max),
        (f"{START}{DONE}%y = {PRODUCT}", sum),
        (f"%y = {PRODUCT}\n{START}{DONE}", sum),
        (f"%start = {WHOLE} all-gather(%s), {ALL}, dimensions={{0}}\n%y = {PRODUCT}", sum),
    ],
    ids=["between", "after", "before", "synchronous"],
)
def test_the_schedule_is_followed(entry, combine):
    result = run_dump(entry)
    assert result.time == pytest.approx(combine(rows(result).time_s[["start", "y"]]))


def test_a_fused_all_reduce_and_slice_is_a_reduce_scatter():
    fused = f"""
    %all-reduce-scatter (input: bf16[2048,2048]) -> bf16[512,2048] {{
      %input = {WHOLE} parameter(0)
      %sums = {WHOLE} all-reduce(%input), {ALL}, to_apply=%sum
      %id = u32[] partition-id()
      %rows = u32[]{{:T(128)}} constant(512)
      %first = u32[]{{:T(128)}} multiply(%id, %rows)
      %zero = u32[] constant(0)
      ROOT %own = {SHARD} dynamic-slice(%sums, %first, %zero), dynamic_slice_sizes={{512,2048}}
    }}"""
    result = run_dump(f"%f = {SHARD} fusion(%x), kind=kCustom, calls=%all-reduce-scatter", fused)
    assert result.ops.kind.tolist() == ["hlo", "reduce_scatter"]
    assert link_bytes(result) == 3 * S


def test_a_collective_that_is_spread_over_fusions_counts_once():
    gather = f"%g = {WHOLE} all-gather(%s), {ALL}, dimensions={{0}}"
    handles = f"({SHARD}, {WHOLE})"
    fused = f"""
    %begin {{
      %s = {SHARD} parameter(0)
      {gather}
      ROOT %h = {handles} custom-call(%g), custom_call_target="AsyncCollectiveStart"
    }}
    %async_collective_fusion {{
      {INPUTS}{gather}
      %y = {PRODUCT}
      ROOT %t = ({SHARD}, {WHOLE}, {WHOLE}) tuple(%s, %g, %y)
    }}
    %end {{
      %s = {SHARD} parameter(0)
      {gather}
      ROOT %d = {WHOLE} custom-call(%s, %g), custom_call_target="AsyncCollectiveDone"
    }}"""
    entry = f"""
      %a = {handles} fusion(%s), kind=kCustom, calls=%begin
      %a0 = {SHARD} get-tuple-element(%a), index=0
      %b = ({SHARD}, {WHOLE}, {WHOLE}) fusion(%x, %a0), kind=kOutput, calls=%async_collective_fusion
      %b0 = {SHARD} get-tuple-element(%b), index=0
      %c = {WHOLE} fusion(%b0), kind=kCustom, calls=%end
      %after = {WHOLE} negate(%x)"""
    result = run_dump(entry, fused)
    ops = rows(result)
    assert (link_bytes(result), totals(result)["flops"]) == (3 * S, SQUARE_FLOPS)
    assert ops.start_s["after"] == pytest.approx(ops.time_s[["g", "b"]].max())


def test_a_prefetch_hides_behind_a_multiply():
    result = run_dump(f"""
      %start = ({ON_CHIP}, {WHOLE}, u32[]{{:S(2)}}) copy-start(%x)
      %y = {PRODUCT}
      %near = {ON_CHIP} copy-done(%start)
      %z = {ON_CHIP} negate(%near)""")
    assert rows(result).hbm_bytes.to_dict() == {"hlo": 3 * S, "y": 3 * S, "z": 0}
    assert rows(result).time_s["y"] == run_dump(f"%y = {PRODUCT}").time


def test_tiles_pad_what_hbm_moves():
    narrow = "f32[3,1000]{0,1:T(8,128)}"
    assert (
        totals(run_dump(f"%n = {narrow} parameter(2)\n%m = {narrow} negate(%n)"))["hbm_bytes"]
        == 2 * 4 * 128 * 1000
    )


def test_a_kernels_metadata_may_span_lines():
    entry = f"""
      %attend.1 = {WHOLE} custom-call(%x, /*index=1*/%s), custom_call_target="tpu_custom_call", frontend_attributes={{kernel_metadata={{
"notes":"{{\\"block\\": 128}}"
}}}}, metadata={{op_name="jit(step)/jvp(decoder)/while/body/pallas_call"}}"""  # noqa: E501
    assert rows(run_dump(entry, costs={"attend": "1 ms"})).time_s["decoder/pallas_call (attend.1)"] == 1e-3


def test_the_marks_round_a_sparsecore_collective_cost_nothing():
    gather = f"""
    %gather {{
      %s = {SHARD} parameter(0)
      %flags = s32[32] parameter(1)
      %ready = token[] parameter(2)
      %mark = s32[32] custom-call(%flags), custom_call_target="Noop"
      ROOT %g = {WHOLE} all-gather(%s), {ALL}, dimensions={{0}}
    }}, execution_thread="sparsecore"
    """
    entry = f"""
      %flags = s32[32] parameter(2)
      %asked = s32[] custom-call(), custom_call_target="PrepareAsyncCallStart"
      %ready = token[] custom-call(%asked), custom_call_target="PrepareAsyncCallDone"
      %start = (({SHARD}, s32[32], token[]), {WHOLE}) async-start(%s, %flags, %ready), calls=%gather
      %done = {WHOLE} async-done(%start)"""
    result = run_dump(entry, gather)
    assert (link_bytes(result), result.time) == (3 * S, run_dump(START + DONE).time)


def attention(kernel, table, **step):
    """The blocks of 128 x 128 that each kernel visits. Its table is of the given shape, and left out."""
    lines = ["%q = bf16[1,1024,128] parameter(2)"]
    for name, shape in zip(kernel.split(), table.split(), strict=True):
        sides = "block_q=128 block_kv=128 block_q_dkv=128 block_kv_dkv=128"
        lines += [
            f"%{name}_table = s8[{shape}] constant({{...}})",
            f"%{name} = bf16[1,1024,128] custom-call(%{name}_table, %q, %q, %q), "
            f'custom_call_target="tpu_custom_call", metadata={{op_name="{name}/{sides}"}}',
        ]
    kernels = run_dump("\n".join(lines), **step).ops.query("kind == 'attention'")
    multiplies = [2 if "fwd" in name else 4 for name in kernels.name]
    return (kernels.flops / multiplies / (2 * 128**3)).tolist()


def test_a_list_of_the_visited_blocks_shows_the_mask():
    assert attention("splash_mha_fwd", "15") == [15]
    assert attention("splash_mha_fwd splash_mha_dkv", "36 64") == [36, 36]


@pytest.mark.parametrize(
    ("kernel", "table"),
    [("splash_mha_fwd", "1,8,8"), ("splash_mha_fwd splash_mha_dkv", "15 64"), ("splash_mha_dkv", "64")],
)
def test_a_mask_that_is_left_out_is_asked_for(kernel, table):
    last = kernel.split()[-1]
    with pytest.raises(InputError, match=f"give `masks: {{{last}: causal}}`"):
        attention(kernel, table)
    assert attention(kernel, table, masks={last: "Causal"})[-1] == 36


def test_flash_attention_with_no_body_is_asked_for_its_mask():
    with pytest.raises(InputError, match=r"give `masks: {flash_attention: causal}`"):
        attention("flash_attention", "1")


def test_a_mask_that_the_text_shows_takes_no_other():
    with pytest.raises(InputError, match="names nothing"):
        attention("splash_mha_fwd", "36", masks={"splash_mha_fwd": "full"})
