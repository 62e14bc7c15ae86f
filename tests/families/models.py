"""A small seeded model of each newer family, with its config and names as they are published."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from safetensors.numpy import save_file

from heedmap.model.synthetic import RandomTensors
from tests.model.sample_tokenizers import byte_level, install

HERE = Path(__file__).parent
IDS = [(7 + 31 * at * at) % 263 for at in range(150)]
ROWS = [0, 33, 130, 147, 148, 149]  # of IDS, for which transformers' values are stored
HIDDEN = [0, 5, 30, 31, 32, 147]
DELETED = [0, 2, 77, 128, 140]  # each is left out of IDS in turn
TRAINED = ("gemma2", "smollm3", "phi4-mini")  # those whose backward pass has something new
PROMOTING = {"gemma2": (0, 2), "gemma4": (3, 1)}  # a head whose direct logits are stored
ANSWER = tuple(IDS[-4:])

TEMPLATES = sorted(path.stem for path in (HERE / "templates").glob("*.jinja"))
_TURNS = [("user", " Hi there. "), ("assistant", "Hello!"), ("user", "Name a colour.")]
CHATS = {
    "prompt": _TURNS[:1],
    "turns": _TURNS,
    "system": [("system", "Be brief."), *_TURNS],
}

_SHAPE = {
    "num_hidden_layers": 2,
    "hidden_size": 48,
    "intermediate_size": 56,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 265,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-4,
    "pad_token_id": 264,
    "bos_token_id": 260,
    "eos_token_id": 261,
}
_GEMMA = _SHAPE | {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 11}
_PHI = _SHAPE | {"model_type": "phi3", "architectures": ["Phi3ForCausalLM"], "rope_theta": 300.0}
_SLIDING, _FULL, _LINEAR = "sliding_attention", "full_attention", "linear_attention"
_VISION = {"hidden_size": 8, "intermediate_size": 8, "patch_size": 2}
_QWEN_VISION = _VISION | {"depth": 1, "num_heads": 1, "out_hidden_size": 48}
_QWEN_VISION |= {"num_position_embeddings": 4, "deepstack_visual_indexes": []}


@dataclass(frozen=True)
class Published:
    fields: dict
    prefix: str = "model."  # of the language model's tensors
    others: dict = field(default_factory=dict)  # tensors that text never meets, with their shapes

    def save(self, folder):
        source = RandomTensors(self.fields)
        tensors = {
            self.prefix + name.removeprefix("model.") if name.startswith("model.") else name: values
            for name, values in source.to_dict().items()
        }
        tensors |= {name: source.read(name, shape) for name, shape in self.others.items()}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.fields))
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        install(folder, byte_level(), bos_token="<s>")
        return folder


MODELS = {
    "gemma3-vision": Published(
        {
            "model_type": "gemma3",
            "architectures": ["Gemma3ForConditionalGeneration"],
            "text_config": _GEMMA
            | {"model_type": "gemma3_text", "num_hidden_layers": 6}
            | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
            "vision_config": _VISION
            | {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 4},
            "mm_tokens_per_image": 1,
        },
        "language_model.model.",
        {"vision_tower.vision_model.post_layernorm.weight": (8,)},
    ),
    "qwen3-vl": Published(
        {
            "model_type": "qwen3_vl",
            "architectures": ["Qwen3VLForConditionalGeneration"],
            "tie_word_embeddings": False,
            "text_config": _SHAPE
            | {"model_type": "qwen3_vl_text", "head_dim": 16, "rope_theta": 500.0}
            | {
                "rope_scaling": {
                    "rope_type": "default",
                    "mrope_interleaved": True,
                    "mrope_section": [4, 2, 2],
                }
            },
            "vision_config": _QWEN_VISION,
        },
        "model.language_model.",
        {"model.visual.merger.norm.weight": (8,)},
    ),
    # Its caps are low, so that they bend most scores and logits.
    "gemma2": Published(
        _GEMMA
        | {"model_type": "gemma2", "architectures": ["Gemma2ForCausalLM"]}
        | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0}
    ),
    "gemma4": Published(
        {
            "model_type": "gemma4",
            "architectures": ["Gemma4ForConditionalGeneration"],
            "text_config": _SHAPE
            | {"model_type": "gemma4_text", "num_hidden_layers": 5, "num_kv_shared_layers": 2}
            | {"hidden_size": 32, "intermediate_size": 36, "use_double_wide_mlp": True}
            | {"head_dim": 8, "global_head_dim": 16, "sliding_window": 11}
            | {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": 265}
            | {"final_logit_softcapping": 4.0}
            | {"layer_types": [_SLIDING, _SLIDING, _FULL, _SLIDING, _FULL]}
            | {
                "rope_parameters": {
                    _SLIDING: {"rope_type": "default", "rope_theta": 100.0},
                    _FULL: {
                        "rope_type": "proportional",
                        "rope_theta": 2000.0,
                        "partial_rotary_factor": 0.25,
                    },
                }
            },
        },
        "model.language_model.",
        {"model.language_model.layers.4.self_attn.k_norm.weight": (16,)},
    ),
    "qwen3.5": Published(
        {
            "model_type": "qwen3_5",
            "architectures": ["Qwen3_5ForConditionalGeneration"],
            "tie_word_embeddings": True,
            "text_config": _SHAPE
            | {"model_type": "qwen3_5_text", "num_hidden_layers": 4, "hidden_size": 32}
            | {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 48}
            | {"layer_types": [_LINEAR, _FULL, _LINEAR, _FULL], "full_attention_interval": 2}
            | {"linear_num_key_heads": 2, "linear_key_head_dim": 12, "linear_conv_kernel_dim": 4}
            | {"linear_num_value_heads": 4, "linear_value_head_dim": 24}
            | {
                "rope_parameters": {
                    "rope_type": "default",
                    "rope_theta": 500.0,
                    "partial_rotary_factor": 0.25,
                    "mrope_interleaved": True,
                    "mrope_section": [2, 2, 2],
                }
            },
            "vision_config": _QWEN_VISION | {"out_hidden_size": 32},
        },
        "model.language_model.",
        {"model.visual.merger.norm.weight": (8,)},
    ),
    "smollm3": Published(
        _SHAPE
        | {"model_type": "smollm3", "architectures": ["SmolLM3ForCausalLM"], "rope_theta": 500.0}
        | {"num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0]}
    ),
    "phi3": Published(
        _PHI
        | {"sliding_window": 19, "original_max_position_embeddings": 512}
        | {"auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}}
    ),
    "phi4-mini": Published(
        _PHI
        | {"hidden_size": 64, "partial_rotary_factor": 0.75, "tie_word_embeddings": True}
        | {"max_position_embeddings": 4096, "original_max_position_embeddings": 160}
        | {
            "rope_scaling": {
                "type": "longrope",
                "short_factor": [1.0, 1.1, 1.3, 1.6, 2.0, 2.5],
                "long_factor": [1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
            }
        }
    ),
}
