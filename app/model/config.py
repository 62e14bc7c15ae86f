"""The shape of a model, in the same words for every family."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from msgspec import Struct

from heedmap.errors import InputError

TOKEN_LIMIT = 8192
LAYER_LIMIT = 1024

Head = tuple[int, int]
"""A layer and a query head in it, both from 0."""


class Llama3Scaling(Struct, frozen=True, tag="llama3"):
    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_positions: int

    def __post_init__(self) -> None:
        if self.high_freq_factor <= self.low_freq_factor:
            raise InputError("config.json: high_freq_factor must be above low_freq_factor.")


class LinearScaling(Struct, frozen=True, tag="linear"):
    factor: float


class PairScaling(Struct, frozen=True, tag="pairs"):
    factors: tuple[float, ...]  # by which each pair turns more slowly


@dataclass(frozen=True)
class Rope:
    """Rotary positions. Of a head's first `size` dimensions, i turns with i + size / 2."""

    theta: float
    size: int
    scaling: Llama3Scaling | LinearScaling | PairScaling | None = None
    gain: float = 1.0  # on the rotated dimensions, as LongRoPE has

    def __post_init__(self) -> None:
        if self.size % 2 or not self.size:
            raise InputError(
                f"config.json: the rotated part of head_dim ({self.size}) must be even and above 0."
            )


@dataclass(frozen=True)
class LayerAttention:
    """How one layer turns queries and keys into weights."""

    scale: float  # on each product of a query and a key
    window: int | None = None  # a token reads this many positions, its own included; None: all
    rope: Rope | None = None
    cap: float = 0.0  # a score x becomes cap × tanh(x / cap); 0: it stays


def uniform_attention(
    layers: int, head_dim: int, rope: Rope | None, window: int | None = None
) -> tuple[LayerAttention, ...]:
    """The same in every layer, with the usual scale."""
    if layers > LAYER_LIMIT:
        raise InputError(f"config.json has {layers:,} layers, and the limit is {LAYER_LIMIT:,}.")
    return (LayerAttention(head_dim**-0.5, window, rope),) * layers


@dataclass(frozen=True)
class LayerShape:
    """One layer of a model whose layers differ, as Gemma 4's do.

    Its heads are normed, values too, and padded with zeros to the model's `head_dim`. So attention,
    the cache and the maps meet only one size.
    """

    head_dim: int
    mlp_width: int
    kv_source: int  # the layer whose keys and values it reads: itself, or an earlier one


@dataclass(frozen=True)
class DeltaNet:
    """The shape of the layers that keep a Gated DeltaNet's state in place of keys and values.

    A back end caches each position's inputs, the newest state, and the state at every
    SAVED_EVERY positions. So a branch can start anywhere, after a short catch-up. A sequence in a
    slot keeps its newest state in the place of the next one that it will save.
    """

    layers: tuple[int, ...]
    heads: int
    key_heads: int  # neighbouring heads share a query and a key
    key_dim: int
    value_dim: int
    # The output projection takes the first head of every key head, then the second. llama.cpp
    # stores it so, and columns of quantised weights cannot be moved back.
    interleaved: bool = False

    TAPS: ClassVar[int] = 4  # of the convolution over each channel's last inputs
    SAVED_EVERY: ClassVar[int] = 64  # Slots start at multiples of it, so they share no state.

    @property
    def key_width(self) -> int:
        return self.key_heads * self.key_dim

    @property
    def channels(self) -> int:
        """Queries, keys and values side by side."""
        return 2 * self.key_width + self.heads * self.value_dim

    @property
    def input_width(self) -> int:
        """The channels, then each head's raw write strength, then its raw decay."""
        return self.channels + 2 * self.heads

    @property
    def kept_width(self) -> int:
        """Queries and keys, then each head's log-decay, write strength and value norm."""
        return 2 * self.key_width + 3 * self.heads

    def saved_states(self, positions: int) -> int:
        return 1 + positions // self.SAVED_EVERY


