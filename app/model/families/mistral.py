"""Mistral: Llama without biases, and with one sliding window in every layer, or none."""

from collections.abc import Mapping
from typing import Any, Literal

from heedmap.model.config import Config
from heedmap.model.families import llama
from heedmap.model.families.family import Family
from heedmap.model.schema import Count, parse


class MistralSettings(llama.ShapeSettings, kw_only=True):
    architectures: tuple[Literal["MistralForCausalLM", "MistralModel"], ...] = ()
    sliding_window: Count | None = None
    layer_types: None = None


def read_config(fields: Mapping[str, Any]) -> Config:
    # Leaving these out gives Mistral 7B's values, while null turns the feature off.
    settings = parse({"sliding_window": 4096, "num_key_value_heads": 8, **fields}, MistralSettings)
    return settings.config("mistral", biased=set(), window=settings.sliding_window)


FAMILY = Family(read_config, llama.NAMES)
