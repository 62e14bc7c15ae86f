"""Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: Llama with joined projections, and perhaps LongRoPE."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from heedmap.errors import InputError
from heedmap.model.config import Config, PairScaling, Rope
from heedmap.model.families import llama
from heedmap.model.families.family import Family
from heedmap.model.families.rope_settings import PositiveFraction
from heedmap.model.schema import Count, Positive, parse

NAMES = replace(llama.NAMES, qkv=("self_attn.qkv_proj",), up=("mlp.gate_up_proj",))

_Kind = Literal["default", "longrope", "su"]
_Length = Annotated[int, Meta(ge=2, lt=2**31)]


class _Rope(Struct, forbid_unknown_fields=True):
    rope_type: _Kind | None = None
    type: _Kind = "default"
    rope_theta: Positive | None = None
    partial_rotary_factor: PositiveFraction | None = None
    original_max_position_embeddings: _Length | None = None
    short_factor: tuple[Positive, ...] = ()
    long_factor: tuple[Positive, ...] = ()
    factor: Positive | None = None
    attention_factor: Positive | None = None

    @property
    def is_long(self) -> bool:
        return (self.rope_type or self.type) != "default"


class _PublishedCode(Struct):
    """Microsoft's checkpoints still name their own copy of the code that transformers now has."""

    AutoModelForCausalLM: Literal["modeling_phi3.Phi3ForCausalLM"]


class Phi3Settings(llama.ShapeSettings, kw_only=True):
    architectures: tuple[Literal["Phi3ForCausalLM", "Phi3Model"], ...] = ()
    auto_map: _PublishedCode | None = None  # type: ignore[assignment]
    rms_norm_eps: Positive = 1e-5
    sliding_window: Count | None = None
    layer_types: None = None
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    lm_head_bias: Literal[False] = False
    partial_rotary_factor: PositiveFraction = 1
    original_max_position_embeddings: _Length = 4096
    rope_scaling: _Rope | None = None  # type: ignore[assignment]
    rope_parameters: _Rope | None = None  # type: ignore[assignment]

    @property
    def rotation(self) -> _Rope:
        return self.rope_scaling or self.rope_parameters or _Rope()

    def rope(self, head_dim: int) -> Rope:
        own = self.rotation
        size = int(head_dim * (own.partial_rotary_factor or self.partial_rotary_factor))
        rope = Rope(own.rope_theta or self.rope_theta, size)
        if not own.is_long:
            return rope
        if len(own.short_factor) != size // 2:
            raise InputError(f"config.json: short_factor must list {size // 2} numbers.")
        original = self.original_max_position_embeddings
        stretch = max(1, own.factor or self.max_position_embeddings / original)
        gain = own.attention_factor or math.sqrt(1 + math.log(stretch, original))
        return replace(rope, scaling=PairScaling(own.short_factor), gain=gain)


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, Phi3Settings)
    config = settings.config("phi3", set(), settings.sliding_window)
    if not settings.rotation.is_long:
        return config
    # One token past this length, LongRoPE turns every earlier key by other angles. An edit across
    # it would be credited with that change, so the model ends there.
    switch = settings.original_max_position_embeddings
    return replace(config, positions=min(config.positions, switch))


FAMILY = Family(read_config, NAMES)
