"""The shape of a model, in the same words for every family."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from app.errors import InputError

TOKEN_LIMIT = 8192
LAYER_LIMIT = 1024
_LARGEST_COUNT = 2**31 - 1
_LARGEST_NUMBER = 3e38  # float32 holds little more

Head = tuple[int, int]
"""A layer and a query head in it, both from 0."""


@dataclass(frozen=True)
class Llama3Scaling:
    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_positions: int

    def __post_init__(self) -> None:
        if self.high_freq_factor <= self.low_freq_factor:
            raise InputError("config.json: high_freq_factor must be above low_freq_factor.")


@dataclass(frozen=True)
class LinearScaling:
    factor: float


@dataclass(frozen=True)
class Rope:
    """Rotary positions. Of a head's first `size` dimensions, i turns with i + size / 2."""

    theta: float
    size: int
    scaling: Llama3Scaling | LinearScaling | None = None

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
    layers: int, head_size: int, rope: Rope | None, window: int | None = None
) -> tuple[LayerAttention, ...]:
    """The same in every layer, with the usual scale."""
    if layers > LAYER_LIMIT:
        raise InputError(f"config.json has {layers:,} layers, and the limit is {LAYER_LIMIT:,}.")
    return (LayerAttention(head_size**-0.5, window, rope),) * layers


@dataclass(frozen=True)
class Config:
    family: str
    layers: int
    width: int
    feed_width: int
    heads: int
    key_heads: int
    head_size: int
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

    def __post_init__(self) -> None:
        if self.heads % self.key_heads:
            raise InputError(
                f"config.json: num_attention_heads ({self.heads}) is not a multiple of "
                f"num_key_value_heads ({self.key_heads})."
            )

    @property
    def gated(self) -> bool:
        return self.activation in ("swiglu", "geglu")

    @property
    def learned_positions(self) -> bool:
        """Whether a table of positions is added to the embedding, in place of rotation."""
        return self.attention[0].rope is None

    @property
    def query_width(self) -> int:
        return self.heads * self.head_size

    @property
    def key_width(self) -> int:
        return self.key_heads * self.head_size

    @property
    def qkv_width(self) -> int:
        return self.query_width + 2 * self.key_width

    @property
    def token_limit(self) -> int:
        return min(self.positions, TOKEN_LIMIT)


class Settings:
    """The fields of a config.json, read with errors that name the field."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def get(self, name: str, default: Any = None) -> Any:
        value = self._fields.get(name)
        return default if value is None else value

    def count(self, name: str, default: int | None = None) -> int:
        value = self.get(name, default)
        if type(value) is not int or not 1 <= value <= _LARGEST_COUNT:
            self._reject(name, f"a whole number from 1 to {_LARGEST_COUNT:,}")
        return value

    def number(self, name: str, default: float | None = None) -> float:
        value = self.get(name, default)
        if type(value) not in (int, float) or not 0 < value < _LARGEST_NUMBER:
            self._reject(name, "a number above 0")
        return float(value)

    def flag(self, name: str, default: bool) -> bool:
        value = self.get(name, default)
        if not isinstance(value, bool):
            self._reject(name, "true or false")
        return value

    def section(self, name: str) -> "Settings | None":
        value = self.get(name)
        if value is not None and not isinstance(value, dict):
            self._reject(name, "an object")
        return Settings(value) if value else None

    def only(self, name: str, *implemented: object) -> None:
        """Refuse a setting that would change the result. Leaving it out is always fine."""
        value = self.get(name)
        if value is not None and value not in implemented:
            _refuse(name, value)

    def each_only(self, name: str, *implemented: object) -> None:
        """As `only`, for a setting that is a list."""
        values = self.get(name, [])
        if not isinstance(values, list):
            self._reject(name, "a list")
        for value in values:
            if value not in implemented:
                _refuse(name, value)

    def nothing_but(self, *names: str) -> None:
        """Refuse any other setting, in a section where all of them bear on the result."""
        for name in self._fields:
            if name not in names:
                self.only(name)

    def _reject(self, name: str, expected: str) -> NoReturn:
        found = json.dumps(self.get(name))[:80] if name in self._fields else "missing"
        raise InputError(f"config.json: {name} must be {expected}, but it is {found}.")


def _refuse(name: str, value: object) -> NoReturn:
    raise InputError(
        f"config.json sets {name[:80]} to {json.dumps(value)[:80]}, which Heedmap does not "
        "implement. Choose another model."
    )
