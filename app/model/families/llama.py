"""Llama, which SmolLM2 also uses: RMSNorm, rotary positions, grouped queries and SwiGLU."""

from collections.abc import Mapping
from typing import Any, Literal

from heedmap.model.config import Config, Rope, uniform_attention
from heedmap.model.families.family import CommonSettings, Family, TensorNames
from heedmap.model.families.rope_settings import RopeSettings, Whole
from heedmap.model.schema import Count, Positive, parse

NAMES = TensorNames(
    prefix="model.",
    embedding="embed_tokens",
    final_norm="norm",
    layer="layers.{}.",
    attention_norm="input_layernorm",
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    out="self_attn.o_proj",
    feed_norm="post_attention_layernorm",
    up=("mlp.gate_proj", "mlp.up_proj"),
    down="mlp.down_proj",
)


class ShapeSettings(CommonSettings, kw_only=True):
    """What the families that build on Llama share with it."""

    num_hidden_layers: Count
    hidden_size: Count
    intermediate_size: Count
    num_attention_heads: Count
    max_position_embeddings: Count
    num_key_value_heads: Count | None = None
    head_dim: Count | None = None
    rms_norm_eps: Positive = 1e-6
    tie_word_embeddings: bool = False
    attention_bias: bool = False
    hidden_act: Literal["silu", "swish"] = "silu"
    layer_types: tuple[Literal["full_attention"], ...] | None = None
    partial_rotary_factor: Whole = 1
    rope_theta: Positive = 10_000.0
    rope_scaling: RopeSettings | None = None
    rope_parameters: RopeSettings | None = None

    def rope(self, head_dim: int) -> Rope:
        settings = self.rope_scaling or self.rope_parameters or RopeSettings()
        return settings.rope(self.rope_theta, head_dim)

    def config(self, family: str, biased: set[str], window: int | None = None) -> Config:
        head_dim = self.head_dim or self.hidden_size // self.num_attention_heads
        rope = self.rope(head_dim)
        return Config(
            family=family,
            layers=self.num_hidden_layers,
            width=self.hidden_size,
            mlp_width=self.intermediate_size,
            heads=self.num_attention_heads,
            kv_heads=self.num_key_value_heads or self.num_attention_heads,
            head_dim=head_dim,
            vocabulary=self.vocab_size,
            positions=self.max_position_embeddings,
            epsilon=self.rms_norm_eps,
            norm="rms",
            activation="swiglu",
            attention=uniform_attention(self.num_hidden_layers, head_dim, rope, window),
            tied=self.tie_word_embeddings,
            biased=frozenset(biased),
        )


class LlamaSettings(ShapeSettings, kw_only=True):
    architectures: tuple[Literal["LlamaForCausalLM", "LlamaModel"], ...] = ()
    mlp_bias: bool = False
    sliding_window: None = None

    @property
    def biased(self) -> set[str]:
        biased = {"qkv", "out"} if self.attention_bias else set()
        return biased | {"up", "down"} if self.mlp_bias else biased


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, LlamaSettings)
    return settings.config("llama", settings.biased)


FAMILY = Family(read_config, NAMES)
