"""What the newer families' configs may say, and what is refused by name."""

import pytest

from heedmap.errors import InputError
from heedmap.model.families import read_config
from tests.families.models import MODELS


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
