"""Gemma 3's text models: sliding and full layers, norms around each block, and a gated GELU."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from heedmap.errors import InputError
from heedmap.model.config import LAYER_LIMIT, Config, LayerAttention
from heedmap.model.families import qwen3
from heedmap.model.families.family import CommonSettings, Family
from heedmap.model.families.rope_settings import RopeSettings, Whole
from heedmap.model.schema import Count, Positive, parse

NAMES = replace(
    qwen3.NAMES,
    attention_post_norm="post_attention_layernorm",
    feed_norm="pre_feedforward_layernorm",
    feed_post_norm="post_feedforward_layernorm",
    gain_offset=1,
)


class _Ropes(Struct, forbid_unknown_fields=True):
    full_attention: RopeSettings = field(default_factory=RopeSettings)
    sliding_attention: RopeSettings = field(default_factory=RopeSettings)


class Gemma3Settings(CommonSettings, kw_only=True):
    architectures: tuple[Literal["Gemma3ForCausalLM", "Gemma3TextModel"], ...] = ()
    num_hidden_layers: Annotated[int, Meta(ge=1, le=LAYER_LIMIT)]
    hidden_size: Count
    intermediate_size: Count
    vocab_size: Count = 262_208
    num_attention_heads: Count = 8
    num_key_value_heads: Count = 4
    head_dim: Count = 256
    query_pre_attn_scalar: Positive = 256
    max_position_embeddings: Count = 131_072
    rms_norm_eps: Positive = 1e-6
    tie_word_embeddings: bool = True
    attention_bias: bool = False
    sliding_window: Count = 4096
    sliding_window_pattern: Count = 6  # every sixth layer is full, unless layer_types says
    layer_types: tuple[Literal["sliding_attention", "full_attention"], ...] = ()
    rope_theta: Positive = 1_000_000
    rope_local_base_freq: Positive = 10_000
    rope_scaling: RopeSettings | None = None  # of the full layers
    rope_parameters: _Ropes = field(default_factory=_Ropes)
    partial_rotary_factor: Whole = 1
    hidden_activation: Literal["gelu_pytorch_tanh", "gelu_new"] = "gelu_pytorch_tanh"
    attn_logit_softcapping: None = None
    final_logit_softcapping: None = None
    use_bidirectional_attention: Literal[False] = False


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, Gemma3Settings)
    return Config(
        family="gemma3_text",
        layers=settings.num_hidden_layers,
        width=settings.hidden_size,
        mlp_width=settings.intermediate_size,
        heads=settings.num_attention_heads,
        kv_heads=settings.num_key_value_heads,
        head_dim=settings.head_dim,
        vocabulary=settings.vocab_size,
        positions=settings.max_position_embeddings,
        epsilon=settings.rms_norm_eps,
        norm="rms",
        activation="geglu",
        attention=_attention(settings),
        tied=settings.tie_word_embeddings,
        biased=frozenset(("qkv", "out") if settings.attention_bias else ()),
        head_norms=True,
        post_norms=True,
        embedding_scale=settings.hidden_size**0.5,
    )


def _attention(settings: Gemma3Settings) -> tuple[LayerAttention, ...]:
    scale, size = settings.query_pre_attn_scalar**-0.5, settings.head_dim
    ropes, layers = settings.rope_parameters, settings.num_hidden_layers
    theta = ropes.full_attention.rope_theta or settings.rope_theta
    full_rope = (settings.rope_scaling or ropes.full_attention).rope(theta, size)
    sliding_rope = ropes.sliding_attention.rope(settings.rope_local_base_freq, size)
    full = LayerAttention(scale, None, full_rope)
    sliding = LayerAttention(scale, settings.sliding_window, sliding_rope)
    if not settings.layer_types:
        pattern = settings.sliding_window_pattern
        return tuple(sliding if (layer + 1) % pattern else full for layer in range(layers))
    if len(settings.layer_types) != layers:
        raise InputError(f"config.json: layer_types must list {layers} layers.")
    return tuple(full if kind == "full_attention" else sliding for kind in settings.layer_types)


FAMILY = Family(read_config, NAMES)
