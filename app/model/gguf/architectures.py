"""Settings that only some of llama.cpp's architectures have, as a config.json would hold them.

Each reader takes what it reads out of the file's settings, so that the rest can be refused.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType as Type

from heedmap.model.families.gemma4 import STILL
from heedmap.model.gguf.file import GgufFile

Fields = dict[str, Any]
SHORT_FACTORS, LONG_FACTORS = "rope_factors_short.weight", "rope_factors_long.weight"
ROPE_FACTORS = "rope_freqs.weight"
_GEMMA2_27B_LAYERS = 46
_FOR_IMAGES = (
    *("n_deepstack_layers", "rope.dimension_sections"),
    *("mrope_sections", "rope.mrope_section", "rope.mrope_interleaved"),  # Ollama's names
    *("image_token_id", "vision_start_token_id", "vision_end_token_id"),
)


def _gemma2(file: GgufFile, own: Fields) -> Fields:
    # The file does not hold the scale of attention; only the largest model's is unusual.
    shared_out = own["embedding_length"] // own["attention.head_count"]
    largest = own["block_count"] == _GEMMA2_27B_LAYERS
    caps = ("attn_logit_softcapping", "final_logit_softcapping")
    return {name: own.pop(name) or None for name in caps if name in own} | {
        "query_pre_attn_scalar": shared_out if largest else own["attention.key_length"]
    }


def _gemma4(file: GgufFile, own: Fields) -> Fields:
    kinds, widths = own["attention.sliding_window_pattern"], own["feed_forward_length"]
    widths = widths if isinstance(widths, list) else [widths]
    factors = np.array(_factors(file, ROPE_FACTORS))
    turning = int((factors < STILL / 2).sum())
    if (factors[:turning] != 1).any() or 2 * len(factors) != own["attention.key_length"]:
        raise file.damaged(f"{ROPE_FACTORS} does not fit the model")
    head_dim = own.pop("attention.key_length_swa")
    for name in ("attention.value_length_swa", "rope.dimension_count_swa"):
        if own.get(name) == head_dim:
            del own[name]
    full = {"rope_type": "proportional", "rope_theta": own["rope.freq_base"]}
    return {
        "head_dim": head_dim,
        "global_head_dim": own["attention.key_length"],
        # Only the larger models, whose keys are their values, have more than one such number.
        "attention_k_eq_v": isinstance(own["attention.head_count_kv"], list),
        "num_key_value_heads": int(np.max(own["attention.head_count_kv"])),
        "intermediate_size": widths[0],
        "use_double_wide_mlp": widths[-1] > widths[0],
        "num_kv_shared_layers": own.pop("attention.shared_kv_layers", 0),
        "hidden_size_per_layer_input": own.pop("embedding_length_per_layer_input"),
        "vocab_size_per_layer_input": file.tensors["token_embd.weight"].shape[0],
        "final_logit_softcapping": own.pop("final_logit_softcapping", 0) or None,
        "layer_types": ["sliding_attention" if slides else "full_attention" for slides in kinds],
        "rope_parameters": {
            "full_attention": full | {"partial_rotary_factor": _share(turning, len(factors))},
            "sliding_attention": {"rope_theta": own.get("rope.freq_base_swa")},
        },
    }


def _qwen3_vl(file: GgufFile, own: Fields) -> Fields:
    for name in _FOR_IMAGES:
        own.pop(name, None)
    return {}


def _qwen3_5(file: GgufFile, own: Fields) -> Fields:
    _qwen3_vl(file, own)
    if not own.pop("ssm.v_head_reordered", True):
        raise ValueError("ssm.v_head_reordered is off")
    # The last blocks may only guess further tokens ahead, which changes no answer.
    layers = own["block_count"] - own.pop("nextn_predict_layers", 0)
    recurs, heads = (
        own.pop("attention.recurrent_layers", [])[:layers],
        own.pop("ssm.time_step_rank"),
    )
    return {
        "num_hidden_layers": layers,
        "num_key_value_heads": int(np.max(own["attention.head_count_kv"])),  # Ollama lists them.
        "layer_types": ["linear_attention" if one else "full_attention" for one in recurs],
        "full_attention_interval": own.pop("full_attention_interval", None),
        "linear_conv_kernel_dim": own.pop("ssm.conv_kernel"),
        "linear_key_head_dim": own.pop("ssm.state_size"),
        "linear_value_head_dim": own.pop("ssm.inner_size") // heads,
        "linear_num_key_heads": own.pop("ssm.group_count"),
        "linear_num_value_heads": heads,
        "partial_rotary_factor": _share(own["rope.dimension_count"], own["attention.key_length"]),
    }


def _smollm3(file: GgufFile, own: Fields) -> Fields:
    rotates = own.pop("attention.rope_pattern", ())
    return {"no_rope_layers": list(map(int, rotates))}


def _phi3(file: GgufFile, own: Fields) -> Fields:
    head_dim = own["embedding_length"] // own["attention.head_count"]
    fields = {
        "partial_rotary_factor": _share(own["rope.dimension_count"], head_dim),
        "sliding_window": own.pop("attention.sliding_window", None) or None,
        "original_max_position_embeddings": own.get("rope.scaling.original_context_length"),
    }
    gain = own.pop("rope.scaling.attn_factor", None)
    if SHORT_FACTORS not in file.tensors:
        return fields
    short, long = _factors(file, SHORT_FACTORS), _factors(file, LONG_FACTORS)
    rope = {"rope_type": "longrope", "short_factor": short, "long_factor": long}
    return fields | {"rope_scaling": rope | {"attention_factor": gain or 1.0}}


def _share(rotated: int, head_dim: int) -> float:
    """The half keeps a share such as 7/25 from being rounded down to one dimension fewer."""
    return min(1, (rotated + 0.5) / head_dim)


def _factors(file: GgufFile, name: str) -> list[float]:
    tensor = file.tensors[name]
    if tensor.type != Type.F32 or len(tensor.shape) != 1:
        raise file.damaged(f"{name} does not fit the model")
    return list(file.read_rows(tensor).view(np.float32).tolist())


def _gpt_neox(file: GgufFile, own: Fields) -> Fields:
    head_dim = own["embedding_length"] // own["attention.head_count"]
    return {"rotary_pct": _share(own["rope.dimension_count"], head_dim)}


OWN_SETTINGS: dict[str, Callable[[GgufFile, Fields], Fields]] = {
    "gemma2": _gemma2,
    "gemma4": _gemma4,
    "gptneox": _gpt_neox,
    "phi3": _phi3,
    "qwen35": _qwen3_5,
    "qwen3vl": _qwen3_vl,
    "smollm3": _smollm3,
}
