import pytest

import podsim
from podsim import InputError

HIDDEN, INNER, LAYERS, VOCAB, LENGTH = 1024, 4096, 8, 8192, 1024
DENSE = {
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 8,
    "vocab_size": VOCAB,
}
EXPERTS = DENSE | {"num_local_experts": 4, "num_experts_per_tok": 2}
LAYER = 4 * HIDDEN**2 + 3 * HIDDEN * INNER
LAYER_PARAMETERS = LAYER + 2 * HIDDEN
IDEAL = {"mxu": {"peak": "1 TFLOP/s"}, "hbm": {"size": "1 TB", "bandwidth": "1e6 GB/s"}}


def scenario(axes=None, topology="v5p-2x2x2", before=(), **settings):
    step = {"model": DENSE, "sequence_length": LENGTH, "batch": 8} | settings
    return {"topology": topology, "axes": axes or {}, "program": [*before, {"transformer": step}]}


def run(*arguments, **settings):
    return podsim.run(scenario(*arguments, **settings))


def step_of(result):
    return next(row for row in result.summary()["ops"] if row["kind"] == "transformer")


def test_an_ideal_chip_takes_its_operations_over_its_peak():
    tokens = 8 * LENGTH
    weights, scores = 2 * tokens * LAYER, 4 * tokens * LENGTH * HIDDEN
    down, head = 2 * tokens * HIDDEN * INNER, 6 * tokens * HIDDEN * VOCAB
    kept = LAYERS * (3 * weights + 3.5 * scores) + head  # One block of attention holds the whole sequence.
    again = LAYERS * (weights - down + scores)
    topology = {"chip": IDEAL, "shape": 1}
    assert run(None, topology, remat="none").time == pytest.approx(kept / 1e12, rel=0.01)
    step = step_of(run(None, topology, remat="full"))
    assert step["time_s"] == pytest.approx((kept + again) / 1e12, rel=0.01)
    assert step["model_flops"] == LAYERS * 3 * (weights + scores / 2) + head
    assert step["model_flop_utilisation"] == pytest.approx(step["model_flops"] / 1e12 / step["time_s"])
    assert step["tokens_per_s"] == pytest.approx(tokens / step["time_s"])


@pytest.mark.parametrize(
    ("axes", "size"),
    [
        # Two gathers and a scatter of each layer, and one of each for the two tables.
        ({"fsdp": 2}, 2 * (3 * LAYERS * LAYER_PARAMETERS + 4 * VOCAB * HIDDEN)),
        ({"data": 2}, 2 * 2 * (LAYERS * LAYER_PARAMETERS + 2 * VOCAB * HIDDEN)),
        # Four all-reduces of the activations in each layer, and one at the head.
        ({"tensor": 2}, 2 * 2 * (4 * LAYERS + 1) * 8 * LENGTH * HIDDEN),
    ],
)
def test_bytes_on_the_links(axes, size):
    assert run(axes, {"chip": "v5p", "shape": 2}, remat="none").totals()["link_bytes"] == size


def test_weights_are_prefetched_behind_compute():
    fast, slow = (
        run(None, {"chip": "v5p", "shape": "2x2x2", "link": {"bandwidth": rate}}, batch=64).totals()
        for rate in ("100 GB/s", "1 GB/s")
    )
    assert fast["exposed_by_axis_s"]["fsdp"] < 0.02 * fast["time_s"]
    assert slow["exposed_by_axis_s"]["fsdp"] > 0.5 * slow["time_s"]
    assert fast["compute_s"] == pytest.approx(slow["compute_s"], rel=0.01)


def test_kernels_share_hbm_with_the_collectives_beside_them():
    """With endless arrays, HBM binds every kernel, and the links' bytes pass through it too."""
    chip = {"mxu": {"peak": "1e6 PFLOP/s"}, "hbm": {"size": "1 TB", "bandwidth": "100 GB/s"}}
    topology = {"chip": chip, "shape": 2, "link": {"bandwidth": "1000 GB/s", "latency": 0}}
    alone = run(None, {"chip": chip, "shape": 1}, batch=4)
    shared = run({"data": 2}, topology, batch=8)
    # A chip reads what it sends. It writes what it gathers, and makes three passes over what it adds.
    passes = 1 + (1 + 3) / 2
    assert shared.time == pytest.approx(
        alone.time + passes * shared.totals()["link_bytes"] / 2 / 100e9, rel=0.01
    )


def test_keeping_more_trades_memory_for_time():
    steps = [step_of(run(remat=kept)) for kept in ("full", ["q", "k", "v"], "minimal", "none")]
    assert [step["time_s"] for step in steps] == sorted({step["time_s"] for step in steps}, reverse=True)
    assert [step["hbm_needed_bytes"] for step in steps] == sorted(
        {step["hbm_needed_bytes"] for step in steps}
    )


