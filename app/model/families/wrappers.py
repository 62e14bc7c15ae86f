"""Models that also read images or sound. On text, each is the language model that it wraps."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from heedmap.errors import InputError
from heedmap.model.families.rope_settings import without_mrope
from heedmap.model.schema import parse

# Each wrapper's class, the family of its language model, and defaults that differ from that one's.
WRAPPERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "gemma3": ("Gemma3ForConditionalGeneration", "gemma3_text", {}),
    "gemma4": ("Gemma4ForConditionalGeneration", "gemma4_text", {}),
    "qwen3_5": ("Qwen3_5ForConditionalGeneration", "qwen3_5_text", {}),
    "qwen3_vl": ("Qwen3VLForConditionalGeneration", "qwen3", {"rope_theta": 500_000}),
}


class _Wrapper(Struct):
    text_config: dict[str, Any]
    architectures: tuple[str, ...] = ()
    auto_map: None = None
    quantization_config: None = None
    is_causal: Literal[True] = True


def text_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The config.json that a wrapper's language model would have alone. Any other is unchanged."""
    if (model_type := str(fields.get("model_type"))) not in WRAPPERS:
        return dict(fields)
    own_class, family, defaults = WRAPPERS[model_type]
    if others := set(parse(fields, _Wrapper).architectures) - {own_class}:
        raise InputError(f"config.json: architectures names {min(others)[:80]}, not {own_class}.")
    text: dict[str, Any] = defaults | fields["text_config"]
    if text.get("model_type", family) not in (family, f"{model_type}_text"):
        raise InputError(f"config.json: text_config must describe a {model_type}_text model.")
    text.pop("architectures", None)
    for name in ("tie_word_embeddings", "eos_token_id"):
        if fields.get(name) is not None:
            text[name] = fields[name]
    return without_mrope(text) | {"model_type": family}
