"""A model's weights, handed to a back end one matrix at a time."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.model.checkpoint import SafetensorsFiles, Tensors
from heedmap.model.config import Config
from heedmap.model.families import FAMILIES
from heedmap.model.matrix import (
    Format,
    Matrix,
    Precision,
    format_at,
    format_of,
    join_matrices,
    make_matrix,
    round_matrix,
)
from heedmap.model.table_rows import RowReader, open_rows
from heedmap.progress import SILENT, Reporter

# Each back end keeps a linear map (a matrix and its bias) and a norm in a type of its own.
Linear = TypeVar("Linear")
Norm = TypeVar("Norm")
_Linear_co = TypeVar("_Linear_co", covariant=True)
_Norm_co = TypeVar("_Norm_co", covariant=True)

_AVERAGING = 0.5**0.5  # on each of the two parts of a per-layer input, before they are added


@runtime_checkable
class StoredMatrices(Protocol):
    """Tensors whose file keeps each matrix as the pass needs it, and perhaps rounded."""

    rounding: str | None  # the file's own name for its rounding, such as Q4_K

    def read_matrix(self, name: str, outputs: int, inputs: int) -> Matrix: ...

    def round_unpacked(self) -> str | None:
        """From now on, give as q8 what would be unpacked to float32. Returns those types' names."""


@runtime_checkable
class MixedFormats(Protocol):
    """Tensors whose matrices are not all in the format of their norms."""

    def count_formats(self) -> Counter[Format]:
        """How many weights its matrices have in each."""


class Store(Protocol[_Linear_co, _Norm_co]):
    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> _Linear_co:
        """A gated matrix holds all its gate rows, then all its up rows."""

    def keep_norm(self, gain: Floats, bias: Floats | None) -> _Norm_co: ...


@dataclass(frozen=True)
class Delta(Generic[Linear, Norm]):
    """What a Gated DeltaNet has beside a layer's qkv, gates and out."""

    rates: Linear  # [2 × heads, width]: each head's write strength, then its decay
    filters: Norm  # no norm, but kept as a gain is: [tap, channel], then [decay rate or bias, head]
    norm: Norm  # [value_dim]


@dataclass(frozen=True)
class PerLayerInput(Generic[Linear, Norm]):
    """The block with which a Gemma 4 layer ends. It mixes in the token's own embeddings again."""

    projection: Linear  # [per_layer_width, width], of the token's first embedding
    norm: Norm
    gates: Linear  # [per_layer_width, width]
    out: Linear  # [width, per_layer_width]
    post_norm: Norm
    output_scale: float  # on the layer's whole output


@dataclass(frozen=True)
class Layer(Generic[Linear, Norm]):
    attention_norm: Norm
    qkv: Linear  # [query_width + 2 × key_width, width]; with `Config.shapes`, the queries alone
    head_norms: tuple[Norm, Norm] | None  # for queries, for keys: [head_dim]
    out: Linear  # [width, query_width]
    feed_norm: Norm
    up: Linear  # [mlp_width, width], with twice the rows if gated
    down: Linear  # [width, mlp_width]
    attention_post_norm: Norm | None = None
    feed_post_norm: Norm | None = None
    keys_values: Linear | None = None  # with `Config.shapes`, unless it reads another layer's
    gates: Linear | None = None  # [query_width, width], on the heads' outputs
    delta: Delta[Linear, Norm] | None = None
    per_layer: PerLayerInput[Linear, Norm] | None = None


@dataclass(frozen=True)
class Weights(Generic[Linear, Norm]):
    embedding: Linear  # [vocabulary, width]
    positions: Linear | None  # [positions, width]
    layers: tuple[Layer[Linear, Norm], ...]
    final_norm: Norm
    head: Linear  # [vocabulary, width]
    per_layer_table: RowReader | None = None  # from tokens to [token, layer, per_layer_width]


def load_weights(
    tensors: Tensors, store: Store[Linear, Norm], precision: Precision, reporter: Reporter = SILENT
) -> Weights[Linear, Norm]:
    config, loader = tensors.config, _Loader(tensors, store, precision)
    names = loader.names

    def layer(index: int) -> Layer[Linear, Norm]:
        reporter.check()
        reporter.progress("Loading weights", index, config.layers)
        return loader.layer(index)

    embedding = loader.linear(names.prefix + names.embedding, config.vocabulary)
    positions = None
    if config.learned_positions:
        positions = loader.linear(names.prefix + names.positions, config.positions)
    weights = Weights(
        embedding=embedding,
        head=embedding if config.tied else loader.linear(names.head, config.vocabulary),
        positions=positions,
        layers=tuple(layer(index) for index in range(config.layers)),
        final_norm=loader.norm(names.prefix + names.final_norm),
        per_layer_table=loader.per_layer_table(),
    )
    reporter.progress("Loading weights", config.layers, config.layers)
    return weights