@pytest.mark.parametrize("remat", ["q k v", "QKV", ["query_proj", "key-proj", "V", "decoder_layer_input"]])
def test_spellings_of_what_is_kept(remat):
    assert run(remat=remat).time == run(remat=["q", "k", "v"]).time


def test_offloading_frees_hbm_and_is_limited_by_pcie():
    slow = {"chip": {"base": "v5p", "host": {"pcie": "1 MB/s"}}, "shape": "2x2x1"}
    offloaded = step_of(run(None, slow, batch=4, offload=["input"]))
    assert offloaded["time_s"] == pytest.approx(2 * LAYERS * 2 * LENGTH * HIDDEN / 1e6, rel=0.01)
    assert offloaded["hbm_needed_bytes"] < step_of(run(None, slow, batch=4))["hbm_needed_bytes"]


def test_a_layout_that_does_not_fit_is_timed_and_marked(cli):
    arguments = ["run", "llama-70b-training", "--set", "topology=v5p-2x2x1", "--set", "axes={data: 4}"]
    step = cli(*arguments, "--json").json["ops"][0]
    assert step["time_s"] > 0 and not step["fits_hbm"]
    assert step["hbm_needed_bytes"] > 14 * step["parameters"]
    assert "DOES NOT FIT" in cli(*arguments).out


def test_an_uneven_batch_is_padded():
    assert run(batch=9).time == run(batch=16).time


def test_tokens_go_to_their_experts():
    result = run({"fsdp": 2, "expert": 4}, model=EXPERTS, routing={"counts": [4, 2, 1, 1]})
    sent = [2 * LENGTH * share * 2 * HIDDEN for share in (0.5, 0.25, 0.125, 0.125)]
    assert result.record("forward dispatch").arrays["matrix"].tolist() == [sent] * 4
    assert result.record("forward combine").arrays["matrix"].T.tolist() == [sent] * 4
    times = [
        run({"fsdp": 2, "expert": 4}, model=EXPERTS, routing={"skew": skew}).time for skew in (0, 0.5, 2)
    ]
    assert times == sorted(set(times))


LATE = [{"compute": {"time": "3 ms", "chips": [5]}}]
SLOW = {"base": "v5p-2x2x2", "faults": [{"chip": 3, "speed": 0.8}]}


@pytest.mark.parametrize("before", [(), LATE])
@pytest.mark.parametrize(
    ("axes", "topology", "settings"),
    [
        ({"fsdp": 8}, "v5p-2x2x2", {}),
        ({"data": 2, "fsdp": 2, "tensor": 2}, SLOW, {"offload": "q"}),
        ({"fsdp": 8, "tensor": 2}, "v6e-4x4", {"remat": "none"}),
        ({"fsdp": 4, "expert": 2}, "v5e-2x4", {"model": EXPERTS, "routing": {"skew": 1}}),
        ({"data": 2, "fsdp": 4}, {"base": "v5e-2x2", "slices": 2}, {}),
        (
            {"pipeline": 2, "fsdp": 4},
            {"base": "v5e-2x2", "slices": 2},
            {"batch": 32, "schedule": "interleaved"},
        ),
        ({"pipeline": 4, "context": 4}, "v7x-2x2x2", {"context_attention": "ring"}),
    ],
)
def test_shortcuts_give_the_full_simulation(axes, topology, settings, before):
    given = scenario(axes, topology, before, **settings)
    quick, full = podsim.run(given), podsim.run(given, shortcuts=False)
    assert quick.totals() == full.totals()
    assert sorted(map(str, quick.summary()["ops"])) == sorted(map(str, full.summary()["ops"]))
    assert quick.bound <= quick.time


