"""Gemma 3's text models: sliding and full layers, norms around each block, and a gated GELU."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from heedmap.model.config import LAYER_LIMIT, Config, LayerAttention
from heedmap.model.families import qwen3
from heedmap.model.families.family import CommonSettings, Family, require_each_layer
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


class GemmaSettings(CommonSettings, kw_only=True):
    """What Gemma 2, 3 and 4 share."""

    num_hidden_layers: Annotated[int, Meta(ge=1, le=LAYER_LIMIT)]
    hidden_size: Count
    intermediate_size: Count
    num_attention_heads: Count = 8
    num_key_value_heads: Count = 4
    head_dim: Count = 256
    max_position_embeddings: Count = 131_072
    rms_norm_eps: Positive = 1e-6
    tie_word_embeddings: bool = True
    attention_bias: bool = False
    sliding_window: Count = 4096
    layer_types: tuple[Literal["sliding_attention", "full_attention"], ...] = ()
    partial_rotary_factor: Whole = 1
    hidden_activation: Literal["gelu_pytorch_tanh", "gelu_new"] = "gelu_pytorch_tanh"
    final_logit_softcapping: Positive | None = None

    def sliding_layers(self, pattern: int) -> list[bool]:
        """Unless layer_types says, the last of every `pattern` layers is full."""
        if not self.layer_types:
            return [bool((layer + 1) % pattern) for layer in range(self.num_hidden_layers)]
        require_each_layer(self.layer_types, self.num_hidden_layers, "layer_types")
        return [kind == "sliding_attention" for kind in self.layer_types]

    def config(self, family: str, attention: tuple[LayerAttention, ...]) -> Config:
        return Config(
            family=family,
            layers=self.num_hidden_layers,
            width=self.hidden_size,
            mlp_width=self.intermediate_size,
            heads=self.num_attention_heads,
            kv_heads=self.num_key_value_heads,
            head_dim=self.head_dim,
            vocabulary=self.vocab_size,
            positions=self.max_position_embeddings,
            epsilon=self.rms_norm_eps,
            norm="rms",
            activation="geglu",
            attention=attention,
            tied=self.tie_word_embeddings,
            biased=frozenset(("qkv", "out") if self.attention_bias else ()),
            head_norms=True,
            post_norms=True,
            embedding_scale=self.hidden_size**0.5,
            logit_cap=self.final_logit_softcapping or 0,
        )


class Gemma3Settings(GemmaSettings, kw_only=True):
    architectures: tuple[Literal["Gemma3ForCausalLM", "Gemma3TextModel"], ...] = ()
    vocab_size: Count = 262_208
    query_pre_attn_scalar: Positive = 256
    sliding_window_pattern: Count = 6
    rope_theta: Positive = 1_000_000
    rope_local_base_freq: Positive = 10_000
    rope_scaling: RopeSettings | None = None  # of the full layers
    rope_parameters: _Ropes = field(default_factory=_Ropes)
    attn_logit_softcapping: None = None
    final_logit_softcapping: None = None
    use_bidirectional_attention: Literal[False] = False


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, Gemma3Settings)
    scale, size = settings.query_pre_attn_scalar**-0.5, settings.head_dim
    ropes = settings.rope_parameters
    theta = ropes.full_attention.rope_theta or settings.rope_theta
    full_rope = (settings.rope_scaling or ropes.full_attention).rope(theta, size)
    sliding_rope = ropes.sliding_attention.rope(settings.rope_local_base_freq, size)
    full = LayerAttention(scale, None, full_rope)
    sliding = LayerAttention(scale, settings.sliding_window, sliding_rope)
    kinds = settings.sliding_layers(settings.sliding_window_pattern)
    return settings.config("gemma3_text", tuple(sliding if slides else full for slides in kinds))


FAMILY = Family(read_config, NAMES)
