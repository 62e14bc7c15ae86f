"""Qwen2 and Qwen2.5: Llama with biases on query, key and value, which no config key announces."""

from collections.abc import Mapping
from typing import Any, Literal

from heedmap.model.config import Config
from heedmap.model.families import llama
from heedmap.model.families.family import Family
from heedmap.model.schema import parse


class Qwen2Settings(llama.ShapeSettings, kw_only=True):
    architectures: tuple[Literal["Qwen2ForCausalLM", "Qwen2Model"], ...] = ()
    use_sliding_window: Literal[False] = False  # Without it, sliding_window means nothing.


def read_config(fields: Mapping[str, Any]) -> Config:
    return parse(fields, Qwen2Settings).config("qwen2", biased={"qkv"})


FAMILY = Family(read_config, llama.NAMES)
