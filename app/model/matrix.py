"""A weight matrix: in the checkpoint's own format, or rounded to 8 or 4 bits.

A `Matrix` only says how to get its rows. Joining and rounding make another, and nothing is read
until a back end asks for some rows. So loading holds a few megabytes at a time, on any core.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Bytes, Floats, Ints
from heedmap.cores import map_on_cores

Precision = Literal["full", "q8", "q4"]
Format = Literal["f32", "f16", "bf16", "q8", "q4", "q4_k", "q5_k", "q6_k"]

PRECISIONS: tuple[Precision, ...] = ("full", "q8", "q4")
BLOCK = 32  # inputs that share a scale
SUPERBLOCK = 256  # inputs whose scales are themselves rounded, in a K-quant
FLOATS: dict[Format, Any] = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
K_QUANTS: dict[Format, int] = {"q4_k": 144, "q5_k": 176, "q6_k": 216}
"""The bytes of a superblock. Q6_K's 210 are padded, so that kernels read whole words."""
BITS: dict[Format, float] = {"f32": 32, "f16": 16, "bf16": 16, "q8": 8.5, "q4": 4.5}
"""For each weight, with its share of the scales."""
BITS |= {name: 8 * size / SUPERBLOCK for name, size in K_QUANTS.items()}

_WEIGHTS_AT_ONCE = 1 << 18  # keeps the temporaries of rounding in the processor's cache
_PIECE_WEIGHTS = 1 << 20  # that a thread takes at a time
_THREAD = threading.local()


class Rows(NamedTuple):
    """The bytes of some rows. Rounded ones are padded with zeros to whole blocks of 32.

    q8: a weight is its signed byte × its block's scale.
    q4: byte i of a block holds input i in its low nibble, and i + 16 in its high one. A weight is
        (nibble − 8) × its block's scale.
    K-quants: llama.cpp's superblocks, with their scales inside.
    """

    values: Bytes  # [row, byte]
    scales: NDArray[np.float16]  # [row, block]; of no blocks but for q8 and q4

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Rows":
        return cls(np.ascontiguousarray(values).view(np.uint8), np.empty((len(values), 0), "f2"))


@dataclass(frozen=True)
class Part:
    """Rows of one format and one source. `read` may be called from several threads at once."""

    format: Format
    outputs: int
    read: Callable[[slice], Rows]


@dataclass(frozen=True)
class Matrix:
    """[outputs, inputs]"""

    inputs: int
    parts: tuple[Part, ...]
    exact: bool = True  # if not, products with it may be done in integers

    @classmethod
    def of(cls, format: Format, inputs: int, rows: Rows) -> "Matrix":
        """One that is in memory."""
        part = Part(format, len(rows.values), lambda at: Rows(rows.values[at], rows.scales[at]))
        return cls(inputs, (part,))

    @property
    def outputs(self) -> int:
        return sum(part.outputs for part in self.parts)

    @property
    def format(self) -> Format:
        """Of a matrix that has only one."""
        (only,) = {part.format for part in self.parts}
        return only

    def by_format(self) -> list["Matrix"]:
        """Its runs of rows of one format. Q4_K_M's values are finer than its queries and keys."""
        runs = groupby(self.parts, lambda part: part.format)
        return [replace(self, parts=tuple(parts)) for _, parts in runs]

    def read(self, rows: slice = slice(None)) -> Rows:
        """Some neighbouring rows, of one format."""
        start, stop, _ = rows.indices(self.outputs)
        found = []
        for part in self.parts:
            if start < part.outputs and stop > 0:
                found.append(part.read(slice(max(start, 0), min(stop, part.outputs))))
            start, stop = start - part.outputs, stop - part.outputs
        return found[0] if len(found) == 1 else Rows(*map(np.concatenate, zip(*found, strict=True)))

    def take(self, rows: Ints) -> "Matrix":
        """Any rows, in memory."""
        values, scales = self.read()
        taken = Matrix.of(self.format, self.inputs, Rows(values[rows], scales[rows]))
        return replace(taken, exact=self.exact)

    def in_memory(self) -> "Matrix":
        runs = (Matrix.of(run.format, self.inputs, run.read()) for run in self.by_format())
        return replace(self, parts=tuple(run.parts[0] for run in runs))

    def unpacked_pieces(self) -> Iterator[tuple[slice, Floats]]:
        """All its rows in turn, as float32."""
        first = 0
        for run in self.by_format():
            for rows in split_rows(run.outputs, self.inputs, _WEIGHTS_AT_ONCE):
                weights = unpack(run.format, run.read(rows))[:, : self.inputs]
                yield slice(first + rows.start, first + rows.stop), weights
            first += run.outputs

    def to_float32(self) -> Floats:
        weights = np.empty((self.outputs, self.inputs), np.float32)
        for rows, piece in self.unpacked_pieces():
            weights[rows] = piece
        return weights


