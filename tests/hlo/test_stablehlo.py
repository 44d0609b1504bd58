"""StableHLO text, as `lowered.as_text()` gives it and as partitioners write it."""

import pytest
from hlo.texts import RING, link_bytes, totals
from hlo.texts import run as run_text

from podsim import InputError

jax = pytest.importorskip("jax", reason="JAX is not installed")

import jax.numpy as jnp  # noqa: E402
from hlo.meshes import TORUS, array, mesh_of  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402

SHARD_BYTES, SHARD_FLOPS = 2 * 256**2, 2 * 256**3
GATHER = """
module @gather attributes {%s} {
  func.func @main(%%x: tensor<256x256xbf16>) -> tensor<1024x256xbf16> {
    %%y = stablehlo.dot_general %%x, %%x, contracting_dims = [1] x [0]
      : (tensor<256x256xbf16>, tensor<256x256xbf16>) -> tensor<256x256xbf16>
    %%z = "stablehlo.all_gather"(%%y) {all_gather_dim = 0 : i64,
      replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64> %s
    } : (tensor<256x256xbf16>) -> tensor<1024x256xbf16>
    return %%z : tensor<1024x256xbf16>
  }
}
"""
GLOBAL = ", channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, use_global_device_ids"
REPLICAS = GATHER % ("mhlo.num_replicas = 4 : i32", "")


@pytest.mark.parametrize(
    "text",
    [REPLICAS, GATHER % ("mhlo.num_partitions = 4 : i32", GLOBAL), GATHER % ("", GLOBAL)],
    ids=["replicas", "partitions", "no count"],
)
def test_the_program_of_one_device(text):
    result = run_text(text)
    assert (link_bytes(result), totals(result)["flops"]) == (3 * 4 * SHARD_BYTES, SHARD_FLOPS)


def by_hand(mesh):
    def shard(x, w):
        return jax.lax.psum(x @ w, "b")

    return jax.shard_map(shard, mesh=mesh, in_specs=(P("a", "b"), P("b")), out_specs=P("a"))


@pytest.mark.parametrize("multiply", [by_hand, lambda _: jnp.dot], ids=["shard_map", "shardings"])
def test_a_lowered_function(multiply):
    mesh = mesh_of(a=4, b=4)
    jitted = jax.jit(multiply(mesh), out_shardings=jax.NamedSharding(mesh, P("a")))
    lowered = jitted.lower(array(mesh, (1024, 1024), "a", "b"), array(mesh, (1024, 256), "b"))
    result = run_text(lowered.as_text(debug_info=True), TORUS, dict(mesh.shape))
    assert "dot_general" in result.ops.query("kind == 'matmul'").name.item()
    assert (link_bytes(result), totals(result)["flops"]) == (4 * 2 * 3 * SHARD_BYTES, SHARD_FLOPS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REPLICAS.replace("dot_general", "dot_major"), "line 4: .*dot_major"),
        (REPLICAS[:200], "use the StableHLO just as it was written"),
        (REPLICAS.replace("= 4 : i32", "= 4000000 : i32"), "for 4,000,000 devices"),
    ],
    ids=["no such operation", "cut short", "too many devices"],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        run_text(text, RING)


def test_too_many_devices_to_partition_for():
    mesh = jax.sharding.AbstractMesh((4096,), ("a",))
    text = jax.jit(jnp.negative).trace(array(mesh, (4096,), "a")).lower(lowering_platforms=("tpu",)).as_text()
    with pytest.raises(InputError, match="2,048 CPU devices, not 4,096"):
        run_text(text, "v4-16x16x16")
