"""What production programs use, captured from JAX: library kernels, offloading, branches and overlap."""

import numpy as np
import pytest
from hlo.texts import hbm_needed, link_bytes, totals

import podsim
from podsim import InputError
from podsim.program import walk

jax = pytest.importorskip("jax", reason="JAX is not installed")

import jax.numpy as jnp  # noqa: E402
from hlo import llama  # noqa: E402
from hlo.meshes import TORUS, array, mesh_of, on_one_chip, run  # noqa: E402
from jax.ad_checkpoint import checkpoint_name  # noqa: E402
from jax.experimental.pallas.ops.tpu import megablox  # noqa: E402
from jax.experimental.pallas.ops.tpu import splash_attention as splash  # noqa: E402
from jax.experimental.pallas.ops.tpu.flash_attention import flash_attention  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402

HEADS, LENGTH, DEPTH = 4, 1024, 128
QKV = [(HEADS, LENGTH, DEPTH)] * 3
BLOCK_FLOPS = 2 * HEADS * 128 * 128 * DEPTH  # One multiply of one block, in every head.
SQUARE = (LENGTH, LENGTH)


def with_gradient(function):
    return jax.value_and_grad(lambda *inputs: function(*inputs).astype(float).sum(), (0, 1, 2))


def kernel_flops(result, kind="attention"):
    return sorted(result.ops.query("kind == @kind").flops)


def splash_with(mask, **blocks):
    sizes = splash.BlockSizes(128, 128, block_q_dkv=128, block_kv_dkv=128, **blocks) if blocks else None
    heads = splash.MultiHeadMask([mask] * HEADS)
    return splash.make_splash_mha(heads, head_shards=1, q_seq_shards=1, block_sizes=sizes)


@pytest.mark.parametrize(
    ("mask", "blocks"),
    [
        (splash.FullMask(SQUARE), 64),
        (splash.CausalMask(SQUARE), 36),
        (splash.LocalMask(SQUARE, (128, 0), 0), 15),
        (splash.splash_attention_mask.ChunkedCausalMask(SQUARE, 256), 12),
    ],
    ids=["full", "causal", "window", "chunks"],
)
def test_splash_attention_skips_masked_blocks(mask, blocks):
    def layers(q, k, v):
        return jax.lax.scan(lambda q, _: (splash_with(mask)(q, k, v), None), q, length=2)[0]

    expected = [multiplies * blocks * BLOCK_FLOPS for multiplies in (2, 2, 3, 3, 4, 4)]
    assert kernel_flops(on_one_chip(with_gradient(layers), *QKV)) == expected