def format_of(dtype: np.dtype[Any]) -> Format:
    return next(name for name, kind in FLOATS.items() if dtype == kind)


def make_matrix(values: NDArray[Any], precision: Precision = "full") -> Matrix:
    part = Part(format_of(values.dtype), len(values), lambda rows: Rows.of(values[rows]))
    return round_matrix(Matrix(values.shape[1], (part,)), precision)


def row_sizes(format: Format, inputs: int) -> tuple[int, int]:
    """The bytes of a row's values, padded to whole blocks, and the number of its scales."""
    blocks = -(-inputs // BLOCK)
    scales = blocks if format in ("q8", "q4") else 0
    return round(BITS[format] * BLOCK * blocks / 8) - 2 * scales, scales


def split_rows(rows: int, inputs: int, weights: int, multiple: int = 1) -> list[slice]:
    """Runs of about so many weights. Each begins at a multiple of `multiple` rows."""
    step = max(1, weights // inputs // multiple) * multiple
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def load_on_cores(load: Callable[[slice], None], rows: int, inputs: int, multiple: int = 1) -> None:
    """Calls `load` on runs of so many rows, several at a time."""
    pieces = split_rows(rows, inputs, _PIECE_WEIGHTS, multiple)
    if len(pieces) == 1:
        load(pieces[0])
    else:
        map_on_cores(load, pieces)


def format_at(stored: Format, precision: Precision) -> Format:
    """A format that is already as coarse as `precision` stays as it is."""
    return stored if precision == "full" or BITS[stored] <= BITS[precision] else precision


def round_matrix(matrix: Matrix, precision: Precision) -> Matrix:
    if precision == "full":
        return matrix
    parts = (
        _converted(one, matrix.inputs, format_at(one.format, precision)) for one in matrix.parts
    )
    return Matrix(matrix.inputs, tuple(parts), exact=False)


def join_matrices(matrices: list[Matrix], gated: bool = False) -> Matrix:
    """Their rows in turn.

    Kernels take four outputs together, and a gate with its up row. So there, different formats
    meet in float32.
    """
    inputs, parts = matrices[0].inputs, [part for one in matrices for part in one.parts]
    inseparable = gated or any(part.outputs % 4 for part in parts)
    if inseparable and len({part.format for part in parts}) > 1:
        parts = [_converted(part, inputs, "f32") for part in parts]
    return replace(matrices[0], parts=tuple(parts))


def unpack(format: Format, rows: Rows) -> Floats:
    """With any padding."""
    values, scales = rows
    if format in FLOATS:
        return np.asarray(values.view(FLOATS[format]), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # The pass reports a NaN, with its layer.
        if format in K_QUANTS:
            import gguf  # Late: most models never need it.

            kind = gguf.GGMLQuantizationType[format.upper()]
            padded = values.reshape(len(values), -1, K_QUANTS[format])
            stored = padded[..., : gguf.GGML_QUANT_SIZES[kind][1]]
            return gguf.dequantize(stored.reshape(len(values), -1), kind)
        levels = values.reshape(*scales.shape, -1)
        if format == "q4":
            levels = np.concatenate([levels & 15, levels >> 4], axis=-1) - 8
        blocks = levels.view(np.int8) * scales.astype(np.float32)[..., None]
    return np.reshape(blocks, (len(values), -1))


def _converted(part: Part, inputs: int, format: Format) -> Part:
    """To f32, q8 or q4."""

    def read(rows: slice) -> Rows:
        stored = part.read(rows)
        if format == "f32":
            return Rows.of(unpack(part.format, stored)[:, :inputs])
        count, (size, blocks) = len(stored.values), row_sizes(format, inputs)
        levels, scales = np.empty((count, size), np.uint8), np.empty((count, blocks), np.float16)
        for own in split_rows(count, inputs, _WEIGHTS_AT_ONCE):
            weights, spare = _room(own.stop - own.start, blocks * BLOCK)
            values = stored.values[own]
            weights[:, inputs:] = 0
            if part.format in FLOATS:
                weights[:, :inputs] = values.view(FLOATS[part.format])
            else:
                weights[:] = unpack(part.format, Rows(values, stored.scales[own]))
            # A NaN weight makes a NaN scale, which the pass then reports with its layer.
            with np.errstate(invalid="ignore", over="ignore"):
                round_blocks = _round_q8 if format == "q8" else _round_q4
                rounded = round_blocks(weights.reshape(-1, BLOCK), spare.reshape(-1, BLOCK))
                levels[own], scales[own] = (one.reshape(len(weights), -1) for one in rounded)
        return Rows(levels, scales)

    return part if format == part.format else Part(format, part.outputs, read)


def _room(rows: int, columns: int) -> Floats:
    """Two matrices of this thread's own. Fresh ones would spend half the time on page faults."""
    size = 2 * rows * columns
    if len(getattr(_THREAD, "room", ())) < size:
        _THREAD.room = np.empty(max(size, 2 * _WEIGHTS_AT_ONCE), np.float32)
    return np.asarray(_THREAD.room[:size]).reshape(2, rows, columns)


def _round_q8(blocks: Floats, spare: Floats) -> tuple[Bytes, Floats]:
    """llama.cpp's Q8_0: the largest magnitude becomes ±127, and halves round away from zero."""
    scales: Floats = np.abs(_extremes(blocks, spare) / np.float32(127))
    blocks *= _reciprocal(scales)
    # Adding 0.5 itself would carry the float32 just below a half up to 1. np.copysign is slow.
    halves = np.bitwise_and(blocks.view(np.uint32), 1 << 31, out=spare.view(np.uint32))
    halves |= np.float32(0.49999997).view(np.uint32)
    blocks += halves.view(np.float32)
    return blocks.astype(np.int8).view(np.uint8), scales


def _round_q4(blocks: Floats, spare: Floats) -> tuple[Bytes, Floats]:
    """llama.cpp's Q4_0: the largest magnitude becomes −8, so the scale carries a sign."""
    scales = _extremes(blocks, spare) / np.float32(-8)
    blocks *= _reciprocal(scales)
    blocks += np.float32(8.5)
    nibbles = blocks.astype(np.uint8)
    nibbles -= nibbles > 15
    words = nibbles.view(np.uint64)  # eight at a time
    packed = np.stack([words[:, at] | words[:, at + 2] << 4 for at in (0, 1)], axis=1)
    return packed.view(np.uint8), scales


def _extremes(blocks: Floats, spare: Floats) -> Floats:
    """A magnitude's bits rise with it, and integers are quicker to compare."""
    at = np.abs(blocks, out=spare).view(np.int32).argmax(axis=1) + np.arange(0, blocks.size, BLOCK)
    return np.asarray(np.take(blocks, at[:, None]))


def _reciprocal(scales: Floats) -> Floats:
    return np.asarray(np.divide(1, scales, out=np.zeros_like(scales), where=scales != 0))
