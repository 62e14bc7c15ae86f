"""Qwen2 and Qwen2.5: Llama with biases on query, key and value, which no config key announces."""

from dataclasses import replace

from app.model.config import Config, Settings
from app.model.families import llama
from app.model.families.family import Family


def read_config(settings: Settings) -> Config:
    settings.only("use_sliding_window", False)  # Without it, sliding_window means nothing.
    return replace(llama.read_shape(settings), family="qwen2", biased=frozenset({"qkv"}))


FAMILY = Family(read_config, llama.NAMES, ("Qwen2ForCausalLM", "Qwen2Model"))
