import json
import random

import pytest

from podsim import InputError
from podsim.workloads.transformer.models import building
from podsim.workloads.transformer.models.attention import LatentAttention, LinearAttention, Mask
from podsim.workloads.transformer.models.config import ModelConfig, named_models
from podsim.workloads.transformer.models.config_keys import families

LLAMA = named_models()["llama-3.1-8b"]
PLAIN = {key: value for key, value in LLAMA.items() if key != "model_type"}
GPT2 = {
    "model_type": "gpt2",
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "n_positions": 1024,
    "vocab_size": 50257,
}


def build(model, folder=None):
    return building.build(ModelConfig.parse(model, folder) if folder else ModelConfig.parse(model))


# The counts of the published checkpoints.
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("llama-3.1-8b", 8_030_261_248),
        ("Llama3.1-70B", 70_553_706_496),
        ("llama-3.1-405b", 405_853_388_800),
        ("llama-2-70b", 68_976_648_192),
        ("llama-2-7b", 6_738_415_616),
        ("mistral-7b", 7_241_732_096),
        ("qwen3-8b", 8_190_735_360),
        ("qwen3-32b", 32_762_123_264),
        ("mixtral-8x7b", 46_702_792_704),
        ("mixtral-8x22b", 140_630_071_296),
        ("deepseek-v3", 671_026_404_352),
        ("gpt-oss-120b", 116_829_156_672),
        ("qwen3-235b-a22b", 235_093_634_560),
        ("qwen3-30b-a3b", 30_532_122_624),
        # transformers' counts for the language models of these.
        ("llama-4-scout", 107_769_861_120),
        ("llama-4-maverick", 400_711_848_960),
        ("glm-5", 743_911_199_232),
        ("qwen3.5-35b-a3b", 34_660_610_688),
        ("gemma-4-e2b", 4_628_569_344),
        ("gemma-4-e4b", 7_463_013_376),
        ("gemma-4-26b", 25_233_141_760),
        ("gemma-4-31b", 30_697_345_280),
        (PLAIN, 8_030_261_248),
        (GPT2, 124_439_808),
        (GPT2 | {"n_inner": None, "activation_function": "gelu_new"}, 124_439_808),
    ],
)
def test_parameter_counts(model, parameters):
    assert build(model).parameters == parameters


@pytest.mark.parametrize(
    ("model", "billions", "digits"),
    [
        ("palm-540b", 540.35, 1),
        ("palm-62b", 62.5, 2),
        ("mt-nlg-530b", 530, 0),
        ("gpt3-175b", 175, 0),
        ("gemma-3-12b", 12, 0),
        ("gemma-3-27b", 27, 0),
        ("kimi-k2", 1026, 0),
        ("gpt-oss-20b", 20.91, 2),
    ],
)
def test_counts_that_papers_round(model, billions, digits):
    assert build(model).parameters / 1e9 == pytest.approx(billions, abs=0.5 * 10**-digits)


# The parameters of the model that transformers 5.27 builds from each `model_type` alone.
DEFAULT_COUNTS = {
    "llama": 6_738_415_616,
    "granite": 6_738_415_616,
    "mistral": 7_241_732_096,
    "ministral": 7_241_732_096,
    "ministral3": 8_489_553_920,
    "mixtral": 46_702_792_704,
    "granitemoe": 37_039_116_288,
    "phi3": 3_821_079_552,
    "olmo2": 6_888_624_128,
    "olmo3": 6_888_624_128,
    "olmoe": 13_361_612_800,
    "cohere": 34_980_831_232,
    "cohere2": 34_980_831_232,
    "seed_oss": 28_921_040_896,
    "gpt2": 124_439_808,
    "gpt_neox": 20_554_567_680,
    "gpt_oss": 116_829_156_672,
    "gemma": 8_537_680_896,
    "gemma2": 2_614_341_888,
    "gemma3": 2_628_658_432,
    "gemma4": 5_077_177_856,
    "qwen2": 12_049_846_272,
    "qwen2_vl": 72_706_203_648,
    "qwen2_5_vl": 72_706_203_648,
    "qwen2_moe": 14_315_784_192,
    "qwen3": 12_049_461_248,
    "qwen3_vl": 12_049_461_248,
    "qwen3_moe": 15_350_731_776,
    "qwen3_vl_moe": 13_485_121_536,
    "qwen3_vl_moe_text": 13_485_121_536 - 151_936 * 2048,  # The same, with its head tied.
    "qwen3_5": 8_953_803_264,
    "qwen3_5_moe": 34_660_610_688,
    "qwen3_next": 79_674_391_296,
    "llama4": 107_769_861_120,
    "minimax_m2": 228_689_748_992,
    "deepseek_v2": 38_612_307_968,
    "deepseek_v3": 671_026_404_352,
    "deepseek_v32": 671_877_929_216,
    "mistral4": 118_972_826_624,
    "glm4": 9_400_279_040,
    "glm4_moe": 103_481_200_640,
    "glm4_moe_lite": 29_943_390_976,
    "glm_moe_dsa": 743_911_199_232,
}
STATED = {"deepseek_v2": {"num_experts_per_tok": 6}, "gemma4": {"hidden_size_per_layer_input": 256}}


