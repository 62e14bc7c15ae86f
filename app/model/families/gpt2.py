"""GPT-2: LayerNorm, learned positions, GELU, biases everywhere and transposed matrices."""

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
from heedmap.model.schema import Count, Positive, parse

NAMES = TensorNames(
    prefix="transformer.",
    embedding="wte",
    positions="wpe",
    final_norm="ln_f",
    layer="h.{}.",
    attention_norm="ln_1",
    qkv=("attn.c_attn",),
    out="attn.c_proj",
    feed_norm="ln_2",
    up=("mlp.c_fc",),
    down="mlp.c_proj",
    transposed=True,
)


class Gpt2Settings(CommonSettings, kw_only=True):
    architectures: tuple[Literal["GPT2LMHeadModel", "GPT2DoubleHeadsModel", "GPT2Model"], ...] = ()
    n_layer: Count
    n_embd: Count
    n_head: Count
    n_positions: Count
    n_inner: Count | None = None
    layer_norm_epsilon: Positive = 1e-5
    tie_word_embeddings: bool = True
    activation_function: Gelu = "gelu_new"
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    add_cross_attention: Literal[False] = False


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, Gpt2Settings)
    width, heads = settings.n_embd, settings.n_head
    head_dim = split_heads(width, heads, "n_head")
    return Config(
        family="gpt2",
        layers=settings.n_layer,
        width=width,
        mlp_width=settings.n_inner or 4 * width,
        heads=heads,
        kv_heads=heads,
        head_dim=head_dim,
        vocabulary=settings.vocab_size,
        positions=settings.n_positions,
        epsilon=settings.layer_norm_epsilon,
        norm="layer",
        activation=GELUS[settings.activation_function],
        attention=uniform_attention(settings.n_layer, head_dim, None),
        tied=settings.tie_word_embeddings,
        biased=frozenset({"qkv", "out", "up", "down"}),
        learned_positions=True,
    )


FAMILY = Family(read_config, NAMES)
