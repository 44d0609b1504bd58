"""A model as users give it: by name, as a Hugging Face `config.json`, or as a mapping of the same keys."""

from collections.abc import Mapping
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.extensible import Extensible, key_of
from podsim.inputs.schema import Count, Model, Whole
from podsim.workloads.transformer.models.config_keys import relevant, squeezed, with_defaults

MAX_LAYERS = 4096
Width = Annotated[Count, Field(le=2**24)]
WidthOrNone = Annotated[Whole, Field(le=2**24)] | None
"""0 and null both mean none."""
LayerType = Literal[
    "full_attention", "sliding_attention", "chunked_attention", "linear_attention", "indexed_attention"
]
_BY_LAYER = ("layer_types", "mlp_layer_types", "no_rope_layers")
_OF_EXPERT_LAYERS = ("moe_intermediate_size", "n_shared_experts", "shared_expert_intermediate_size")


class LayerChanges(Model):
    """What one layer has in place of the rest of the model."""

    head_dim: Width | None = None
    """The width of each of its heads."""
    num_key_value_heads: Width | None = None
    """The number of its key and value heads."""


class ModelConfig(Extensible):
    """A name, a file, or a mapping of Hugging Face keys, which may start from a `base` name or file."""

    model_type: str | None = None
    hidden_size: Width
    num_hidden_layers: Annotated[Count, Field(le=MAX_LAYERS)]
    vocab_size: Width
    tie_word_embeddings: bool | None = None
    max_position_embeddings: Whole = 0
    use_parallel_residual: bool | None = None
    hidden_size_per_layer_input: WidthOrNone = None
    vocab_size_per_layer_input: WidthOrNone = None

    # Attention.
    num_attention_heads: Width
    num_key_value_heads: Width | None = None
    head_dim: Width | None = None
    attention_bias: bool | None = None
    attention_out_bias: bool | None = None
    attn_output_gate: bool | None = None
    use_qk_norm: bool | None = None
    global_head_dim: Width | None = None
    num_global_key_value_heads: Width | None = None
    attention_k_eq_v: bool | None = None
    num_kv_shared_layers: WidthOrNone = None
    per_layer_config: dict[int, LayerChanges] | None = None

    # Which layers see what.
    layer_types: list[LayerType] | None = None
    sliding_window: WidthOrNone = None
    use_sliding_window: bool | None = None
    sliding_window_pattern: Count | None = None
    max_window_layers: WidthOrNone = None
    attention_chunk_size: WidthOrNone = None
    no_rope_layer_interval: Count | None = None
    no_rope_layers: list[bool] | None = None
    full_attention_interval: Count | None = None

    # Latent and linear attention.
    kv_lora_rank: WidthOrNone = None
    q_lora_rank: WidthOrNone = None
    qk_nope_head_dim: Width | None = None
    qk_rope_head_dim: WidthOrNone = None
    v_head_dim: Width | None = None
    index_topk: WidthOrNone = None
    index_n_heads: Width | None = None
    index_head_dim: Width | None = None
    linear_num_key_heads: Width | None = None
    linear_num_value_heads: Width | None = None
    linear_key_head_dim: Width | None = None
    linear_value_head_dim: Width | None = None
    linear_conv_kernel_dim: Width = 4

    # MLPs and experts.
    intermediate_size: Width | None = None
    intermediate_size_mlp: Width | None = None
    hidden_act: str | None = None
    mlp_bias: bool | None = None
    use_double_wide_mlp: bool | None = None
    num_local_experts: Annotated[Whole, Field(le=4096)] | None = None
    num_experts_per_tok: Count | None = None
    moe_intermediate_size: Width | None = None
    n_shared_experts: WidthOrNone = None
    shared_expert_intermediate_size: WidthOrNone = None
    enable_moe_block: bool | None = None
    first_k_dense_replace: WidthOrNone = None
    decoder_sparse_step: Count | None = None
    mlp_only_layers: list[Whole] | None = None
    moe_layers: list[Whole] | None = None
    mlp_layer_types: list[Literal["dense", "sparse"]] | None = None

    # podsim's own keys, for what Hugging Face leaves to a family's code.
    gated_mlp: bool | None = None
    qk_norm: Literal["head", "whole"] | None = None
    norms_per_layer: Annotated[Count, Field(le=16)] = 2
    norm_bias: bool = False
    attention_sinks: bool = False
    learnt_positions: bool = False
    last_layer_is_full: bool = False
    windows_come_first: bool = False

    @classmethod
    def named(cls, name: Any) -> Any:
        models = {squeezed(known): fields for known, fields in named_models().items()}
        if fields := models.get(squeezed(name)):
            return fields
        raise InputError(
            f"{brief(name)} is neither a file nor a model's name; {suggest(name, named_models())}"
        )

    @classmethod
    def file_at(cls, path: Path) -> Path | None:
        return super().file_at(path) or super().file_at(path / "config.json")

    @classmethod
    def from_file(cls, data: Any, folder: Path, opened: tuple[Path, ...]) -> Self:
        if not isinstance(data, Mapping):
            raise InputError("this is not a model's config; it should map keys to values")
        # A file with a `base` was written for podsim, so its unknown keys may well be misspelt.
        fields = data if key_of(data, "base") else relevant(_with_family(data), cls.model_fields, whole=True)
        return super().from_file(fields, folder, opened)

    def changed(self, changes: Mapping[Any, Any]) -> Any:
        """With another number of layers, the lists that have an entry for each are cut or repeated."""
        changes = relevant(changes, type(self).model_fields)
        layers = changes.get("num_hidden_layers")
        if isinstance(layers, int) and 0 < layers <= MAX_LAYERS:
            lists = {key: given for key in _BY_LAYER if (given := getattr(self, key))}
            changes = {key: list(islice(cycle(given), layers)) for key, given in lists.items()} | changes
        return super().changed(changes)

    @classmethod
    def expand(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return with_defaults(relevant(_with_family(data), cls.model_fields))

    @model_validator(mode="after")
    def _lists_cover_the_layers(self) -> Self:
        for key in _BY_LAYER:
            if (given := getattr(self, key)) and len(given) != self.num_hidden_layers:
                raise InputError(
                    f"this lists {len(given)} layers; list all {self.num_hidden_layers} that the model has",
                    key,
                )
        return self

    @model_validator(mode="after")
    def _mixed_keys_all_count(self) -> Self:
        """A family's own configs may hold keys that it does not use, but a mix of keys should not."""
        if self.model_type:
            return self
        if self.sliding_window and self.attention_chunk_size and not self.layer_types:
            raise InputError("there are windows and chunks; say which layers have which in `layer_types`")
        for key in _OF_EXPERT_LAYERS:
            if getattr(self, key) and not self.num_local_experts:
                raise InputError("this has no effect without routed experts; add `num_local_experts`", key)
        return self

    def needed(self, key: str, by: str) -> int:
        """The value of a key that a feature cannot do without."""
        if not (value := getattr(self, key)):
            raise InputError(f"the key {key!r} is missing, and {by} needs it; add it")
        return int(value)


def _with_family(config: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A config that names no family, but has GPT-2's own key for the hidden size, is GPT-2's."""
    others = ("hidden_size", "model_type", "architectures")
    if key_of(config, "n_embd") and not any(config.get(key_of(config, key)) for key in others):
        return {**config, key_of(config, "model_type") or "model_type": "gpt2"}
    return config


@cache
def named_models() -> dict[str, dict[str, Any]]:
    models: dict[str, dict[str, Any]] = Document.read(Path(__file__).with_name("models.yaml")).data
    return models