def test_omitted_keys_take_the_defaults_of_transformers():
    assert set(families()) - set(DEFAULT_COUNTS) == {"gpt3", "kimi_k2"}
    found = {name: build({"model_type": name} | STATED.get(name, {})).parameters for name in DEFAULT_COUNTS}
    assert found == DEFAULT_COUNTS


@pytest.mark.parametrize(("outer", "tied"), [({}, False), ({"tie_word_embeddings": True}, True)])
@pytest.mark.parametrize("inner", [{}, {"tie_word_embeddings": True}])
def test_the_whole_of_qwen3_vl_moe_says_whether_it_is_tied(outer, inner, tied):
    text = {"model_type": "qwen3_vl_moe_text", **inner}
    assert build({"model_type": "qwen3_vl_moe", "text_config": text, **outer}).tied == tied


def pattern(model):
    def letter(attention):
        if isinstance(attention, LinearAttention):
            return "l"
        return "w" if attention.mask.window else "c" if attention.mask.chunk else "f"

    return "".join(letter(layer.attention) for layer in build(model).layers)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"model_type": "mistral"}, "wwwwww"),
        ({"model_type": "mistral", "sliding_window": None}, "ffffff"),
        ({"model_type": "mistral", "layer_types": ["full_attention", "sliding_attention"] * 3}, "fwfwfw"),
        ({"model_type": "gemma2"}, "wfwfwf"),
        ({"model_type": "gemma3_text"}, "wwwwwf"),
        ({"model_type": "llama4_text"}, "cccfcc"),
        ({"model_type": "llama4_text", "no_rope_layers": [0, 1, 1, 1, 1, 0]}, "fccccf"),
        ({"model_type": "qwen2", "max_window_layers": 4}, "ffffff"),
        ({"model_type": "qwen2", "max_window_layers": 4, "use_sliding_window": True}, "ffffww"),
        ({"model_type": "qwen2_moe", "use_sliding_window": True}, "wfwfwf"),
        ({"model_type": "qwen2_moe", "max_window_layers": 4, "use_sliding_window": True}, "wfwfff"),
        ({"model_type": "qwen3_next"}, "lllfll"),
    ],
)
def test_which_layers_see_what(keys, expected):
    assert pattern({"num_hidden_layers": 6} | keys) == expected


def test_a_mapping_with_no_family_may_mix_the_keys_of_any():
    latent = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
    experts = {
        "n_routed_experts": 16,
        "top_k_experts": 2,
        "moe_intermediate_size": 256,
        "n_shared_experts": 2,
    }
    first, second, *_ = build(PLAIN | latent | experts | {"first_k_dense_replace": 1}).layers
    assert isinstance(first.attention, LatentAttention) and first.attention.cache_width == 512 + 64
    assert (first.experts, first.mlp.width) == (None, 14336)
    assert (second.experts.count, second.experts.per_token, second.mlp.width) == (16, 2, 512)


def test_a_multimodal_config_gives_its_language_model():
    outer = {"architectures": ["Gemma3ForConditionalGeneration"], "vision_config": {"num_hidden_layers": 27}}
    model = outer | {"text_config": {"num_hidden_layers": 12}, "tie_word_embeddings": False}
    assert pattern(model) == "wwwwwf" * 2 and not build(model).tied


