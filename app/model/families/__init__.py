"""The model families, by the model_type of their config.json."""

from collections.abc import Mapping
from typing import Any

from heedmap.errors import InputError
from heedmap.model.config import Config
from heedmap.model.families import gemma3, gpt2, gpt_neox, llama, mistral, qwen2, qwen3

FAMILIES = {
    "gemma3_text": gemma3.FAMILY,
    "gpt2": gpt2.FAMILY,
    "gpt_neox": gpt_neox.FAMILY,
    "llama": llama.FAMILY,
    "mistral": mistral.FAMILY,
    "qwen2": qwen2.FAMILY,
    "qwen3": qwen3.FAMILY,
}


def read_config(fields: Mapping[str, Any]) -> Config:
    model_type = str(fields.get("model_type") or "missing")
    if model_type not in FAMILIES:
        raise InputError(
            f"config.json: model_type is {model_type[:80]}, and Heedmap runs only "
            f"{', '.join(FAMILIES)}. Choose a model of one of those families."
        )
    return FAMILIES[model_type].read_config(fields)
