"""From a config's keys to a list of layers."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from podsim.inputs.errors import InputError
from podsim.workloads.transformer.models.architecture import Architecture, Experts, Layer, Mlp
from podsim.workloads.transformer.models.attention import (
    Attention,
    Indexer,
    LatentAttention,
    LinearAttention,
    Mask,
    SoftmaxAttention,
)
from podsim.workloads.transformer.models.config import LayerChanges, LayerType, ModelConfig


def build(config: ModelConfig) -> Architecture:
    distinct: dict[Any, Layer] = {}
    layers = [_layer(config, index) for index in range(config.num_hidden_layers)]
    own_input = config.hidden_size_per_layer_input or 0
    return Architecture(
        hidden=config.hidden_size,
        vocab=config.vocab_size,
        layers=tuple(distinct.setdefault(tuple(vars(layer).values()), layer) for layer in layers),
        tied=bool(config.tie_word_embeddings),
        positions=config.max_position_embeddings if config.learnt_positions else 0,
        own_input_rows=config.vocab_size_per_layer_input or config.vocab_size,
        small_parameters=_norm(config) + own_input,
    )


def _buildable(config: ModelConfig) -> ModelConfig:
    build(config)
    return config


ModelSpec = Annotated[
    ModelConfig,
    BeforeValidator(lambda value: value, json_schema_input_type=str | ModelConfig),
    AfterValidator(_buildable),
]
"""The type of a step's `model`."""


def _layer(config: ModelConfig, index: int) -> Layer:
    hidden, own_input = config.hidden_size, config.hidden_size_per_layer_input or 0
    attention, experts = _attention(config, index), _experts(config, index)
    mlp = _shared_mlp(config, experts) if experts else _dense_mlp(config, index)
    norms = config.norms_per_layer + bool(own_input)
    small = _small_parameters(config, attention)
    if experts:
        small += experts.count if config.mlp_bias else 0
        small += hidden if config.shared_expert_intermediate_size else 0  # The shared expert's gate.
    if experts and config.enable_moe_block:
        norms += 3  # One before the experts, and one after each branch.
        small += hidden + experts.count  # The router's scales.
    is_parallel = bool(config.use_parallel_residual)
    return Layer(
        hidden, attention, mlp, experts, is_parallel, norms, own_input, small + norms * _norm(config)
    )


def _layer_type(config: ModelConfig, index: int) -> LayerType:
    def is_every(period: int | None) -> bool:
        return bool(period) and (index + 1) % (period or 1) == 0

    if config.last_layer_is_full and index == config.num_hidden_layers - 1:
        return "full_attention"
    if config.layer_types:
        return config.layer_types[index]
    if config.full_attention_interval or config.linear_num_value_heads:
        return "full_attention" if is_every(config.full_attention_interval) else "linear_attention"
    if config.attention_chunk_size:
        rotary = config.no_rope_layers
        is_full = not rotary[index] if rotary else is_every(config.no_rope_layer_interval)
        return "full_attention" if is_full else "chunked_attention"
    if not config.sliding_window or config.use_sliding_window is False:
        return "full_attention"
    # Qwen's key counts the layers that come before the windows or, in Qwen2-MoE, those that may have one.
    is_early = index < (config.max_window_layers or 0)
    is_full = is_every(config.sliding_window_pattern) or is_early != config.windows_come_first
    return "full_attention" if is_full else "sliding_attention"


def _attention(config: ModelConfig, index: int) -> Attention:
    kind = _layer_type(config, index)
    if kind == "linear_attention":
        keys = ("num_value_heads", "num_key_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim")
        return LinearAttention(*(config.needed(f"linear_{key}", kind) for key in keys))
    mask = Mask(
        window=config.needed("sliding_window", kind) if kind == "sliding_attention" else None,
        chunk=config.needed("attention_chunk_size", kind) if kind == "chunked_attention" else None,
    )
    latent_keys = (config.kv_lora_rank, config.q_lora_rank, config.qk_nope_head_dim, config.index_topk)
    if any(latent_keys) or kind == "indexed_attention":
        return _latent(config, mask)
    return _softmax(config, index, mask, is_full=kind == "full_attention")


def _latent(config: ModelConfig, mask: Mask) -> LatentAttention:
    rank, plain, values = (
        config.needed(key, "latent attention") for key in ("kv_lora_rank", "qk_nope_head_dim", "v_head_dim")
    )
    indexer = Indexer()
    if config.index_topk:
        indexer = Indexer(
            *(config.needed(key, "`index_topk`") for key in ("index_n_heads", "index_head_dim"))
        )
        mask = Mask(window=config.index_topk)
    rotary, query_rank = config.qk_rope_head_dim or 0, config.q_lora_rank or None
    return LatentAttention(config.num_attention_heads, query_rank, rank, plain, rotary, values, mask, indexer)


