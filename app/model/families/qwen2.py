"""Qwen2 and Qwen2.5: Llama with biases on query, key and value, which no config key announces."""

from dataclasses import replace

from app.model.config import Config, Settings
from app.model.families import llama
from app.model.families.family import Family


def refuse_sliding_window(settings: Settings) -> None:
    settings.only("use_sliding_window", False)
    settings.only("layer_types", ["full_attention"] * settings.count("num_hidden_layers"))


def read_config(settings: Settings) -> Config:
    refuse_sliding_window(settings)
    return replace(llama.read_config(settings), family="qwen2", biased=frozenset({"qkv"}))


FAMILY = Family(read_config, llama.NAMES)
