"""Formats, microbatches, capacities, context and pipelines, against formulas."""

import pytest

import podsim
from podsim.workloads.transformer.training.schedule import PipelineSchedule

HIDDEN, INNER, LAYERS, LENGTH = 1024, 4096, 8, 1024
DENSE = {
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 8,
    "vocab_size": 1,
}
EXPERTS = DENSE | {"num_local_experts": 4, "num_experts_per_tok": 2}
LAYER_PARAMETERS = 4 * HIDDEN**2 + 3 * HIDDEN * INNER + 2 * HIDDEN
STREAM = 2 * LENGTH * HIDDEN  # The bytes of one sequence between two layers.
IDEAL = {
    "mxu": {"peak": "1 TFLOP/s", "side": 8, "formats": {"bf16": 1, "fp8": 2, "int8": 2}},
    "hbm": {"size": "1 TB", "bandwidth": "1e6 GB/s"},
}


def run(axes, chips, bandwidth="1e6 GB/s", **settings):
    topology = {"chip": IDEAL, "shape": chips, "link": {"bandwidth": bandwidth, "latency": 0}}
    step = {"model": DENSE, "sequence_length": LENGTH, "batch": 8, "remat": "none"} | settings
    return podsim.run({"topology": topology, "axes": axes, "program": [{"transformer": step}]})


def sent(result, words):
    return result.ops[result.ops.name.str.contains(words)].link_bytes.sum()


def busy(result, words):
    return result.ops[result.ops.name.str.contains(words) & (result.ops.unit == "tensorcore")].time_s.sum()


@pytest.mark.parametrize(("dtype", "weight_bytes"), [("fp8", 1), ("int8", 2)])
def test_a_smaller_format_speeds_up_the_weights_multiplies_alone(dtype, weight_bytes):
    plain, rounded = run({"fsdp": 2}, 2), run({"fsdp": 2}, 2, dtype=dtype)
    assert busy(rounded, "MLP|projections") == pytest.approx(busy(plain, "MLP|projections") / 2, rel=1e-3)
    assert busy(rounded, "attention") == pytest.approx(busy(plain, "attention"))
    assert sent(rounded, "layer weights") == 2 * LAYERS * LAYER_PARAMETERS * weight_bytes
    assert sent(rounded, "gradients") == sent(plain, "gradients")


def test_accumulation_gathers_for_each_microbatch_and_sums_once():
    whole, parts = (run({"data": 2, "fsdp": 2}, "2x2", batch=16, microbatches=count) for count in (1, 4))
    assert sent(parts, "weights") == 4 * sent(whole, "weights") and sent(parts, "sums") == sent(whole, "sums")
    assert parts.time == pytest.approx(whole.time, rel=0.01)
    kept = [
        each.totals()["sections"][0]["tables"]["HBM on one chip"][3]["size_bytes"] for each in (whole, parts)
    ]
    assert kept[0] == 4 * kept[1]


def test_a_capacity_pads_the_experts_and_drops_what_is_past_it():
    def experts(**settings):
        return run({"expert": 4}, "2x2", model=EXPERTS, **settings)

    dropless, padded = experts(), experts(capacity_factor=1.5)
    assert busy(padded, "experts") == pytest.approx(1.5 * busy(dropless, "experts"), rel=0.01)
    assert sent(padded, "dispatch") == 1.5 * sent(dropless, "dispatch")
    skewed = experts(capacity_factor=1.5, routing={"counts": [5, 1, 1, 1]})
    assert skewed.time == padded.time and skewed.ops.dropped_share[0] == 5 / 8 - 1.5 / 4


def test_dropped_tokens_are_no_work():
    """The experts' part of the work is what a second expert for each token adds."""

    def flops(per_token, **settings):
        model = EXPERTS | {"num_experts_per_tok": per_token}
        return run({"expert": 4}, "2x2", model=model, **settings).ops.model_flops[0]

    experts = 2 * (flops(2) - flops(1))
    assert flops(2, capacity_factor=0.25) == pytest.approx(flops(2) - 0.75 * experts)
    assert flops(2, capacity_factor=2) == flops(2)


def test_a_collective_matmul_hides_the_tensor_axis():
    """Without one, only the backward scatters hide."""
    free = run({"tensor": 2}, 2).time
    collective = 8 * STREAM / 2 / 1e9
    exposed = (4 + 2) * LAYERS + 2
    assert run({"tensor": 2}, 2, "1 GB/s").time == pytest.approx(free + exposed * collective, rel=1e-3)
    assert run({"tensor": 2}, 2, "1 GB/s", collective_matmul=True).time == pytest.approx(
        free + 2 * collective, rel=1e-3
    )


def test_a_collective_matmul_leaves_the_experts_all_to_alls_as_hidden_as_they_were():
    axes, links = {"expert": "x", "tensor": "y"}, {"x": "1 GB/s", "y": "1e6 GB/s"}
    plain, overlapped = (run(axes, "2x2", links, model=EXPERTS, collective_matmul=on) for on in (False, True))
    assert overlapped.time == pytest.approx(plain.time, rel=1e-4)
    with pytest.raises(podsim.InputError, match="needs a `tensor` axis"):
        run({"fsdp": 2}, 2, collective_matmul=True)


def test_a_ring_of_experts_sends_each_token_once_to_every_other_place():
    ring = run({"expert": 4}, 4, model=EXPERTS, dispatch="ring")
    # Each of 4 chips takes in the 2 sequences of the 3 others, a hop at a time, both ways through a layer.
    assert sent(ring, "dispatch") == sent(ring, "combine") == 4 * 3 * 2 * STREAM * 2 * LAYERS
    plain = run({"expert": 4}, 4, model=EXPERTS)
    assert busy(ring, "experts") == pytest.approx(busy(plain, "experts"))


