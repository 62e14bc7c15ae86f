"""A setting that would change the result is implemented, or refused by name."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.errors import InputError
from heedmap.model.families import read_config
from tests.engine.small_models import (
    GEMMA3,
    GPT2,
    LLAMA,
    LLAMA3_ROPE,
    MISTRAL,
    MODELS,
    NEOX,
    QWEN2,
    QWEN3,
)

ROTARY = [
    ({"hidden_act": "gelu"}, "hidden_act"),
    ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
    ({"rope_scaling": {"type": "longrope", "factor": 2.0}}, 'type to "longrope"'),
    ({"rope_scaling": {"type": "linear"}}, "lacks factor"),
    ({"rope_scaling": {"rope_type": "yarn", "factor": 4.0}}, 'rope_type to "yarn"'),
    ({"rope_parameters": {"rope_type": "dynamic"}}, 'rope_type to "dynamic"'),
    ({"rope_parameters": {"partial_rotary_factor": 0.25}}, "partial_rotary_factor"),
    ({"rope_parameters": {"full_attention": {"rope_theta": 1e6}}}, "full_attention"),
    ({"rope_scaling": {"type": "default", "mrope_section": [2, 2, 2]}}, "mrope_section"),
    ({"rope_scaling": LLAMA3_ROPE | {"factor": None}}, "factor"),
    ({"rope_scaling": LLAMA3_ROPE | {"high_freq_factor": 1}}, "high_freq_factor"),
    ({"rope_scaling": "llama3"}, "rope_scaling"),
    ({"num_key_value_heads": 4}, "num_key_value_heads"),
    ({"head_dim": 7}, "head_dim"),
    ({"hidden_size": "72"}, "hidden_size"),
    ({"num_hidden_layers": 10**12}, "num_hidden_layers"),
    ({"rms_norm_eps": float("nan")}, "rms_norm_eps"),
    ({"rope_theta": 10**400}, "rope_theta"),
]
ANY_FAMILY = [
    ({"model_type": "mamba"}, "model_type is mamba"),
    ({"model_type": None}, "model_type is missing"),
    ({"architectures": ["LlamaForSequenceClassification"]}, "architectures"),
    ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "auto_map"),
    ({"quantization_config": {"bits": 4}}, "quantization_config.*original model"),
    ({"vocab_size": "300"}, "vocab_size.*whole number"),
    ({"is_causal": False}, "is_causal"),
    ({"pruned_heads": {"0": [1]}}, "pruned_heads"),
    ({"vocab_size": None}, "vocab_size"),
    ({"tie_word_embeddings": "false"}, "tie_word_embeddings"),
]
REFUSED = [
    *((base, *row) for base in (LLAMA, QWEN2, QWEN3, MISTRAL) for row in ROTARY),
    *((base, *row) for base in (LLAMA, QWEN2, QWEN3, GPT2, MISTRAL, NEOX) for row in ANY_FAMILY),
    *((GEMMA3, *row) for row in ANY_FAMILY if row[1] != "vocab_size"),
    (LLAMA, {"sliding_window": 64}, "sliding_window"),
    (QWEN2, {"use_sliding_window": True}, "use_sliding_window"),
    (QWEN3, {"use_sliding_window": True}, "use_sliding_window"),
    (GPT2, {"activation_function": "relu"}, "activation_function"),
    (GPT2, {"scale_attn_weights": False}, "scale_attn_weights"),
    (GPT2, {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    (GPT2, {"add_cross_attention": True}, "add_cross_attention"),
    (GPT2, {"n_head": 7}, "n_head"),
    (NEOX, {"hidden_act": "relu"}, "hidden_act"),
    (NEOX, {"rotary_pct": 0.3}, "must be even"),
    (NEOX, {"rotary_pct": 2}, "rotary_pct"),
    (NEOX, {"num_attention_heads": 7}, "num_attention_heads"),
    (GEMMA3, {"hidden_activation": "silu"}, "hidden_activation"),
    (GEMMA3, {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    (GEMMA3, {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
    (GEMMA3, {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
    (GEMMA3, {"layer_types": ["full_attention"]}, "layer_types"),
    (GEMMA3, {"rope_parameters": {"rope_theta": 5}}, "rope_theta"),
    (GEMMA3, {"num_hidden_layers": 10**9}, "num_hidden_layers"),
]


@pytest.mark.parametrize(("base", "change", "named"), REFUSED)
def test_it_is_refused_by_name(base, change, named):
    with pytest.raises(InputError, match=named):
        read_config(base | change)


def test_settings_that_change_nothing_are_passed_over():
    harmless = {
        "architectures": ["Qwen2ForCausalLM"],
        "attention_dropout": 0.1,
        "hidden_act": "silu",
        "layer_types": ["full_attention"] * 2,
        "max_window_layers": 21,
        "rope_scaling": None,
        "sliding_window": 32_768,
        "torch_dtype": "bfloat16",
        "use_sliding_window": False,
    }
    assert read_config(QWEN2 | harmless) == read_config(QWEN2)
    assert read_config(QWEN3 | {"mlp_bias": True}) == read_config(QWEN3)


def test_both_spellings_of_rope_mean_the_same():
    older = read_config(LLAMA | {"rope_theta": 500, "rope_scaling": LLAMA3_ROPE})
    assert older == read_config(LLAMA | {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 500}})
    assert older != read_config(LLAMA | {"rope_theta": 500})


def test_both_spellings_of_gemmas_layers_mean_the_same():
    newer = {name: value for name, value in GEMMA3.items() if not name.startswith("rope")} | {
        "sliding_window_pattern": None,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 2000},
            "sliding_attention": {"rope_type": "default", "rope_theta": 100},
        },
    }
    assert read_config(newer) == read_config(GEMMA3)


def test_mistral_has_a_window_unless_it_is_null():
    silent = {name: value for name, value in MISTRAL.items() if name != "sliding_window"}
    assert read_config(silent).attention[0].window == 4096
    assert read_config(MISTRAL | {"sliding_window": None}).attention[0].window is None


def test_the_limit_is_8192_tokens_or_the_models_own():
    assert read_config(LLAMA).token_limit == 128
    assert read_config(LLAMA | {"max_position_embeddings": 32_768}).token_limit == 8192


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)
NAMES = sorted({name for base, change, _ in REFUSED for name in base | change})


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(MODELS)), st.sampled_from(NAMES), JSON)
def test_any_value_of_any_field_is_read_or_refused_cleanly(model, name, value):
    try:
        config = read_config(MODELS[model].fields | {name: value})
    except InputError as error:
        assert str(error).startswith("config.json")
    else:
        assert min(config.layers, config.head_dim, config.key_width, config.token_limit) > 0
