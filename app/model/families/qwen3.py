"""Qwen3: Llama with a norm on each head's query and key, and heads of their own size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from heedmap.model.config import Config
from heedmap.model.families import llama
from heedmap.model.families.family import Family
from heedmap.model.schema import Count, parse

NAMES = replace(llama.NAMES, query_norm="self_attn.q_norm", key_norm="self_attn.k_norm")


class Qwen3Settings(llama.ShapeSettings, kw_only=True):
    architectures: tuple[Literal["Qwen3ForCausalLM", "Qwen3Model"], ...] = ()
    head_dim: Count = 128
    use_sliding_window: Literal[False] = False


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, Qwen3Settings)
    biased = {"qkv", "out"} if settings.attention_bias else set()
    return replace(settings.config("qwen3", biased), head_norms=True)


FAMILY = Family(read_config, NAMES)