@pytest.mark.parametrize("dispatch", ["all_to_all", "ring"])
def test_chunks_leave_only_the_first_trip_there_and_the_last_trip_back_exposed(dispatch):
    def exposed(chunks):
        settings = {"model": EXPERTS, "batch": 512, "dispatch": dispatch, "expert_chunks": chunks}
        result = run({"expert": 2}, 2, "100 GB/s", **settings)
        return result.totals()["exposed_by_axis_s"]["expert"], busy(result, "experts")

    # With two experts a token and two places, a trip moves as many bytes as a chip has tokens, either way.
    # The gradients of the weights hide the backward pass's trip back.
    trips = 3 * LAYERS * 256 * STREAM / 100e9
    (whole, work), (in_chunks, same_work) = exposed(1), exposed(4)
    assert whole - in_chunks == pytest.approx(trips * (1 - 1 / 4), rel=0.02)
    assert same_work == pytest.approx(work, rel=0.01)


def test_a_ring_of_experts_is_near_its_measurement():
    """16.24 s, from the tuning notes of ultrons/maxtext."""
    step = {"model": "deepseek-v3", "sequence_length": 4096, "batch": 2048, "offload": "input"}
    program = [{"transformer": step | {"dispatch": "ring"}}]
    result = podsim.run({"topology": "v7x-4x8x8", "axes": {"fsdp": 128, "expert": 4}, "program": program})
    assert result.time == pytest.approx(16.24, rel=0.1)


def test_a_capacity_has_no_ring():
    with pytest.raises(podsim.InputError, match="need sorted tokens"):
        run({"expert": 2}, 2, model=EXPERTS, dispatch="ring", capacity_factor=1)


def test_context_splits_the_sequence_and_moves_keys_and_values():
    alone = run({}, 1, batch=1)
    gathered, ring = (run({"context": 4}, 4, batch=1, context_attention=way) for way in ("gathered", "ring"))
    # Each of 4 chips gets 3/4 of the keys and values going forward, and with their gradients going back.
    each_way = LAYERS * 3 * 2 * STREAM
    for result in (gathered, ring):
        assert result.time == pytest.approx(alone.time / 4, rel=0.02)
        assert sent(result, "attention") == 3 * each_way
    slow = [
        run({"context": 4}, 4, "10 GB/s", batch=1, context_attention=way).time for way in ("gathered", "ring")
    ]
    assert slow[1] < slow[0]


@pytest.mark.parametrize(("stages", "microbatches"), [(2, 1), (4, 8), (8, 3)])
@pytest.mark.parametrize("schedule", ["gpipe", "1f1b"])
def test_a_pipeline_is_idle_while_it_fills_and_drains(stages, microbatches, schedule):
    result = run(
        {"pipeline": stages}, stages, batch=microbatches, microbatches=microbatches, schedule=schedule
    )
    idle = (stages - 1) / (microbatches + stages - 1)
    assert (1 - result.chips.compute_s / result.time).tolist() == pytest.approx([idle] * stages, abs=0.005)
    assert result.ops.pipeline_idle_share[0] == pytest.approx(idle)
    assert result.totals()["link_bytes"] == 2 * (stages - 1) * microbatches * STREAM


def test_interleaving_halves_the_idle_time_and_sends_more():
    result = run({"pipeline": 4}, 4, microbatches=8, virtual_stages=2)
    assert (1 - result.chips.compute_s / result.time).tolist() == pytest.approx([3 / 19] * 4, abs=0.005)
    assert result.totals()["link_bytes"] == 2 * 7 * 8 * STREAM


@pytest.mark.parametrize(
    "schedule",
    [
        PipelineSchedule(4, 9, 1, "gpipe"),
        PipelineSchedule(4, 9),
        PipelineSchedule(5, 2),
        PipelineSchedule(3, 12, 3, "interleaved"),
    ],
)
def test_a_schedule_keeps_its_dependencies_and_its_count_of_activations(schedule):
    chunks, stages = schedule.chunks, schedule.stages
    done = [0] * (2 * chunks)  # The microbatches through each chunk going forward, and then going back.
    most = [0] * stages
    for tick in schedule.ticks():
        for half in (tick.forward, [2 * chunks - 1 - chunk for chunk in tick.backward]):
            assert all(place == 0 or done[place] < done[place - 1] for place in half)
            for place in half:
                done[place] += 1
            held = [done[chunk] - done[-1 - chunk] for chunk in range(chunks)]
            most = [max(most[stage], sum(held[stage::stages])) for stage in range(stages)]
    assert done == [schedule.microbatches] * (2 * chunks)
    assert most == [schedule.in_flight(stage) for stage in range(stages)]


def test_a_pipeline_across_slices_sends_only_activations_between_them():
    step = {"model": DENSE, "sequence_length": LENGTH, "batch": 16}
    scenario = {"topology": {"base": "v5p-2x2x1", "slices": 2}, "axes": {"fsdp": 4, "pipeline": 2}}
    links = podsim.run(scenario | {"program": [{"transformer": step}]}).links
    assert links[links.axis == "dcn"].bytes.sum() == 2 * 2 * 16 * STREAM  # Both ways, and up and down.


@pytest.mark.parametrize(
    ("model", "part", "share"),
    [(DENSE, "MLP", 2 / 3), (DENSE | {"norms_per_layer": 4}, "MLP", 1), (EXPERTS, "experts", 1)],
)
def test_the_last_multiply_is_recomputed_only_if_a_gradient_needs_it(model, part, share):
    result = run({}, 1, model=model, remat="full")
    assert busy(result, f"recompute {part}") == pytest.approx(
        share * busy(result, f"forward {part}"), rel=1e-3
    )
