"""Gemma 2: Gemma 3 with one rotation, no norm on the heads, and soft-capped scores and logits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from heedmap.model.config import Config, LayerAttention
from heedmap.model.families import gemma3
from heedmap.model.families.family import Family
from heedmap.model.families.rope_settings import RopeSettings
from heedmap.model.schema import Count, Positive, parse

NAMES = replace(gemma3.NAMES, query_norm="", key_norm="")


class Gemma2Settings(gemma3.GemmaSettings, kw_only=True):
    architectures: tuple[Literal["Gemma2ForCausalLM", "Gemma2Model"], ...] = ()
    vocab_size: Count = 256_000
    max_position_embeddings: Count = 8192
    query_pre_attn_scalar: Positive = 256
    sliding_window_pattern: Literal[2] = 2
    rope_theta: Positive = 10_000
    rope_scaling: RopeSettings | None = None
    rope_parameters: RopeSettings | None = None
    attn_logit_softcapping: Positive | None = None
    use_bidirectional_attention: Literal[False] = False


def read_config(fields: Mapping[str, Any]) -> Config:
    # Leaving these out gives the published values, while null turns a cap off.
    caps = {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}
    settings = parse({**caps, **fields}, Gemma2Settings)
    rotation = settings.rope_scaling or settings.rope_parameters or RopeSettings()
    rope = rotation.rope(settings.rope_theta, settings.head_dim)
    scale, cap = settings.query_pre_attn_scalar**-0.5, settings.attn_logit_softcapping or 0
    attention = tuple(
        LayerAttention(scale, settings.sliding_window if slides else None, rope, cap)
        for slides in settings.sliding_layers(settings.sliding_window_pattern)
    )
    return replace(settings.config("gemma2", attention), head_norms=False)


FAMILY = Family(read_config, NAMES)
