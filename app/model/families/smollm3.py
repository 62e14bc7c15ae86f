"""SmolLM3: Llama with no rotation in every fourth layer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from heedmap.model.config import Config
from heedmap.model.families import llama
from heedmap.model.families.family import Family, require_each_layer
from heedmap.model.schema import Count, Positive, parse


class SmolLm3Settings(llama.LlamaSettings, kw_only=True):
    architectures: tuple[Literal["SmolLM3ForCausalLM", "SmolLM3Model"], ...] = ()  # type: ignore[assignment]
    rope_theta: Positive = 2_000_000
    tie_word_embeddings: bool = True
    no_rope_layer_interval: Count = 4
    no_rope_layers: tuple[Literal[0, 1], ...] = ()  # Despite its name, 1 marks those that rotate.


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse({"num_key_value_heads": 4, **fields}, SmolLm3Settings)
    config = settings.config("smollm3", settings.biased)
    rotates = settings.no_rope_layers or [
        (layer + 1) % settings.no_rope_layer_interval for layer in range(config.layers)
    ]
    require_each_layer(rotates, config.layers, "no_rope_layers")
    usual = config.attention[0]
    attention = tuple(usual if turns else replace(usual, rope=None) for turns in rotates)
    return replace(config, attention=attention)


FAMILY = Family(read_config, llama.NAMES)
