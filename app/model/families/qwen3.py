"""Qwen3: Llama with a norm on each head's query and key, and heads of their own size."""

from dataclasses import replace

from app.model.config import Config, Settings
from app.model.families import llama
from app.model.families.family import Family

NAMES = replace(llama.NAMES, query_norm="self_attn.q_norm", key_norm="self_attn.k_norm")


def read_config(settings: Settings) -> Config:
    settings.only("use_sliding_window", False)
    shape = llama.read_shape(settings)
    return replace(
        shape,
        family="qwen3",
        head_size=settings.count("head_dim", 128),
        biased=shape.biased - {"up", "down"},  # Qwen3 has no mlp_bias.
        head_norms=True,
    )


FAMILY = Family(read_config, NAMES, ("Qwen3ForCausalLM", "Qwen3Model"))
