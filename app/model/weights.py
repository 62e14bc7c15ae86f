"""A model's weights, handed to a back end one matrix at a time."""

from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.arrays import Floats
from app.model.checkpoint import Tensors
from app.model.config import Config
from app.model.families import FAMILIES
from app.model.matrix import BLOCK, Matrix, Precision, make_matrix
from app.progress import SILENT, Reporter

# Each back end keeps a linear map (a matrix and its bias) and a norm in a type of its own.
Linear = TypeVar("Linear")
Norm = TypeVar("Norm")
_Linear_co = TypeVar("_Linear_co", covariant=True)
_Norm_co = TypeVar("_Norm_co", covariant=True)


class Store(Protocol[_Linear_co, _Norm_co]):
    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> _Linear_co:
        """A gated matrix holds all its gate rows, then all its up rows."""

    def keep_norm(self, gain: Floats, bias: Floats | None) -> _Norm_co: ...


@dataclass(frozen=True)
class Layer(Generic[Linear, Norm]):
    attention_norm: Norm
    qkv: Linear  # [query_width + 2 × key_width, width]
    head_norms: tuple[Norm, Norm] | None  # for queries, for keys: [head_size]
    out: Linear  # [width, query_width]
    feed_norm: Norm
    up: Linear  # [feed_width, width], with twice the rows if gated
    down: Linear  # [width, feed_width]
    attention_post_norm: Norm | None = None
    feed_post_norm: Norm | None = None


@dataclass(frozen=True)
class Weights(Generic[Linear, Norm]):
    embedding: Linear  # [vocabulary, width]
    positions: Linear | None  # [positions, width]
    layers: tuple[Layer[Linear, Norm], ...]
    final_norm: Norm
    head: Linear  # [vocabulary, width]


def load_weights(
    tensors: Tensors, store: Store[Linear, Norm], precision: Precision, reporter: Reporter = SILENT
) -> Weights[Linear, Norm]:
    config = tensors.config
    names = FAMILIES[config.family].names

    def vector(name: str, size: int) -> Floats:
        return tensors.read(name, (size,)).astype(np.float32)

    def norm(name: str, size: int = config.width) -> Norm:
        bias = vector(f"{name}.bias", size) if config.norm == "layer" else None
        return store.keep_norm(vector(f"{name}.weight", size) + names.gain_offset, bias)

    def table(name: str, rows: int) -> Linear:
        values = tensors.read(f"{name}.weight", (rows, config.width))
        return store.keep_linear(make_matrix(values, precision), None, gated=False)

    def matrix(name: str, outputs: int, inputs: int) -> NDArray[Any]:
        if names.transposed:
            return np.ascontiguousarray(tensors.read(f"{name}.weight", (inputs, outputs)).T)
        return tensors.read(f"{name}.weight", (outputs, inputs))

    def joined(at: str, kind: str, parts: tuple[str, ...], sizes: list[int], inputs: int) -> Linear:
        """Projections that read the same input become one matrix, and so one multiply."""
        pieces = list(zip(parts, sizes if len(parts) > 1 else [sum(sizes)], strict=True))
        values = _join([matrix(at + part, size, inputs) for part, size in pieces])
        bias = None
        if kind in config.biased:
            bias = _join([vector(f"{at}{part}.bias", size) for part, size in pieces])
        if kind == "qkv" and names.qkv_by_head:
            order = np.arange(len(values)).reshape(config.heads, 3, -1).swapaxes(0, 1).ravel()
            values, bias = values[order], None if bias is None else bias[order]
        gated = kind == "up" and config.gated
        return store.keep_linear(make_matrix(values, precision), bias, gated)

    def layer(index: int) -> Layer[Linear, Norm]:
        reporter.check()
        reporter.progress("Loading weights", index, config.layers)
        at = names.prefix + names.layer.format(index)
        head_norms = None
        if config.head_norms:
            head_norms = (
                norm(at + names.query_norm, config.head_size),
                norm(at + names.key_norm, config.head_size),
            )
        qkv_sizes = [config.query_width, config.key_width, config.key_width]
        return Layer(
            attention_norm=norm(at + names.attention_norm),
            qkv=joined(at, "qkv", names.qkv, qkv_sizes, config.width),
            head_norms=head_norms,
            out=joined(at, "out", (names.out,), [config.width], config.query_width),
            feed_norm=norm(at + names.feed_norm),
            up=joined(at, "up", names.up, [config.feed_width] * len(names.up), config.width),
            down=joined(at, "down", (names.down,), [config.width], config.feed_width),
            attention_post_norm=norm(at + names.attention_post_norm) if config.post_norms else None,
            feed_post_norm=norm(at + names.feed_post_norm) if config.post_norms else None,
        )

    embedding = table(names.prefix + names.embedding, config.vocabulary)
    positions = None
    if config.learned_positions:
        positions = table(names.prefix + names.positions, config.positions)
    weights = Weights(
        embedding=embedding,
        head=embedding if config.tied else table(names.head, config.vocabulary),
        positions=positions,
        layers=tuple(layer(index) for index in range(config.layers)),
        final_norm=norm(names.prefix + names.final_norm),
    )
    reporter.progress("Loading weights", config.layers, config.layers)
    return weights


def count_weights(config: Config) -> int:
    """How many numbers the matrices hold; norms and biases are negligible."""
    feed = config.feed_width * (3 if config.gated else 2)
    tables = config.vocabulary * (1 if config.tied else 2) + (
        config.positions if config.learned_positions else 0
    )
    return config.width * (config.layers * (config.qkv_width + config.query_width + feed) + tables)


def packed_bytes(tensors: Tensors, precision: Precision) -> int:
    """What the matrices take if they stay as they are stored, or as they are rounded."""
    config = tensors.config
    if precision != "full":
        levels = BLOCK if precision == "q8" else BLOCK // 2
        return count_weights(config) * (levels + 2) // BLOCK
    names = FAMILIES[config.family].names
    gain = tensors.read(f"{names.prefix}{names.final_norm}.weight", (config.width,))
    return count_weights(config) * gain.itemsize


def _join(parts: list[NDArray[Any]]) -> NDArray[Any]:
    if len({part.dtype for part in parts}) > 1:
        parts = [part.astype(np.float32) for part in parts]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