class _Loader(Generic[Linear, Norm]):
    """Reads a family's tensors, and hands the store each in the form that the pass uses."""

    def __init__(self, tensors: Tensors, store: Store[Linear, Norm], precision: Precision) -> None:
        self._config = tensors.config
        self._tensors = tensors
        self._store = store
        self._precision = precision
        self.names = FAMILIES[self._config.family].names

    def layer(self, index: int) -> Layer[Linear, Norm]:
        config, names, width = self._config, self.names, self._config.width
        at, mlp_width = self._at(index), config.shape_of(index).mlp_width
        attention = self._delta_net if config.is_recurrent(index) else self._attention
        return Layer(
            attention_norm=self.norm(at + names.attention_norm),
            **attention(index),
            feed_norm=self.norm(at + names.feed_norm),
            up=self._joined(at, "up", names.up, [mlp_width] * (1 + config.gated), width),
            down=self._joined(at, "down", (names.down,), [width], mlp_width),
            attention_post_norm=self._post_norm(at + names.attention_post_norm),
            feed_post_norm=self._post_norm(at + names.feed_post_norm),
            per_layer=self._per_layer_input(index),
        )

    def linear(self, name: str, outputs: int, inputs: int = 0) -> Linear:
        return self._keep(self._matrix(name, outputs, inputs or self._config.width))

    def norm(self, name: str, size: int = 0) -> Norm:
        size = size or self._config.width
        bias = self._vector(f"{name}.bias", size) if self._config.norm == "layer" else None
        gain = self._vector(f"{name}.weight", size) + self.names.gain_offset
        return self._store.keep_norm(gain, bias)

    def per_layer_table(self) -> RowReader | None:
        """It is as large as the rest of the model, and a pass needs only a row for each token."""
        config, names = self._config, self.names
        if not names.per_layer:
            return None
        layers, width = config.layers, config.per_layer_width
        name = f"{names.prefix}{names.per_layer.table}.weight"
        read = open_rows(self._tensors, name, (config.vocabulary, layers * width))
        scale = np.float32(_AVERAGING * width**0.5)
        return lambda tokens: (read(tokens) * scale).reshape(-1, layers, width)

    def _attention(self, index: int) -> dict[str, Any]:
        config, names, width = self._config, self.names, self._config.width
        at, shape = self._at(index), config.shape_of(index)
        queries, keys = config.heads * shape.head_dim, config.kv_heads * shape.head_dim
        parts: dict[str, Any] = {"head_norms": None}
        if config.head_norms:
            norms = at + names.query_norm, self._at(shape.kv_source) + names.key_norm
            parts["head_norms"] = tuple(self.norm(name, shape.head_dim) for name in norms)
        if config.shapes:
            parts["qkv"] = self.linear(at + names.qkv[0], queries)
            if shape.kv_source == index:
                parts["keys_values"] = self._joined(at, "qkv", names.qkv[1:], [keys] * 2, width)
        elif config.gated_attention:  # Each head's query is followed by its gate.
            both = self._matrix(at + names.qkv[0], 2 * queries, width)
            own, gates = np.arange(2 * queries).reshape(config.heads, 2, -1).swapaxes(0, 1)
            others = [self._matrix(at + name, keys, width) for name in names.qkv[1:]]
            parts["qkv"] = self._keep(join_matrices([both.take(own.ravel()), *others]))
            parts["gates"] = self._keep(both.take(gates.ravel()))
        else:
            parts["qkv"] = self._joined(at, "qkv", names.qkv, [queries, keys, keys], width)
        return parts | {"out": self._joined(at, "out", (names.out,), [width], queries)}

    def _delta_net(self, index: int) -> dict[str, Any]:
        config, names, net = self._config, self.names.delta, self._config.recurrent
        assert names and net
        at, heads = self._at(index), net.heads
        taps = self._tensors.read(f"{at}{names.convolution}.weight", (net.channels, 1, net.TAPS))
        rate = -np.exp(self._vector(at + names.log_rate, heads))
        filters = [
            taps.T.astype(np.float32).ravel(),
            rate,
            self._vector(at + names.decay_bias, heads),
        ]
        rates = [
            self._matrix(at + one, heads, config.width) for one in (names.strengths, names.decays)
        ]
        gain = self._vector(f"{at}{names.norm}.weight", net.value_dim)  # It has no offset.
        return {
            "qkv": self.linear(at + names.qkv, net.channels),
            "head_norms": None,
            "gates": self.linear(at + names.gates, config.query_width),
            "out": self.linear(at + names.out, config.width, config.query_width),
            "delta": Delta(
                # These few rows are never rounded, since a decay's error adds up along the text.
                rates=self._store.keep_linear(join_matrices(rates), None, gated=False),
                filters=self._store.keep_norm(np.concatenate(filters), None),
                norm=self._store.keep_norm(gain, None),
            ),
        }

    def _per_layer_input(self, index: int) -> PerLayerInput[Linear, Norm] | None:
        names, size, at = self.names.per_layer, self._config.per_layer_width, self._at(index)
        if not names:
            return None
        gain = self._vector(f"{self.names.prefix}{names.norm}.weight", size)
        own = self._per_layer_projection.take(np.arange(index * size, (index + 1) * size))
        return PerLayerInput(
            projection=self._keep(own),
            norm=self._store.keep_norm(gain * _AVERAGING, None),
            gates=self.linear(at + names.gates, size),
            out=self.linear(at + names.out, self._config.width, size),
            post_norm=self.norm(at + names.post_norm),
            output_scale=float(self._vector(at + self.names.output_scale, 1)[0]),
        )

    @cached_property
    def _per_layer_projection(self) -> Matrix:
        config, names = self._config, self.names
        assert names.per_layer
        outputs = config.layers * config.per_layer_width
        return self._matrix(
            names.prefix + names.per_layer.projection, outputs, config.width
        ).in_memory()

    def _at(self, layer: int) -> str:
        return self.names.prefix + self.names.layer.format(layer)

    def _post_norm(self, name: str) -> Norm | None:
        return self.norm(name) if self._config.post_norms else None

    def _vector(self, name: str, size: int) -> Floats:
        return self._tensors.read(name, (size,)).astype(np.float32)

    def _matrix(self, name: str, outputs: int, inputs: int, transposed: bool = False) -> Matrix:
        tensors, names = self._tensors, self.names
        if isinstance(tensors, StoredMatrices):
            return tensors.read_matrix(f"{name}.weight", outputs, inputs)
        by_head = names.qkv_by_head and name.endswith(names.qkv)
        if isinstance(tensors, SafetensorsFiles) and not (transposed or by_head):
            return tensors.open_matrix(f"{name}.weight", outputs, inputs)
        if transposed:
            values = np.ascontiguousarray(tensors.read(f"{name}.weight", (inputs, outputs)).T)
        else:
            values = tensors.read(f"{name}.weight", (outputs, inputs))
        return make_matrix(values[rows_by_role(self._config)] if by_head else values, "full")

    def _joined(
        self, at: str, kind: str, parts: tuple[str, ...], sizes: list[int], inputs: int
    ) -> Linear:
        """Projections that read the same input become one matrix, and so one multiply."""
        config, names = self._config, self.names
        pieces = list(zip(parts, sizes if len(parts) > 1 else [sum(sizes)], strict=True))
        gated = kind == "up" and config.gated
        matrices = [
            self._matrix(at + part, size, inputs, names.transposed) for part, size in pieces
        ]
        bias = None
        if kind in config.biased:
            bias = np.concatenate([self._vector(f"{at}{part}.bias", size) for part, size in pieces])
            if kind == "qkv" and names.qkv_by_head:
                bias = bias[rows_by_role(config)]
        return self._keep(join_matrices(matrices, gated), bias, gated)

    def _keep(self, matrix: Matrix, bias: Floats | None = None, gated: bool = False) -> Linear:
        return self._store.keep_linear(round_matrix(matrix, self._precision), bias, gated)


