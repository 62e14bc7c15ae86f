"""A model's weights, handed to a back end one matrix at a time."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar, runtime_checkable

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.families import FAMILIES
from heedmap.model.matrix import BLOCK, Matrix, Precision, join_matrices, make_matrix, round_matrix
from heedmap.progress import SILENT, Reporter

# Each back end keeps a linear map (a matrix and its bias) and a norm in a type of its own.
Linear = TypeVar("Linear")
Norm = TypeVar("Norm")
_Linear_co = TypeVar("_Linear_co", covariant=True)
_Norm_co = TypeVar("_Norm_co", covariant=True)


@runtime_checkable
class StoredMatrices(Protocol):
    """Tensors whose file keeps each matrix as the pass needs it, and perhaps rounded."""

    rounding: str | None  # the file's own name for its rounding, such as Q4_K

    def read_matrix(self, name: str, outputs: int, inputs: int) -> Matrix: ...


@runtime_checkable
class MixedFormats(Protocol):
    """Tensors whose matrices are not all in the format of their norms."""

    def matrix_bytes(self) -> int: ...


class Store(Protocol[_Linear_co, _Norm_co]):
    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> _Linear_co:
        """A gated matrix holds all its gate rows, then all its up rows."""

    def keep_norm(self, gain: Floats, bias: Floats | None) -> _Norm_co: ...


@dataclass(frozen=True)
class Layer(Generic[Linear, Norm]):
    attention_norm: Norm
    qkv: Linear  # [query_width + 2 × key_width, width]
    head_norms: tuple[Norm, Norm] | None  # for queries, for keys: [head_dim]
    out: Linear  # [width, query_width]
    feed_norm: Norm
    up: Linear  # [mlp_width, width], with twice the rows if gated
    down: Linear  # [width, mlp_width]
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

    def matrix(name: str, outputs: int, inputs: int, transposed: bool = False) -> Matrix:
        if isinstance(tensors, StoredMatrices):
            return tensors.read_matrix(f"{name}.weight", outputs, inputs)
        if transposed:
            values = np.ascontiguousarray(tensors.read(f"{name}.weight", (inputs, outputs)).T)
        else:
            values = tensors.read(f"{name}.weight", (outputs, inputs))
        by_head = names.qkv_by_head and name.endswith(names.qkv)
        return make_matrix(values[rows_by_role(config)] if by_head else values, "full")

    def table(name: str, rows: int) -> Linear:
        kept = round_matrix(matrix(name, rows, config.width), precision)
        return store.keep_linear(kept, None, gated=False)

    def joined(at: str, kind: str, parts: tuple[str, ...], sizes: list[int], inputs: int) -> Linear:
        """Projections that read the same input become one matrix, and so one multiply."""
        pieces = list(zip(parts, sizes if len(parts) > 1 else [sum(sizes)], strict=True))
        whole = join_matrices(
            [matrix(at + part, size, inputs, names.transposed) for part, size in pieces]
        )
        bias = None
        if kind in config.biased:
            bias = np.concatenate([vector(f"{at}{part}.bias", size) for part, size in pieces])
            if kind == "qkv" and names.qkv_by_head:
                bias = bias[rows_by_role(config)]
        gated = kind == "up" and config.gated
        return store.keep_linear(round_matrix(whole, precision), bias, gated)

    def layer(index: int) -> Layer[Linear, Norm]:
        reporter.check()
        reporter.progress("Loading weights", index, config.layers)
        at = names.prefix + names.layer.format(index)
        head_norms = None
        if config.head_norms:
            head_norms = (
                norm(at + names.query_norm, config.head_dim),
                norm(at + names.key_norm, config.head_dim),
            )
        qkv_sizes = [config.query_width, config.key_width, config.key_width]
        return Layer(
            attention_norm=norm(at + names.attention_norm),
            qkv=joined(at, "qkv", names.qkv, qkv_sizes, config.width),
            head_norms=head_norms,
            out=joined(at, "out", (names.out,), [config.width], config.query_width),
            feed_norm=norm(at + names.feed_norm),
            up=joined(at, "up", names.up, [config.mlp_width] * (1 + config.gated), config.width),
            down=joined(at, "down", (names.down,), [config.width], config.mlp_width),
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
    feed = config.mlp_width * (3 if config.gated else 2)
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
    if isinstance(tensors, MixedFormats):
        return tensors.matrix_bytes()
    names = FAMILIES[config.family].names
    gain = tensors.read(f"{names.prefix}{names.final_norm}.weight", (config.width,))
    return count_weights(config) * gain.itemsize


def rows_by_role(config: Config) -> Ints:
    """The rows of a qkv tensor that is stored head by head: queries, then keys, then values."""
    return np.arange(config.qkv_width).reshape(config.heads, 3, -1).swapaxes(0, 1).ravel()
