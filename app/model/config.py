"""The shape of a model, in the same words for every family."""

from dataclasses import dataclass
from typing import Literal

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


def uniform_attention(
    layers: int, head_dim: int, rope: Rope | None, window: int | None = None
) -> tuple[LayerAttention, ...]:
    """The same in every layer, with the usual scale."""
    if layers > LAYER_LIMIT:
        raise InputError(f"config.json has {layers:,} layers, and the limit is {LAYER_LIMIT:,}.")
    return (LayerAttention(head_dim**-0.5, window, rope),) * layers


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
    attention: tuple[LayerAttention, ...]  # one for each layer
    tied: bool  # the output head is the embedding
    biased: frozenset[str] = frozenset()  # of "qkv", "out", "up", "down"
    head_norms: bool = False  # an RMSNorm on each head's query and key
    parallel_residual: bool = False  # attention and the feed-forward block read the same input
    post_norms: bool = False  # each block's output is normed before it joins the residual
    embedding_scale: float = 1.0
    learned_positions: bool = False  # a table of positions is added to the embedding
    recurrent: None = None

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
    def token_limit(self) -> int:
        return min(self.positions, TOKEN_LIMIT)
