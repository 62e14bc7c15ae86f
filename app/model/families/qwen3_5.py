"""Qwen3.5, dense: three layers in four are Gated DeltaNet, and the fourth gates its attention."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from heedmap.errors import InputError
from heedmap.model.config import Config, DeltaNet, Rope
from heedmap.model.families import llama, qwen3
from heedmap.model.families.family import DeltaNames, Family, require_each_layer
from heedmap.model.families.rope_settings import (
    PartialRopeSettings,
    PositiveFraction,
    without_mrope,
)
from heedmap.model.schema import Count, parse

NAMES = replace(
    qwen3.NAMES,
    gain_offset=1,
    delta=DeltaNames(
        qkv="linear_attn.in_proj_qkv",
        gates="linear_attn.in_proj_z",
        strengths="linear_attn.in_proj_b",
        decays="linear_attn.in_proj_a",
        convolution="linear_attn.conv1d",
        norm="linear_attn.norm",
        out="linear_attn.out_proj",
        log_rate="linear_attn.A_log",
        decay_bias="linear_attn.dt_bias",
    ),
)

_StateDim = Annotated[int, Meta(ge=1, le=256)]  # A head's state must fit a thread's own memory.


class Qwen35Settings(llama.ShapeSettings, kw_only=True):
    architectures: tuple[Literal["Qwen3_5ForCausalLM", "Qwen3_5TextModel"], ...] = ()
    head_dim: Count = 256
    num_key_value_heads: Count = 4
    attention_bias: Literal[False] = False
    attn_output_gate: Literal[True] = True
    output_gate_type: Literal["silu", "swish"] = "silu"
    layer_types: tuple[Literal["linear_attention", "full_attention"], ...] = ()  # type: ignore[assignment]
    full_attention_interval: Count = 4
    linear_conv_kernel_dim: Literal[4] = 4
    linear_key_head_dim: _StateDim = 128
    linear_value_head_dim: _StateDim = 128
    linear_num_key_heads: Count = 16
    linear_num_value_heads: Count = 32
    partial_rotary_factor: PositiveFraction = 0.25
    rope_scaling: PartialRopeSettings | None = None
    rope_parameters: PartialRopeSettings | None = None

    def rope(self, head_dim: int) -> Rope:
        own = self.rope_scaling or self.rope_parameters or PartialRopeSettings()
        share = own.partial_rotary_factor or self.partial_rotary_factor
        return own.rope(self.rope_theta, int(head_dim * share))


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(without_mrope(fields), Qwen35Settings)
    config = settings.config("qwen3_5_text", biased=set())
    recurs = [kind == "linear_attention" for kind in settings.layer_types] or [
        bool((layer + 1) % settings.full_attention_interval) for layer in range(config.layers)
    ]
    require_each_layer(recurs, config.layers, "layer_types")
    if len(set(recurs)) < 2:
        raise InputError("config.json: layer_types must have linear and full attention.")
    net = DeltaNet(
        layers=tuple(layer for layer in range(config.layers) if recurs[layer]),
        heads=settings.linear_num_value_heads,
        key_heads=settings.linear_num_key_heads,
        key_dim=settings.linear_key_head_dim,
        value_dim=settings.linear_value_head_dim,
    )
    if net.heads % net.key_heads or net.heads * net.value_dim != config.query_width:
        raise InputError(
            "config.json: linear_num_value_heads must be a multiple of linear_num_key_heads, and "
            "those heads together as wide as the heads of attention."
        )
    attention = config.attention[len(net.layers) :]
    return replace(
        config, attention=attention, head_norms=True, gated_attention=True, recurrent=net
    )


FAMILY = Family(read_config, NAMES)
