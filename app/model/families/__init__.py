"""The model families, by the model_type of their config.json."""

from collections.abc import Mapping
from typing import Any

from heedmap.errors import InputError
from heedmap.model.config import Config
from heedmap.model.families import (
    gemma2,
    gemma3,
    gemma4,
    gpt2,
    gpt_neox,
    llama,
    mistral,
    phi3,
    qwen2,
    qwen3,
    qwen3_5,
    smollm3,
)
from heedmap.model.families.wrappers import WRAPPERS, text_fields

FAMILIES = {
    "gemma2": gemma2.FAMILY,
    "gemma3_text": gemma3.FAMILY,
    "gemma4_text": gemma4.FAMILY,
    "gpt2": gpt2.FAMILY,
    "gpt_neox": gpt_neox.FAMILY,
    "llama": llama.FAMILY,
    "mistral": mistral.FAMILY,
    "phi3": phi3.FAMILY,
    "qwen2": qwen2.FAMILY,
    "qwen3": qwen3.FAMILY,
    "qwen3_5_text": qwen3_5.FAMILY,
    "smollm3": smollm3.FAMILY,
}
_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts", "enable_moe_block")


def read_config(fields: Mapping[str, Any]) -> Config:
    model_type = str(fields.get("model_type") or "missing")
    for part in (fields, fields.get("text_config")):
        if isinstance(part, Mapping) and any(map(part.get, _EXPERTS)):
            raise InputError(
                f"config.json describes a mixture of experts ({model_type[:80]}), which Heedmap "
                "does not run. Choose a dense model."
            )
    if model_type not in FAMILIES and model_type not in WRAPPERS:
        raise InputError(
            f"config.json: model_type is {model_type[:80]}, and Heedmap runs only "
            f"{', '.join(sorted({*FAMILIES, *WRAPPERS}))}. Choose a model of one of those families."
        )
    text = text_fields(fields)
    return FAMILIES[text["model_type"]].read_config(text)
