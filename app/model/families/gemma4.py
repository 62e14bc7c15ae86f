"""Gemma 4's E2B and E4B: heads of two sizes, shared keys and values, and per-layer embeddings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from heedmap.errors import InputError
from heedmap.model.config import Config, LayerAttention, LayerShape, PairScaling, Rope
from heedmap.model.families import gemma3
from heedmap.model.families.family import Family, PerLayerNames
from heedmap.model.families.rope_settings import PositiveFraction, RopeSettings
from heedmap.model.schema import Count, Positive, parse

NAMES = replace(
    gemma3.NAMES,
    gain_offset=0,
    output_scale="layer_scalar",
    per_layer=PerLayerNames(
        table="embed_tokens_per_layer",
        projection="per_layer_model_projection",
        norm="per_layer_projection_norm",
        gates="per_layer_input_gate",
        out="per_layer_projection",
        post_norm="post_per_layer_input_norm",
    ),
)
STILL = 1e30  # A pair that turns this many times more slowly does not turn.

_HeadDim = Annotated[int, Meta(ge=2, le=4096)]


class _FullRope(Struct, forbid_unknown_fields=True):
    rope_type: Literal["proportional"] = "proportional"
    rope_theta: Positive = 1_000_000
    partial_rotary_factor: PositiveFraction = 1

    def rope(self, size: int) -> Rope:
        """The angles are those of the whole head, but only its first pairs turn."""
        turning = int(self.partial_rotary_factor * size // 2)
        factors = (1.0,) * turning + (STILL,) * (size // 2 - turning)
        return Rope(self.rope_theta, size, PairScaling(factors))


class _Ropes(Struct, forbid_unknown_fields=True):
    full_attention: _FullRope = field(default_factory=lambda: _FullRope(partial_rotary_factor=0.25))
    sliding_attention: RopeSettings = field(default_factory=RopeSettings)


class _OwnLayer(Struct, forbid_unknown_fields=True):
    head_dim: _HeadDim


class Gemma4Settings(gemma3.GemmaSettings, kw_only=True):
    architectures: tuple[Literal["Gemma4ForCausalLM", "Gemma4TextModel"], ...] = ()
    attention_k_eq_v: Literal[False] = False  # as in the larger models
    vocab_size: Count = 262_144
    vocab_size_per_layer_input: Count = 262_144
    hidden_size_per_layer_input: Count = 256
    head_dim: _HeadDim = 256
    global_head_dim: _HeadDim = 512
    per_layer_config: dict[str, _OwnLayer] | None = None  # transformers' newer spelling of that
    sliding_window: Count = 512
    num_kv_shared_layers: Annotated[int, Meta(ge=0)] = 0
    use_double_wide_mlp: bool = False
    rope_parameters: _Ropes = field(default_factory=_Ropes)
    rope_scaling: None = None
    attention_bias: Literal[False] = False
    use_bidirectional_attention: Literal["vision"] | None = None


def read_config(fields: Mapping[str, Any]) -> Config:
    settings = parse(fields, Gemma4Settings)
    if settings.vocab_size_per_layer_input != settings.vocab_size:
        raise InputError("config.json: vocab_size_per_layer_input must equal vocab_size.")
    kinds = [*settings.sliding_layers(pattern=6)[:-1], False]  # The last layer is always full.
    sizes = [settings.head_dim if slides else settings.global_head_dim for slides in kinds]
    if own := settings.per_layer_config:
        by_layer = {key.lstrip("0") or "0": layer.head_dim for key, layer in own.items()}
        sizes = [by_layer.get(str(layer), settings.head_dim) for layer in range(len(kinds))]
    if len(set(zip(kinds, sizes, strict=True))) > len(set(kinds)):
        raise InputError("config.json: per_layer_config must give layers of a kind one head_dim.")

    ropes, window = settings.rope_parameters, settings.sliding_window
    attention = tuple(
        LayerAttention(1.0, window, ropes.sliding_attention.rope(10_000, size))
        if slides
        else LayerAttention(1.0, None, ropes.full_attention.rope(size))
        for slides, size in zip(kinds, sizes, strict=True)
    )
    shapes = _shapes(settings, kinds, sizes)
    return replace(
        settings.config("gemma4_text", attention),
        head_dim=max(sizes),
        mlp_width=max(shape.mlp_width for shape in shapes),
        shapes=shapes,
        per_layer_width=settings.hidden_size_per_layer_input,
    )


def _shapes(
    settings: Gemma4Settings, kinds: list[bool], sizes: list[int]
) -> tuple[LayerShape, ...]:
    """Each of the last layers reads the keys and values of the last one of its kind before them."""
    first_shared = max(0, len(kinds) - settings.num_kv_shared_layers)
    last_of_kind = {kind: layer for layer, kind in enumerate(kinds[:first_shared])}
    if set(last_of_kind) != set(kinds):
        raise InputError("config.json: num_kv_shared_layers leaves a layer with no keys to read.")
    usual = settings.intermediate_size
    wider = 2 * usual if settings.use_double_wide_mlp else usual
    return tuple(
        LayerShape(size, usual, layer)
        if layer < first_shared
        else LayerShape(size, wider, last_of_kind[kinds[layer]])
        for layer, size in enumerate(sizes)
    )


FAMILY = Family(read_config, NAMES)
