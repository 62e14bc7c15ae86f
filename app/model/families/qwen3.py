"""Qwen3: Llama with a norm on each head's query and key, and heads of their own size."""

from dataclasses import replace

from app.model.config import Config, Settings
from app.model.families import llama, qwen2
from app.model.families.family import Family

NAMES = replace(llama.NAMES, query_norm="self_attn.q_norm", key_norm="self_attn.k_norm")


def read_config(settings: Settings) -> Config:
    qwen2.refuse_sliding_window(settings)
    return replace(
        llama.read_config(settings),
        family="qwen3",
        head_size=settings.count("head_dim", 128),
        head_norms=True,
    )


FAMILY = Family(read_config, NAMES)
