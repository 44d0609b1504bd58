import pytest

import podsim
from podsim import InputError

HIDDEN, INNER, LAYERS, HEAD = 1024, 4096, 4, 128
DENSE = {
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 128,
}
EXPERTS = DENSE | {"num_local_experts": 16, "num_experts_per_tok": 2}
ATTENTION, MLP = 2 * HIDDEN * HEAD * (8 + 2), 3 * HIDDEN * INNER
TOKEN = LAYERS * 2 * 2 * HEAD  # The values cached for one token.
SLOW_HBM = {"mxu": {"peak": "1e6 PFLOP/s"}, "hbm": {"size": "1 TB", "bandwidth": "1 GB/s"}}
SLOW_ARRAYS = {"mxu": {"peak": "1 TFLOP/s"}, "hbm": {"size": "1 TB", "bandwidth": "1e6 GB/s"}}


def run(topology, axes=None, kind="decode", **settings):
    length = "context_length" if kind == "decode" else "prompt_length"
    step = {"model": DENSE, "batch": 1, length: 1024} | settings
    return podsim.run({"topology": topology, "axes": axes or {}, "program": [{kind: step}]})


def alone(chip, **settings):
    return run({"chip": chip, "shape": 1}, **settings)


def sent(result, words):
    return result.ops[result.ops.name.str.contains(words)].link_bytes.sum()


def cache_on_a_chip(result):
    (table,) = result.totals()["sections"][0]["tables"].values()
    return next(row["size_bytes"] for row in table if row["holds"] == "KV cache")


@pytest.mark.parametrize(("dtype", "size"), [("bf16", 2), ("int8", 1), ("fp4", 0.5), ("int4", 0.5)])
def test_a_decode_step_reads_the_weights_and_the_cache_once(dtype, size):
    result = alone(SLOW_HBM, batch=2, context_length=16384, weight_dtype=dtype, cache_dtype=dtype)
    assert result.time == pytest.approx(
        size * (LAYERS * (ATTENTION + MLP) + 2 * 16384 * TOKEN) / 1e9, rel=0.03
    )


@pytest.mark.parametrize("batch", [1, 8, 64])
def test_only_the_experts_in_use_are_read(batch):
    used = 16 * (1 - (1 - 2 / 16) ** batch)
    result = alone(SLOW_HBM, model=EXPERTS, batch=batch, context_length=1)
    assert result.time == pytest.approx(2 * LAYERS * (ATTENTION + used * MLP) / 1e9, rel=0.03)


def test_a_prefill_takes_its_operations_over_the_peak():
    result = alone(SLOW_ARRAYS, kind="prefill", batch=4)
    # One block holds a whole prompt.
    weights, scores = (
        2 * 4096 * (ATTENTION + MLP),
        4 * 4096 * 1024 * HIDDEN,
    )
    assert result.time == pytest.approx(LAYERS * (weights + scores) / 1e12, rel=0.01)
    assert result.ops.tokens_per_s[0] == pytest.approx(4096 / result.time)


@pytest.mark.parametrize(
    ("model", "dtype", "token", "sequence"),
    [
        ("llama-3.1-70b", "int8", 163_840, 163_840 * 4096),
        ("deepseek-v3", "bf16", 70_272, 70_272 * 4096),  # 61 layers of 512 + 64 values.
        ("gpt-oss-120b", "bf16", 36 * 2048, 18 * 2048 * (4096 + 128)),  # Every other layer keeps 128 tokens.
        ("qwen3.5-35b-a3b", "bf16", 10 * 2048, 10 * 2048 * 4096 + 30 * 4 * (32 * 128 * 128 + 3 * 8192)),
    ],
)
def test_the_size_of_the_cache(model, dtype, token, sequence):
    result = alone("v5p", model=model, cache_dtype=dtype, batch=3, context_length=4096)
    step = result.ops.iloc[0]
    assert (step.cache_bytes_per_token, step.cache_bytes, cache_on_a_chip(result)) == (
        token,
        3 * sequence,
        3 * sequence,
    )


