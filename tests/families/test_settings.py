"""What the newer families' configs may say, and what is refused by name."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.errors import InputError
from heedmap.model.families import read_config
from tests.families.models import MODELS
from tests.model.test_config import JSON


def changed(name, change):
    fields = MODELS[name].fields
    if "text_config" in fields and "text_config" in change:
        return fields | {"text_config": fields["text_config"] | change["text_config"]}
    return fields | change


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("smollm3", {"no_rope_layers": [1, 0]}, "no_rope_layers must list 4"),
        ("smollm3", {"sliding_window": 8, "use_sliding_window": True}, "sliding_window"),
        ("smollm3", {"rope_scaling": {"rope_type": "yarn", "factor": 2.0}}, "yarn"),
        ("phi3", {"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "auto_map"),
        ("phi3", {"lm_head_bias": True}, "lm_head_bias"),
        ("phi4-mini", {"partial_rotary_factor": 0.5}, "short_factor must list 4"),
        ("gemma3-vision", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("gemma3-vision", {"architectures": ["Gemma3ForSequenceClassification"]}, "architectures"),
        ("gemma3-vision", {"text_config": {"model_type": "llama"}}, "text_config"),
        ("gemma3-vision", {"text_config": {"hidden_activation": "silu"}}, "hidden_activation"),
        ("gemma2", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma4", {"text_config": {"attention_k_eq_v": True}}, "attention_k_eq_v"),
        ("gemma4", {"text_config": {"enable_moe_block": True}}, "mixture of experts"),
        ("gemma4", {"text_config": {"use_bidirectional_attention": "all"}}, "use_bidirectional"),
        ("gemma4", {"text_config": {"num_kv_shared_layers": 3}}, "num_kv_shared_layers"),
        (
            "gemma4",
            {"text_config": {"per_layer_config": {"2": {"head_dim": 16}}}},
            "per_layer_config",
        ),
        ("qwen3.5", {"text_config": {"attn_output_gate": False}}, "attn_output_gate"),
        ("qwen3.5", {"text_config": {"linear_num_value_heads": 6}}, "linear_num_value_heads"),
        ("qwen3.5", {"text_config": {"layer_types": ["linear_attention"] * 4}}, "layer_types"),
        ("qwen3.5", {"model_type": "qwen3_5_moe", "text_config": {"num_experts": 8}}, "of experts"),
        ("smollm3", {"model_type": "qwen3_moe", "num_experts": 128}, "mixture of experts"),
        ("smollm3", {"model_type": "mixtral", "num_local_experts": 8}, "mixture of experts"),
        ("qwen3-vl", {"text_config": {"num_experts": 128}}, "mixture of experts"),
    ],
)
def test_it_is_refused_by_name(name, change, named):
    with pytest.raises(InputError, match=named):
        read_config(changed(name, change))


def test_longrope_ends_where_its_angles_would_switch():
    assert read_config(MODELS["phi4-mini"].fields).token_limit == 160


def test_a_first_layer_without_rotation_has_no_table_of_positions():
    config = read_config(changed("smollm3", {"no_rope_layers": [0, 1, 1, 1]}))
    assert config.attention[0].rope is None and not config.learned_positions


def test_both_spellings_of_gemma_4s_larger_heads_mean_the_same():
    newer = {
        "global_head_dim": None,
        "per_layer_config": {"02": {"head_dim": 16}, "04": {"head_dim": 16}},
    }
    assert read_config(changed("gemma4", {"text_config": newer})) == read_config(
        changed("gemma4", {})
    )


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(MODELS)), st.data(), JSON)
def test_any_value_of_any_field_is_read_or_refused_cleanly(name, data, value):
    fields = MODELS[name].fields
    inner = data.draw(st.sampled_from(sorted(fields.get("text_config", fields))))
    changes = [{"text_config": {inner: value}}] if "text_config" in fields else []
    outer = fields | {data.draw(st.sampled_from(sorted(fields))): value}
    for changed_fields in (outer, *(changed(name, change) for change in changes)):
        try:
            config = read_config(changed_fields)
        except InputError as error:
            assert str(error).startswith("config.json")
        else:
            assert min(config.layers, config.head_dim, config.key_width, config.token_limit) > 0


@pytest.mark.parametrize("name", ["gemma3-vision", "gemma4", "qwen3.5"])
def test_a_language_model_saved_alone_is_the_same(name):
    fields = MODELS[name].fields
    assert read_config(fields["text_config"] | {"tie_word_embeddings": True}) == read_config(fields)
