"""Settings that only some of llama.cpp's architectures have, as a config.json would hold them.

Each reader takes what it reads out of the file's settings, so that the rest can be refused.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType as Type

from heedmap.model.gguf.file import GgufFile

Fields = dict[str, Any]
SHORT_FACTORS, LONG_FACTORS = "rope_factors_short.weight", "rope_factors_long.weight"


def _qwen3_vl(file: GgufFile, own: Fields) -> Fields:
    for name in ("rope.dimension_sections", "n_deepstack_layers"):  # They act only on images.
        own.pop(name, None)
    return {}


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
    "gptneox": _gpt_neox,
    "phi3": _phi3,
    "qwen3vl": _qwen3_vl,
    "smollm3": _smollm3,
}