def test_the_large_table_of_a_long_sequence_is_read():
    result = on_one_chip(splash_with(splash.CausalMask((8192, 8192))).__call__, *[(HEADS, 8192, DEPTH)] * 3)
    assert kernel_flops(result) == [2 * (64 * 65 // 2) * BLOCK_FLOPS]


@pytest.mark.parametrize(
    ("mask", "said", "blocks"),
    [
        (splash.FullMask(SQUARE), "full", 64),
        (splash.CausalMask(SQUARE), "causal", 36),
        (splash.LocalMask(SQUARE, (128, 0), 0), 129, 15),
        (splash.LocalMask(SQUARE, (129, 0), 0), 130, 21),
    ],
)
def test_a_mask_that_is_an_argument_is_asked_for(mask, said, blocks):
    def run_with(**figures):
        attend = with_gradient(lambda q, k, v, kernel: kernel(q, k, v))
        program = podsim.from_jax(attend, *inputs, splash_with(mask, use_fused_bwd_kernel=True), **figures)
        return podsim.run({"topology": "v5e-1x1", "program": program})

    inputs = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in QKV]
    with pytest.raises(InputError, match=r"give `masks: {splash_mha_fwd_residuals: causal}`"):
        run_with()
    result = run_with(masks={"pallas_call": said})
    assert kernel_flops(result) == [2 * blocks * BLOCK_FLOPS, 5 * blocks * BLOCK_FLOPS]


def test_splash_backward_kernels_share_only_sequences_between_two_cores():
    def seconds(sequences):
        inputs = [jax.ShapeDtypeStruct((sequences, *shape), jnp.bfloat16) for shape in QKV]
        program = podsim.from_jax(with_gradient(jax.vmap(splash_with(splash.FullMask(SQUARE)))), *inputs)
        kernels = podsim.run({"topology": "v5p-1x1x1", "program": program}).ops.query("kind == 'attention'")
        return kernels.sort_values("flops").time_s.to_numpy()

    assert seconds(2) / seconds(1) == pytest.approx([2, 1, 1], rel=0.1)


@pytest.mark.parametrize(("causal", "forward", "backward"), [(False, 64, 64), (True, 48, 36)])
def test_flash_attention(causal, forward, backward):
    """The forward kernel states no block size, and is taken to use 512."""
    result = on_one_chip(
        with_gradient(lambda *qkv: flash_attention(*qkv, causal=causal)), *[(1, *QKV[0])] * 3
    )
    assert kernel_flops(result) == [
        count * BLOCK_FLOPS for count in (2 * forward, 3 * backward, 4 * backward)
    ]


@pytest.mark.parametrize(
    ("multiply", "share"),
    [
        (lambda x, w: jax.lax.ragged_dot(x, w, jnp.full(8, 512)), 1),
        (lambda x, w: megablox.gmm(x, w, jnp.full(8, 512), jnp.bfloat16), 1),
        (lambda x, w: megablox.gmm(x, w, jnp.full(32, 128), jnp.bfloat16, group_offset=jnp.array(8)), 1 / 4),
    ],
    ids=["ragged_dot", "gmm", "a quarter of the groups"],
)
def test_grouped_multiplies_and_their_gradients(multiply, share):
    both = jax.value_and_grad(lambda x, w: multiply(x, w).astype(float).sum(), (0, 1))
    result = on_one_chip(both, (4096, 256), (8, 256, 512))
    assert kernel_flops(result, "matmul") == [2 * 4096 * 256 * 512 * share] * 3


def test_offloaded_activations_cross_pcie_and_leave_hbm():
    layers, size = 16, 2 * 8192 * 1024

    def step(**where):
        policy = jax.checkpoint_policies.save_and_offload_only_these_names(
            offload_src="device", offload_dst="pinned_host", **where
        )

        def layer(x, w):
            return jnp.tanh(checkpoint_name(x, "input") @ w), None

        def loss(weights, x):
            return jax.lax.scan(jax.checkpoint(layer, policy=policy), x, weights)[0].astype(float).sum()

        return on_one_chip(jax.grad(loss), (layers, 1024, 1024), (8192, 1024))

    kept = step(names_which_can_be_saved=["input"], names_which_can_be_offloaded=[])
    moved = step(names_which_can_be_saved=[], names_which_can_be_offloaded=["input"])
    assert moved.ops.query("unit == 'host'").groupby("kind").size_bytes.sum().to_dict() == {
        "offload": layers * size,
        "reload": layers * size,
    }
    assert moved.time == pytest.approx(2 * layers * size / 16e9, rel=0.05)
    assert hbm_needed(kept) - hbm_needed(moved) == pytest.approx(layers * size, abs=2 * size)


def test_an_argument_on_the_host_moves_once_each_way():
    mesh = mesh_of(data=16)
    state = array(mesh, (16384, 1024), "data")
    state = state.update(sharding=state.sharding.with_memory_kind("pinned_host"))
    step = jax.jit(lambda m: jax.device_put(m, jax.memory.Space.Device) * 2, out_shardings=state.sharding)
    for _ in range(2):  # JAX keeps what it lowered, so that must not be left changed.
        result = run(podsim.from_jax(step, state), mesh)
        assert result.ops.kind.tolist() == ["hlo", "reload", "fusion", "offload"]
        assert hbm_needed(result) == 2 * 1024 * 1024


def test_weights_that_are_not_sharded_stream_from_the_host():
    mesh = mesh_of(data=16)
    weights = array(mesh, (5, *SQUARE))
    weights = weights.update(sharding=weights.sharding.with_memory_kind("pinned_host"))

    def forward(weights, x):
        return jax.lax.scan(lambda x, w: (x @ jax.device_put(w, jax.memory.Space.Device), None), x, weights)

    result = run(podsim.from_jax(forward, weights, array(mesh, SQUARE, "data")), mesh)
    assert result.ops.query("kind == 'reload'").size_bytes.sum() == 5 * 2 * LENGTH**2


def test_a_weighted_sum_of_experts_is_bound_by_hbm():
    """On the arrays, it would be a padded multiply for each token."""
    result = on_one_chip(
        lambda rows, shares: jnp.einsum("tkd,tk->td", rows, shares), (8192, 2, 4096), (8192, 2)
    )
    assert result.time == pytest.approx(3 * 2 * 8192 * 4096 / result.topology.chip.hbm.rate, rel=0.05)


def test_peak_memory_is_near_xlas_own():
    def loss(weights, x):
        return jax.lax.scan(lambda x, w: (jnp.tanh(x @ w[0]) @ w[1], None), x, weights)[0].sum()

    inputs = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((32, 2, 512, 512), (4096, 512))]
    theirs = jax.jit(jax.grad(loss)).lower(*inputs).compile().memory_analysis()
    ours = hbm_needed(
        podsim.run({"topology": "v5e-1x1", "program": podsim.from_jax(jax.grad(loss), *inputs)})
    )
    expected = theirs.argument_size_in_bytes + theirs.output_size_in_bytes + theirs.temp_size_in_bytes
    assert ours == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("owner_travels", [False, True])