@pytest.mark.parametrize(
    ("axes", "settings", "message"),
    [
        ({"stages": 8}, {}, "unknown axis of this step 'stages'"),
        ({"pipeline": 8}, {"virtual_stages": 2}, "8 layers cannot make 16 stages"),
        ({"pipeline": 4, "data": 2}, {"schedule": "interleaved", "microbatches": 6}, "a multiple of the 4"),
        ({"pipeline": 4, "data": 2}, {"schedule": "gpipe", "virtual_stages": 2}, "no effect on a gpipe"),
        (None, {"schedule": "gpipe"}, "no effect without the `pipeline` axis"),
        (None, {"context_attention": "ring"}, "no effect without the `context` axis"),
        (None, {"dispatch": "ring"}, "no effect without the `expert` axis"),
        (None, {"expert_chunks": 2}, "no effect without the `expert` axis"),
        (None, {"capacity_factor": 1}, "no effect, as the model has no experts"),
        (None, {"topology": "v4-2x2x2", "dtype": "fp8"}, "cannot multiply fp8"),
        (None, {"remat": "custom"}, "list what the custom policy keeps"),
        ({"expert": 8}, {}, "no experts"),
        ({"expert": 8}, {"model": EXPERTS}, "there are 4 experts"),
        ({"tensor": 8}, {"model": DENSE | {"num_attention_heads": 4}}, "4 attention heads"),
        (None, {"routing": {"skew": 1}}, "no experts to route"),
        (None, {"model": EXPERTS, "routing": {"counts": [1, 2]}}, "2 counts"),
        (None, {"model": EXPERTS, "routing": {"counts": [[1, 2, 3, 4]] * 3}}, "3 rows"),
        (None, {"remat": ["atention"]}, "did you mean 'attention'"),
        (None, {"model": "llama-3.1-7b"}, "did you mean"),
        (None, {"batch": 2**24}, "in sequences, not tokens"),
        (None, {"topology": "8"}, "needs a chip"),
        (None, {"topology": "v3-2x2", "offload": "q"}, "host.pcie"),
    ],
)
def test_bad_steps_are_explained(axes, settings, message):
    with pytest.raises(InputError, match=message):
        run(axes, **settings)


def test_layers_fold_where_logical_axes_share_links():
    deep = DENSE | {"num_hidden_layers": 64}
    history = run({"fsdp": 16, "tensor": 4}, "v6e-8x8", model=deep, batch=16).history
    assert len(history.spans) < len(history.row_spans) / 10


def test_layers_that_alternate_fold_too():
    deep = DENSE | {"num_hidden_layers": 64, "sliding_window": 128, "sliding_window_pattern": 2}
    history = run(model=deep).history
    assert len(history.spans) < len(history.row_spans) / 5


def test_each_layer_has_its_own_mask():
    def seconds(*kinds):
        model = DENSE | {"sliding_window": 1024, "layer_types": [f"{kind}_attention" for kind in kinds] * 2}
        return run(None, {"chip": IDEAL, "shape": 1}, model=model, sequence_length=16384, batch=1).time

    full, windowed = seconds(*["full"] * 4), seconds(*["sliding"] * 4)
    assert windowed < 0.7 * full
    assert seconds("full", "sliding", "sliding", "sliding") == pytest.approx((full + 3 * windowed) / 4)


@pytest.mark.parametrize(
    ("policy", "same"),
    [
        ("minimal_with_context", {"remat": "q k v attention out gate up down"}),
        ("minimal_flash", {"remat": "none"}),
        ("save_dot_with_context_except_mlp", {"remat": "q k v attention out"}),
        ("qkv_proj_offloaded", {"offload": "q k v"}),
        ("minimal_offloaded", {"offload": "q k v out gate up down"}),
    ],
)
def test_maxtexts_policies(policy, same):
    assert step_of(run(remat=policy)) == step_of(run(**same))


def test_memory_is_checked_for_each_device():
    """Pure data parallelism puts all 14 bytes of each of 8.03e9 parameters on each device of 94.75 GiB."""
    result = run({"data": 4}, "tpu7x-8", model="llama-3.1-8b")
    assert not step_of(result)["fits_hbm"] and step_of(result)["hbm_needed_bytes"] > 14 * 8.03e9
    assert "makes `data` 8" in result.record("transformer").note
    assert result.time == run({"data": 8}, "tpu7x-8", model="llama-3.1-8b").time


def test_a_pair_with_one_sequence_splits_its_heads():
    assert "makes `tensor` 2" in run({"fsdp": 4}, "tpu7x-8", batch=4).record("transformer").note


def test_a_host_that_cannot_hold_what_is_offloaded_is_named():
    small = {"chip": {"base": "v7x", "host": {"dram": {"size": "100 MB"}}}, "shape": "2x2x1"}
    result = run(None, small, offload="input")
    assert step_of(result)["host_needed_bytes"] == 2 * 8 * LENGTH * HIDDEN * LAYERS
    assert "CANNOT HOLD" in result.record("transformer").note


def test_the_order_of_keys_does_not_put_tensor_across_slices():
    two = {"base": "v5p-2x2x1", "slices": 2}
    usual = run({"data": 2, "tensor": 4}, two)
    assert (
        run({"tensor": 4, "data": 2}, two).time
        == usual.time
        == run({"ici_tensor": 4, "dcn_data": 2}, two).time
    )
    across = run({"dcn_tensor": 2, "ici_data": 4}, two)
    assert across.time > 2 * usual.time and "`tensor` crosses slices" in across.record("transformer").note


def test_the_first_layer_is_not_simulated_apart_from_those_like_it():
    history = run({"fsdp": 8}).history
    names = [history.records[span.record].name for span in history.spans]
    # A loop simulates up to two rounds, and the last layer differs, as it gathers the head's weights.
    assert 0 < names.count("forward attention") <= 3