@dataclass(frozen=True)
class Config:
    family: str
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    positions: int
    epsilon: float
    norm: Literal["rms", "layer"]
    activation: Literal["swiglu", "geglu", "gelu", "gelu_exact"]  # gelu and geglu use tanh
    attention: tuple[LayerAttention, ...]  # one for each layer that is not recurrent
    tied: bool  # the output head is the embedding
    biased: frozenset[str] = frozenset()  # of "qkv", "out", "up", "down"
    head_norms: bool = False  # an RMSNorm on each head's query and key
    parallel_residual: bool = False  # attention and the feed-forward block read the same input
    post_norms: bool = False  # each block's output is normed before it joins the residual
    embedding_scale: float = 1.0
    logit_cap: float = 0.0  # as `LayerAttention.cap`
    learned_positions: bool = False  # a table of positions is added to the embedding
    gated_attention: bool = False  # each head's output passes through a sigmoid gate
    recurrent: DeltaNet | None = None
    shapes: tuple[LayerShape, ...] = ()  # one for each layer, if they differ
    per_layer_width: int = 0  # of a second embedding that each layer has for each token

    def __post_init__(self) -> None:
        if self.heads % self.kv_heads:
            raise InputError(
                f"config.json: num_attention_heads ({self.heads}) is not a multiple of "
                f"num_key_value_heads ({self.kv_heads})."
            )

    @property
    def gated(self) -> bool:
        return self.activation in ("swiglu", "geglu")

    @property
    def query_width(self) -> int:
        return self.heads * self.head_dim

    @property
    def key_width(self) -> int:
        return self.kv_heads * self.head_dim

    @property
    def qkv_width(self) -> int:
        return self.query_width + 2 * self.key_width

    @property
    def is_differentiable(self) -> bool:
        """Whether engine/backward.py has every operation of its layers."""
        return not (self.recurrent or self.shapes)

    def require_differentiable(self, work: str) -> None:
        if not self.is_differentiable:
            raise InputError(
                f"{work} needs a backward pass, which Heedmap does not have for "
                f"{'Qwen3.5' if self.recurrent else 'Gemma 4'}. Choose a model of another family."
            )

    @property
    def cached_floats(self) -> int:
        """What a back end keeps for each position."""
        floats = 2 * self.key_width * len(self.attention)
        if net := self.recurrent:
            state = net.heads * net.key_dim * net.value_dim
            floats += len(net.layers) * (net.input_width + state // net.SAVED_EVERY)
        return floats

    @property
    def most_heads(self) -> int:
        return max(self.heads, self.recurrent.heads if self.recurrent else 0)

    def is_recurrent(self, layer: int) -> bool:
        return self.recurrent is not None and layer in self.recurrent.layers

    def heads_in(self, layer: int) -> int:
        """They share `query_width` evenly, in every layer."""
        return self.recurrent.heads if self.recurrent and self.is_recurrent(layer) else self.heads

    def number_in_kind(self, layer: int) -> int:
        """Its index in `attention`, or among the recurrent layers if it is one."""
        before = sum(other < layer for other in self.recurrent.layers) if self.recurrent else 0
        return before if self.is_recurrent(layer) else layer - before

    def shape_of(self, layer: int) -> LayerShape:
        return (
            self.shapes[layer] if self.shapes else LayerShape(self.head_dim, self.mlp_width, layer)
        )

    def entry_layer(self, layer: int) -> int:
        """The highest layer up to this one at which a pass can start from the residual alone."""
        lowest = min([layer, *(shape.kv_source for shape in self.shapes[layer:])])
        return layer if lowest == layer else self.entry_layer(lowest)

    @property
    def token_limit(self) -> int:
        return min(self.positions, TOKEN_LIMIT)


class HasHeads(Protocol):
    @property
    def layers(self) -> int: ...

    def heads_in(self, layer: int) -> int: ...


def every_head(model: HasHeads) -> list[Head]:
    return [(layer, head) for layer in range(model.layers) for head in range(model.heads_in(layer))]


def has_head(head: Head, model: HasHeads) -> bool:
    return 0 <= head[0] < model.layers and 0 <= head[1] < model.heads_in(head[0])


def require_head(head: Head, model: HasHeads) -> None:
    if not has_head(head, model):
        counts = {model.heads_in(layer) for layer in range(model.layers)}
        layer = min(max(head[0], 0), model.layers - 1)
        which = "each" if len(counts) == 1 else f"and layer {layer} comes"
        raise InputError(
            f"There is no head {head[0]}.{head[1]}: this model has layers 0 to {model.layers - 1}, "
            f"{which} with heads 0 to {model.heads_in(layer) - 1}."
        )