def test_a_cache_that_does_not_fit_is_marked():
    settings = {
        "model": "llama-3.1-70b",
        "context_length": 8192,
        "weight_dtype": "int8",
        "cache_dtype": "int8",
    }
    # 16 chips have 270.6 GB, the weights take 70.6 GB, and each sequence 1.342 GB.
    assert [run("v5e-4x4", batch=batch, **settings).ops.fits_hbm[0] for batch in (128, 160)] == [True, False]


def test_devices_that_outnumber_the_cached_heads_hold_copies_or_split_the_batch():
    heads, batch = (run("v5e-2x4", {"tensor": 8}, batch=8, cache_sharding=way) for way in ("heads", "batch"))
    assert cache_on_a_chip(heads) == 4 * cache_on_a_chip(batch) == 8 * 1024 * TOKEN
    assert sent(heads, "queries") == 0 < sent(batch, "queries")
    for length, best in [(16, "heads"), (2**16, "batch")]:
        times = {
            way: run("v5e-2x4", batch=8, context_length=length, cache_sharding=way).time
            for way in ("auto", "heads", "batch")
        }
        assert times["auto"] == times[best] == min(times.values())


@pytest.mark.parametrize(("changes", "sums"), [({}, 2), ({"use_parallel_residual": True}, 1)])
def test_each_half_of_a_layer_ends_in_a_sum(changes, sums):
    result = run({"chip": "v5e", "shape": 2}, {"tensor": 2}, model=DENSE | changes, batch=64)
    assert sent(result, "activations") == LAYERS * sums * 2 * 2 * 64 * HIDDEN


def test_the_other_shardings_of_weights():
    pair = {"chip": "v5e", "shape": 2}
    gathered = run(pair, {"fsdp": 2}, "prefill", batch=2)
    assert sent(gathered, "layer weights") == 2 * LAYERS * (ATTENTION + MLP + 2 * HIDDEN)
    across = run(pair, {"tensor_transpose": 2}, batch=64)
    assert sent(across, "MLP: inner") == LAYERS * 2 * 64 * 3 * INNER


def test_tokens_go_to_their_experts_unless_there_are_too_few_to_share_out():
    many, few = (
        run({"chip": "v5e", "shape": 2}, {"expert": 2}, model=EXPERTS, batch=batch) for batch in (64, 1)
    )
    # One of two picks leaves.
    assert sent(many, "dispatch") == sent(many, "combine") == LAYERS * 64 * 2 * HIDDEN
    assert sent(few, "dispatch") == 0 < sent(few, "activations")


def test_a_ring_takes_every_token_to_every_place_once():
    ring = run(
        {"chip": "v5e", "shape": 2},
        {"expert": 2},
        model=EXPERTS | {"num_experts_per_tok": 8},
        batch=64,
        dispatch="ring",
    )
    assert sent(ring, "dispatch") == sent(ring, "combine") == LAYERS * 64 * 2 * HIDDEN


def test_deepseek_decodes_on_v7x():
    result = run("v7x-4x4x4", {"expert": 128}, model="deepseek-v3", batch=1024, weight_dtype="fp8")
    step = result.ops.iloc[0]
    assert step.fits_hbm and result.totals()["exposed_by_axis_s"]["expert"] > 0
    # No step is faster than a device's reading of its weights: all that are shared, and two of 256 experts.
    assert result.time > (671e9 - 654e9 * 254 / 256 - 1e9) / 3690e9


@pytest.mark.parametrize(
    ("axes", "settings", "message"),
    [
        ({"pipeline": 4}, {}, "unknown axis of this step 'pipeline'"),
        ({"expert": 4}, {}, "no experts"),
        (None, {"dispatch": "replicated"}, "no effect without an `expert` axis"),
        (None, {"dtype": "fp8"}, "cannot multiply fp8"),
        (None, {"prompt_length": 8}, "unknown key 'prompt_length'"),
    ],
)
def test_bad_steps_are_explained(axes, settings, message):
    with pytest.raises(InputError, match=message):
        run("v5e-2x2", axes, **settings)