def _softmax(config: ModelConfig, index: int, mask: Mask, is_full: bool) -> SoftmaxAttention:
    heads, hidden = config.num_attention_heads, config.hidden_size
    own = LayerChanges()
    if config.per_layer_config is not None:
        own = config.per_layer_config.get(index, own)
    elif is_full:
        own = LayerChanges(
            head_dim=config.global_head_dim, num_key_value_heads=config.num_global_key_value_heads
        )
    kv_heads = own.num_key_value_heads or config.num_key_value_heads or heads
    dim = own.head_dim or config.head_dim
    if heads % kv_heads:
        raise InputError(
            f"{kv_heads} does not divide the {heads} attention heads; take a divisor", "num_key_value_heads"
        )
    if dim is None and hidden % heads and config.model_type is None:
        raise InputError(
            f"{heads} heads do not divide the hidden size, {hidden}; give `head_dim`", "num_attention_heads"
        )
    dim = dim or max(1, hidden // heads)
    if config.v_head_dim not in (None, dim):
        raise InputError(
            "only latent attention may have values of their own width; remove this", "v_head_dim"
        )
    keys_are_values = bool(config.attention_k_eq_v) and is_full
    has_gate = bool(config.attn_output_gate)
    return SoftmaxAttention(
        heads, kv_heads, dim, mask, has_gate, keys_are_values, _borrows_cache(config, index)
    )


def _borrows_cache(config: ModelConfig, index: int) -> bool:
    return index >= max(1, config.num_hidden_layers - (config.num_kv_shared_layers or 0))


def _experts(config: ModelConfig, index: int) -> Experts | None:
    count = config.num_local_experts or 0
    if not count and (config.num_experts_per_tok or 1) > 1 and config.enable_moe_block is not False:
        raise InputError("the key 'num_local_experts' is missing; add it")
    if count < 2 or config.enable_moe_block is False or not _is_sparse(config, index):
        return None
    if not 0 < (per_token := config.num_experts_per_tok or 0) <= count:
        raise InputError(f"give `num_experts_per_tok`, from 1 to {count}", "num_experts_per_tok")
    return Experts(count, per_token, _mlp(config, config.moe_intermediate_size))


def _is_sparse(config: ModelConfig, index: int) -> bool:
    if config.mlp_layer_types:
        return config.mlp_layer_types[index] == "sparse"
    if config.moe_layers is not None:
        return index in config.moe_layers
    return (
        index >= (config.first_k_dense_replace or 0)
        and index not in (config.mlp_only_layers or ())
        and (index + 1) % (config.decoder_sparse_step or 1) == 0
    )


def _dense_mlp(config: ModelConfig, index: int) -> Mlp:
    mlp = _mlp(config, config.intermediate_size_mlp)
    return (
        _mlp(config, 2 * mlp.width) if config.use_double_wide_mlp and _borrows_cache(config, index) else mlp
    )


def _shared_mlp(config: ModelConfig, experts: Experts) -> Mlp | None:
    """What every token of an expert layer goes through. Several shared experts are one wide one."""
    if config.enable_moe_block:
        return _mlp(config, None)
    width = config.shared_expert_intermediate_size or (config.n_shared_experts or 0) * experts.each.width
    return _mlp(config, width) if width else None


def _mlp(config: ModelConfig, width: int | None) -> Mlp:
    """One of `width`, or else of the config's `intermediate_size`."""
    gated = config.gated_mlp
    if gated is None:
        activation = "silu" if config.model_type else (config.hidden_act or "silu").lower()
        gated = bool(re.search("silu|swish|glu|gelu_pytorch_tanh", activation))
    if not (width := width or config.intermediate_size):
        width = config.needed("intermediate_size", "a gated MLP") if gated else 4 * config.hidden_size
    return Mlp(width, gated, bool(config.mlp_bias))


def _small_parameters(config: ModelConfig, attention: Attention) -> int:
    """The norms and biases within attention."""
    match attention:
        case LinearAttention():
            return attention.convolution * attention.convolved + 2 * attention.heads + attention.value_dim
        case LatentAttention():
            return (attention.query_rank or 0) + attention.rank + 2 * attention.indexer.dim
    *inward, out = attention.multiplies(config.hidden_size)
    has_out_bias = config.attention_bias if config.attention_out_bias is None else config.attention_out_bias
    biases = sum(each.outputs for each in inward if config.attention_bias) + (
        out.outputs if has_out_bias else 0
    )
    normed = [each for each in inward if each.makes != "v"]
    norms = {"head": len(normed) * attention.key_dim, "whole": sum(each.outputs for each in normed), None: 0}
    # Llama 4's norm of queries and keys has no weights.
    kind = config.qk_norm or ("head" if config.use_qk_norm and config.model_type != "llama4" else None)
    return biases + norms[kind] + (attention.heads if config.attention_sinks else 0)


def _norm(config: ModelConfig) -> int:
    return config.hidden_size * (2 if config.norm_bias else 1)
