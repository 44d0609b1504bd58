"""From the keys of any config to those that podsim reads, in one spelling. Refuses what it cannot model."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.schema import plain_word

_SYNONYMS = {
    "hidden_size": ("n_embd",),
    "intermediate_size": ("n_inner",),
    "num_hidden_layers": ("n_layer",),
    "num_attention_heads": ("n_head",),
    "num_key_value_heads": ("num_kv_heads", "n_kv_heads"),
    "max_position_embeddings": ("n_positions",),
    "hidden_act": ("activation_function", "hidden_activation"),
    "attention_bias": ("qkv_bias",),
    "use_parallel_residual": ("parallel_attn",),
    "sliding_window_pattern": ("_sliding_window_pattern", "layer_switch"),
    "num_local_experts": ("num_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token", "top_k_experts"),
    "n_shared_experts": ("num_shared_experts",),
    "decoder_sparse_step": ("interleave_moe_layer_step",),
}
_SPELLINGS = {word: name for name, words in _SYNONYMS.items() for word in words}

# Keys that show a mapping to be a whole config, whose many other keys have no bearing on time.
_FILE_MARKS = {"architectures", "transformers_version", "torch_dtype", "bos_token_id", "initializer_range"}
# A key that is not read is refused if it has one of these words and is switched on, unless it is harmless.
_CHANGES_THE_MODEL = re.compile(
    r"expert|moe|mamba|ssm|state_size|lora|rank|window|swa_|chunk|heads?\b|head_dim|intermediate|ffn|layer|block|"
    r"encoder|cross_att|multi_query|bidirectional|linear_|conv|compress|index_|attn_type|altup|hc_mult"
)
# With no family, nothing says what else a config's code reads. So these words count too, even for text.
_MAY_CHANGE_THE_MODEL = re.compile(r"attention|attn|mlp|kv|query|gqa|^d_|embed|decoder_architecture")
_HARMLESS = re.compile(
    r"rope|rotary|drop|eps|loss|aux|jitter|router|scal|dtype|token|init|norm|mtp|nextn|bias|vision|audio|image|"
    r"softcap|softmax|temperature|multiplier|clip|upcast|implementation|"
    r"video|projector|^_|^qk_head_dim$|^chunk_size_feed_forward$"
)
# Keys of features that are not modelled, with the one value that switches each off.
_OFF = {"attn_type_list": 1, "indexer_types": "full", "moe_layer_freq": 1, "index_topk_freq": 1}
_SWITCHED_ON_IN_WORDS = {"hybrid_override_pattern", "index_topk_pattern", "layers_block_type"}


def relevant(config: Mapping[Any, Any], known: Collection[str], whole: bool = False) -> dict[str, Any]:
    """The keys of `config` that are `known`. Unless it is a `whole` config, a likely slip is an error."""
    plain = _text_part(config)
    if family := _family_of(plain):
        plain["model_type"] = family
    whole = whole or bool(_FILE_MARKS & plain.keys())
    fields: dict[str, Any] = {}
    for key, value in plain.items():
        if (name := _SPELLINGS.get(key, key)) in known:
            if fields.setdefault(name, value) != value:
                raise InputError(f"this contradicts another spelling of {name!r}; keep one", key)
            continue
        absent = [] if whole or key in _OFF else [each for each in (*known, *_SPELLINGS) if each not in plain]
        if close := get_close_matches(str(key), absent, n=1, cutoff=0.85):
            raise InputError(f"unknown key {brief(key)}; did you mean {close[0]!r}?", str(key))
        if _changes_the_model(str(key), value, has_family=bool(family)):
            raise InputError(
                f"podsim does not model {key}: {brief(value)}; remove the key to time the model without it",
                key,
            )
    return fields


def with_defaults(fields: Mapping[str, Any]) -> dict[str, Any]:
    return families().get(fields.get("model_type") or "", {}) | dict(fields)


def squeezed(name: Any) -> str:
    return re.sub(r"[-_.\s]", "", str(name).lower())


@cache
def families() -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = Document.read(Path(__file__).with_name("families.yaml")).data
    return found


def _changes_the_model(key: str, value: Any, has_family: bool) -> bool:
    if key in _OFF:
        return any(each not in (_OFF[key], None) for each in (value if isinstance(value, list) else [value]))
    if key == "use_bidirectional_attention":
        return value in (True, "all")  # Not "vision", which leaves text causal.
    if not value or _HARMLESS.search(key):
        return False
    if not has_family and _MAY_CHANGE_THE_MODEL.search(key):
        return True
    return key in _SWITCHED_ON_IN_WORDS if isinstance(value, str) else bool(_CHANGES_THE_MODEL.search(key))


def _text_part(config: Mapping[Any, Any]) -> dict[Any, Any]:
    """A multimodal config's language model. Its family and its tying may be given outside it."""
    outer = {plain_word(key): value for key, value in config.items()}
    if (text := outer.pop("text_config", None)) is None:
        return outer
    if not isinstance(text, Mapping):
        raise InputError(f"{brief(text)} is not a config; it should map keys to values", "text_config")
    inherited = {key: outer[key] for key in ("model_type", "tie_word_embeddings") if key in outer}
    fields = {"architectures": outer.get("architectures")} | inherited | _text_part(text)
    if f"{outer.get('model_type')}_text" in families():  # Its text part's tying holds only if that is alone.
        fields |= {"tie_word_embeddings": False} | inherited
    return fields


def _family_of(config: Mapping[str, Any]) -> str | None:
    """The model's family, from `model_type` or else from a class name such as LlamaForCausalLM."""
    classes = config.get("architectures") or []
    first = str(classes[0] if isinstance(classes, list) and classes else classes or "")
    name = config.get("model_type") or re.sub(r"For[A-Z]\w+$|LMHeadModel$", "", first)
    if not name:
        return None
    names = {squeezed(family): family for family in families()}
    if family := names.get(squeezed(name)) or names.get(squeezed(name).removesuffix("text")):
        return family
    raise InputError(
        f"podsim does not model the architecture {brief(name)}; {suggest(name, families())}",
        "model_type" if config.get("model_type") else "architectures",
    )
