"""The time and the HBM traffic of the kernels that training and serving share, on one device."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from podsim.chip import Chip, Cost, Matmul, kernel, kernels, number_format
from podsim.chip.kernels import ScoreBlock
from podsim.chip.tiles import ceil_div
from podsim.workloads.transformer.architecture import Layer
from podsim.workloads.transformer.attention import Attention, LatentAttention, LinearAttention

BF16 = 2  # The bytes of an activation or a gradient.
ATTENTION_BLOCK = 1024  # Flash attention skips masked scores only in whole blocks.
LINEAR_BACKWARD = 2.5  # Taken as in softmax attention, which has five multiplies for the forward two.
SORTING_PASSES = 4  # A routed token is read and written on its way to an expert, and on its way back.
LINEAR_CHUNK = 64  # Linear attention is quadratic within chunks of this many tokens, as in transformers.


def total(costs: Iterable[Cost]) -> Cost:
    return sum(costs, Cost())


def streaming(device: Chip, size: float) -> Cost:
    """A kernel that only moves `size` bytes to or from HBM."""
    return kernel(device, hbm_bytes=size)


def sorting(device: Chip, rows: int, width: int) -> Cost:
    """Bringing routed tokens into the order of their experts, and back."""
    cost = streaming(device, SORTING_PASSES * BF16 * rows * width)
    return replace(cost, seconds=device.launch + cost.hbm_seconds / device.training.sorting)


def rounding_bytes(dtype: str) -> float:
    """The HBM traffic of rounding one bf16 value for a multiply. An integer's scale takes a pass to find."""
    if dtype == "bf16":
        return 0
    rounded = number_format(dtype)
    return BF16 * (2 if rounded.is_integer else 1) + rounded.bytes


def widths(attention: Attention) -> dict[str, int]:
    """The values for each token of what the attention kernel reads, and of what it writes."""
    is_linear = isinstance(attention, LinearAttention)
    query_heads, value_heads = attention.heads, attention.kv_heads
    if is_linear:
        query_heads, value_heads = value_heads, query_heads
    return {
        "q": query_heads * attention.key_dim,
        "k": attention.kv_heads * attention.key_dim,
        "v": value_heads * attention.value_dim,
        "attention": attention.heads * attention.value_dim,
    }


@lru_cache(maxsize=2**12)
def attention_kernel(
    device: Chip, attention: Attention, sequences: int, queries: int, length: int, backward: bool = False
) -> Cost:
    """For `queries` tokens of each sequence of `length`. They are spread along it, so all see as much."""
    heads, key, value = sequences * attention.heads, attention.key_dim, attention.value_dim
    if isinstance(attention, LinearAttention):
        chunks, size = heads * ceil_div(queries, LINEAR_CHUNK), min(queries, LINEAR_CHUNK)
        shapes = [(size, key, value)] * 3 + [(size, key, size), (size, size, value)] * 2
        arrays = total(Matmul(*shape, batch=chunks).on_arrays(device) for shape in shapes)
        arrays *= LINEAR_BACKWARD if backward else 1
        scores = float(chunks * size**2)
    else:
        # Half a block is wasted along the diagonal, and another half along a window's far edge.
        edges = 2 if attention.mask.window else 1
        seen = min(
            attention.mask.attended(length) + edges * ATTENTION_BLOCK / 2, (length + ATTENTION_BLOCK) / 2
        )
        unmasked = min(1.0, seen / length)
        whole = ScoreBlock(queries, length, key, value)
        arrays = whole.multiplies(device, "fused" if backward else "fwd", heads) * unmasked
        scores = heads * queries * length * unmasked
    if isinstance(attention, LatentAttention) and (index := attention.indexer).heads:
        picking = Matmul(queries, index.dim, length, batch=sequences * index.heads).on_arrays(device) * 0.5
        arrays += picking * (2 if backward else 1)
    # The backward pass reads what the forward one did, and moves as much again of gradients.
    moved = BF16 * sequences * queries * sum(widths(attention).values()) * (2 if backward else 1)
    return kernels.attention(device, arrays + Cost(hbm_bytes=moved), scores, scores / ATTENTION_BLOCK**2)


def elementwise_values(layer: Layer, stream: int, has_rotary: bool) -> int:
    """The values that a token's norms, residual sums, rotary positions and dense activation move in HBM."""
    sizes = widths(layer.attention)
    # A norm reads and writes the stream, and each of two sums reads it twice and writes it.
    values = (2 * layer.norms + 6) * stream + (2 * (sizes["q"] + sizes["k"]) if has_rotary else 0)
    return values + (len(layer.dense_multiplies) * layer.mlp.width if layer.mlp else 0)