def test_fewer_layers_of_a_base_keep_its_pattern():
    base = {
        "model_type": "gpt_oss",
        "num_hidden_layers": 2,
        "layer_types": ["full_attention", "sliding_attention"],
    }
    assert pattern({"base": base, "num_hidden_layers": 3}) == "fwf"


@pytest.mark.parametrize("keys", [{"gated_mlp": 0}, {"hidden_act": "gelu"}, {"model_type": "gpt2"}])
def test_an_mlp_without_a_gate_has_two_matrices(keys):
    assert [each.makes for each in build(PLAIN | keys).layers[0].dense_multiplies] == ["up", "down"]


def test_a_config_file_or_its_folder_gives_the_same_model(tmp_path):
    whole = LLAMA | {"rope_scaling": {"factor": 8.0}, "rms_norm_eps": 1e-5, "sliding_window": None}
    (tmp_path / "config.json").write_text(json.dumps(whole, indent="\t"), encoding="utf-8-sig")
    assert {build(source, tmp_path).parameters for source in ("config.json", ".", whole)} == {8_030_261_248}
    assert len(build({"base": "config.json", "num_hidden_layers": 2}, tmp_path).layers) == 2


def test_a_window_limits_attention():
    # The first 4,096 tokens see 2,048 keys on average, and the others 4,096.
    assert Mask(window=4096).attended(8192) == 3072
    assert pattern(LLAMA | {"sliding_window": 4096, "use_sliding_window": False}) == "f" * 32


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hybrid_override_pattern": "M-M*"}, "does not model hybrid_override_pattern"),
        ({"mamba_d_state": 16, "torch_dtype": "bfloat16"}, "does not model mamba_d_state"),
        ({"model_type": "llama", "cross_attention_layers": [3]}, "does not model cross_attention_layers"),
        ({"is_encoder_decoder": True}, "does not model is_encoder_decoder"),
        ({"moe_layer_freq": 2}, "does not model moe_layer_freq"),
        ({"layer_types": ["mamba"] * 32}, "'mamba' is not valid"),
        ({"layer_types": ["full_attention"]}, "list all 32"),
        ({"layer_types": ["sliding_attention"] * 32}, "'sliding_window' is missing"),
        ({"model_type": "t5"}, "architecture 't5'"),
        ({"architectures": ["MambaForCausalLM"]}, "architecture 'Mamba'"),
        ({"kv_lora_rank": 512}, "latent attention needs it"),
        ({"num_experts_per_tok": 2}, "'num_local_experts' is missing"),
        ({"num_local_experts": 8, "num_experts_per_tok": 9}, "from 1 to 8"),
        ({"num_key_value_heads": 5}, "does not divide"),
        ({"num_local_expert": 8}, "did you mean 'num_local_experts'"),
        ({"n_layer": 3}, "contradicts"),
        ({"num_hidden_layers": 10**9}, "4096"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        build(PLAIN | changes)


def test_damaged_configs_give_a_model_or_a_message():
    chance, values = random.Random(0), [None, 0, -1, 1.5, "x", [], {}, [[1]], True, 10**30, 7]
    keys = [*ModelConfig.model_fields, "architectures", "n_embd", "base", "decoder_sparse_step", 3]
    refused = 0
    for _ in range(500):
        try:
            model = build(LLAMA | {key: chance.choice(values) for key in chance.sample(keys, 2)})
            assert model.parameters > 0
        except InputError:
            refused += 1
    assert 0 < refused < 500


@pytest.mark.parametrize(
    "keys",
    [
        {"kv_channels": 64},
        {"num_query_groups": 2},
        {"d_ff": 128},
        {"attention_type": "linear"},
        {"n_shared_experts": 2},
        {"sliding_window": 128, "attention_chunk_size": 256},
    ],
)
def test_with_no_family_a_key_that_would_be_passed_over_is_refused(keys):
    with pytest.raises(InputError, match=f"{next(iter(keys))}|layer_types"):
        build(PLAIN | keys)


def test_with_no_family_keys_that_only_change_values_are_passed_over():
    keys = {"attn_logit_softcapping": 50, "query_pre_attn_scalar": 256, "attention_dropout": 0.1}
    assert build(PLAIN | keys).parameters == build(PLAIN).parameters