def count_weights(config: Config) -> int:
    """How many numbers the resident matrices hold; norms and biases are negligible."""
    rows = config.vocabulary * (1 if config.tied else 2)
    rows += config.positions if config.learned_positions else 0
    for layer in range(config.layers):
        shape = config.shape_of(layer)
        rows += shape.mlp_width * (3 if config.gated else 2) + 3 * config.per_layer_width
        if config.recurrent and config.is_recurrent(layer):
            rows += config.recurrent.input_width + 2 * config.query_width
        else:
            heads = config.heads * (3 if config.gated_attention else 2)
            rows += shape.head_dim * (heads + 2 * config.kv_heads * (shape.kv_source == layer))
    return rows * config.width


def count_formats(tensors: Tensors, precision: Precision) -> Counter[Format]:
    """How many weights a back end is handed in each format."""
    config = tensors.config
    if isinstance(tensors, MixedFormats):
        stored = tensors.count_formats()
    else:
        names = FAMILIES[config.family].names
        gain = tensors.read(f"{names.prefix}{names.final_norm}.weight", (config.width,))
        stored = Counter({format_of(gain.dtype): count_weights(config)})
    counts: Counter[Format] = Counter()
    for format, count in stored.items():
        counts[format_at(format, precision)] += count
    return counts


def rows_by_role(config: Config) -> Ints:
    """The rows of a qkv tensor that is stored head by head: queries, then keys, then values."""
    return np.arange(config.qkv_width).reshape(config.heads, 3, -1).swapaxes(0, 1).ravel()
