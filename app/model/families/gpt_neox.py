"""GPT-NeoX, as Pythia uses it: a parallel residual, partial rotation, LayerNorm and exact GELU."""

from collections.abc import Mapping
from typing import Any, Literal

from heedmap.model.config import Config, uniform_attention
from heedmap.model.families.family import (
    GELUS,
    CommonSettings,
    Family,
    Gelu,
    TensorNames,
    split_heads,
)
from heedmap.model.families.rope_settings import PartialRopeSettings, PositiveFraction
from heedmap.model.schema import Count, Positive, parse

NAMES = TensorNames(
    prefix="gpt_neox.",
    embedding="embed_in",
    final_norm="final_layer_norm",
    layer="layers.{}.",
    attention_norm="input_layernorm",
    qkv=("attention.query_key_value",),
    out="attention.dense",
    feed_norm="post_attention_layernorm",
    up=("mlp.dense_h_to_4h",),
    down="mlp.dense_4h_to_h",
    head="embed_out",
    qkv_by_head=True,
)


class NeoxSettings(CommonSettings, kw_only=True):
    architectures: tuple[Literal["GPTNeoXForCausalLM", "GPTNeoXModel"], ...] = ()
    num_hidden_layers: Count
    hidden_size: Count
    intermediate_size: Count
    num_attention_heads: Count
    max_position_embeddings: Count = 2048
    layer_norm_eps: Positive = 1e-5
    hidden_act: Gelu = "gelu"
    attention_bias: bool = True
    use_parallel_residual: bool = True
    tie_word_embeddings: bool = False
    rotary_pct: PositiveFraction = 0.25
    rotary_emb_base: Positive = 10_000
    rope_scaling: PartialRopeSettings | None = None
    rope_parameters: PartialRopeSettings | None = None


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, NeoxSettings)
    heads = settings.num_attention_heads
    head_dim = split_heads(settings.hidden_size, heads, "num_attention_heads")
    rotation = settings.rope_scaling or settings.rope_parameters or PartialRopeSettings()
    rotated = int(head_dim * (rotation.partial_rotary_factor or settings.rotary_pct))
    rope = rotation.rope(settings.rotary_emb_base, rotated)
    attention_biases = ("qkv", "out") if settings.attention_bias else ()
    return Config(
        family="gpt_neox",
        layers=settings.num_hidden_layers,
        width=settings.hidden_size,
        mlp_width=settings.intermediate_size,
        heads=heads,
        kv_heads=heads,
        head_dim=head_dim,
        vocabulary=settings.vocab_size,
        positions=settings.max_position_embeddings,
        epsilon=settings.layer_norm_eps,
        norm="layer",
        activation=GELUS[settings.hidden_act],
        attention=uniform_attention(settings.num_hidden_layers, head_dim, rope),
        tied=settings.tie_word_embeddings,
        biased=frozenset(("up", "down", *attention_biases)),
        parallel_residual=settings.use_parallel_residual,
    )


FAMILY = Family(read_config, NAMES)