@pytest.mark.parametrize("topology", [TORUS, {"chip": "v7x", "shape": "8", "wrap": True}], ids=["v5e", "v7x"])
def test_causal_ring_attention_gives_each_device_its_own_branches(owner_travels, topology):
    mesh, ring = mesh_of(x=16), [(i, (i + 1) % 16) for i in range(16)]

    @jax.shard_map(mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    def attend(block):
        here = jax.lax.axis_index("x")

        def turn(step, state):
            total, block, owner = state
            owner = owner if owner_travels else (here - step) % 16
            total = jax.lax.cond(owner <= here, lambda: total @ block, lambda: total)
            return total, *jax.lax.ppermute((block, owner), "x", ring)

        return jax.lax.fori_loop(0, 16, turn, (block, block, here))[0]

    result = run(podsim.from_jax(attend, array(mesh, (16 * 1024, 1024), "x")), mesh, topology)
    # Device i multiplies i + 1 blocks, and a chip waits for the busier of its devices.
    last_device = {chip: device for device, chip in enumerate(result.placement.grid.tolist())}
    turns = np.array([last_device[chip] + 1 for chip in range(result.topology.chips)])
    assert result.chips.compute_s.to_numpy() == pytest.approx(
        turns * result.chips.compute_s.max() / 16, rel=0.03
    )
    assert totals(result)["flops"] == 16 * 2 * 1024**3


@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint], ids=["saved", "recomputed"])
def test_a_gradient_takes_the_branches_that_its_forward_pass_took(wrap):
    mesh, ring = mesh_of(x=16), [(i, (i + 1) % 16) for i in range(16)]

    @jax.shard_map(mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    def attend(block):
        here = jax.lax.axis_index("x")

        def turn(state, step):
            total, block = state
            total = jax.lax.cond((here - step) % 16 <= here, lambda: total @ block, lambda: total)
            return (total, jax.lax.ppermute(block, "x", ring)), None

        return jax.lax.scan(turn, (block, block), jnp.arange(16))[0][0]

    def loss(x):
        return jax.lax.scan(lambda x, _: (wrap(attend)(x), None), x, length=3)[0].astype(float).sum()

    program = podsim.from_jax(jax.grad(loss), array(mesh, (16 * 1024, 1024), "x"))
    scenario = podsim.Scenario.parse({"topology": TORUS, "program": program})
    flops = np.zeros(16)
    for op, runs, _ in walk(scenario.scripts(scenario.context())[0]):
        if op.kind == "matmul":
            flops[slice(None) if op.chips is None else op.chips] += runs * op.flops
    passes = 4 if wrap is jax.checkpoint else 3
    assert flops.tolist() == [3 * passes * (i + 1) * 2 * 1024**3 for i in range(16)]


def test_a_branch_on_data_is_still_asked_for():
    def f(x):
        return jax.lax.fori_loop(0, 3, lambda _, x: jax.lax.cond(x[0, 0] > 0, lambda: x @ x, lambda: x), x)

    with pytest.raises(InputError, match="give `branches"):
        on_one_chip(f, SQUARE)


@pytest.mark.parametrize("layers", [2, 3, 12])
def test_a_layers_weights_are_gathered_beside_the_layer_before(layers):
    mesh = mesh_of(fsdp=16)

    def forward(weights, x):
        def layer(x, w):
            return x @ jax.lax.with_sharding_constraint(w, jax.NamedSharding(mesh, P())), None

        return jax.lax.scan(layer, x, weights)[0]

    weights, x = array(mesh, (layers, 4096, 4096), None, "fsdp"), array(mesh, (16 * 8192, 4096), "fsdp")
    result = run(podsim.from_jax(forward, weights, x), mesh)
    assert link_bytes(result) == layers * 15 * 2 * 4096**2
    first_gather = result.ops.query("kind == 'all_gather'").time_s.iloc[0]
    assert result.totals()["exposed_communication_s"] == pytest.approx(first_gather, rel=0.2)


@pytest.mark.parametrize(("setting", "combine"), [(False, sum), (True, max)])
def test_a_collective_matmul_takes_the_longer_of_the_two(setting, combine):
    mesh = mesh_of(tensor=16)
    x, w = array(mesh, (4096, 65536), None, "tensor"), array(mesh, (65536, 4096), "tensor")
    result = run(podsim.from_jax(jnp.dot, x, w, collective_matmul=setting), mesh)
    assert result.time == pytest.approx(combine(result.ops.time_s[1:]))


@pytest.mark.thorough
def test_layouts_rank_as_under_the_transformer_step():
    times = []
    for fsdp, tensor in [(16, 1), (4, 4)]:
        mesh = mesh_of(data=1, fsdp=fsdp, tensor=tensor)
        step, arguments = llama.training_step(llama.LLAMA_8B, mesh, 64, 1024)
        same = {"model": llama.LLAMA_8B, "batch": 64, "sequence_length": 1024, "remat": "full"}
        programs = podsim.from_jax(step, *arguments), [{"transformer": same}]
        times.append([run(program, mesh, "v5p-2x2x4").time for program in programs])
    assert np.less(*times).tolist() == [True, True]
    assert [ours / theirs for ours, theirs in times] == pytest.approx([1, 1], abs=0.15)


def test_a_flax_expert_model_is_near_the_transformer_step():
    pytest.importorskip("flax", reason="Flax is not installed")
    from hlo import experts

    mesh = mesh_of(fsdp=4, expert=4)
    step, arguments = experts.training_step(experts.MIXTRAL, mesh, 64, 4096)
    same = {
        "model": experts.MIXTRAL,
        "batch": 64,
        "sequence_length": 4096,
        "remat": "full",
        "offload": "input",
    }
    programs = podsim.from_jax(step, *arguments), [{"transformer": same}]
    for topology in ("v5p-2x2x4", "v6e-4x4", "v7x-2x2x2"):
        ours, theirs = (run(program, mesh, topology) for program in programs)
        assert {"attention", "all_to_all", "offload", "reload"} <= set(ours.ops.kind)
        assert ours.time == pytest.approx(theirs.time, rel=0.15)
