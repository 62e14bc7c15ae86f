"""A weight matrix as it is kept: the checkpoint's own numbers, or rounded to 8 or 4 bits."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Floats, Ints

Precision = Literal["full", "q8", "q4"]
Format = Literal["f32", "f16", "bf16", "q8", "q4"]

PRECISIONS: tuple[Precision, ...] = ("full", "q8", "q4")
BLOCK = 32
_FORMATS: dict[str, Format] = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
_WEIGHTS_AT_ONCE = 1 << 17  # keeps the temporaries of rounding in the processor's cache


@dataclass(frozen=True)
class Matrix:
    """[outputs, inputs]. Rounded rows are padded with zeros to whole blocks of 32.

    q8: int8 values; a weight is value × scale.
    q4: uint8 values, the even input in the low nibble; a weight is (nibble − 8) × scale.
    """

    format: Format
    inputs: int
    values: NDArray[Any]
    scales: NDArray[np.float16] | None = None  # [outputs, blocks]

    @property
    def outputs(self) -> int:
        return len(self.values)

    def to_float32(self, into: Floats | None = None) -> Floats:
        weights = np.empty((self.outputs, self.inputs), np.float32) if into is None else into
        step = max(1, _WEIGHTS_AT_ONCE // self.inputs)
        for start in range(0, self.outputs, step):
            rows = slice(start, start + step)
            weights[rows] = self._unpack(rows)
        return weights

    def _unpack(self, rows: slice) -> NDArray[Any]:
        levels = self.values[rows]
        if self.scales is None:
            return levels
        if self.format == "q4":
            levels = np.stack([levels & 15, levels >> 4], axis=-1).view(np.int8) - 8
        blocks = levels.reshape(len(levels), -1, BLOCK).astype(np.float32)
        with np.errstate(invalid="ignore"):  # The pass reports a NaN, with its layer.
            blocks *= self.scales[rows].astype(np.float32)[..., None]
        return blocks.reshape(len(levels), -1)[:, : self.inputs]


def make_matrix(values: NDArray[Any], precision: Precision) -> Matrix:
    outputs, inputs = values.shape
    if precision == "full":
        return Matrix(_FORMATS[values.dtype.name], inputs, values)
    round_blocks = _round_q8 if precision == "q8" else _round_q4
    blocks = -(-inputs // BLOCK)
    shape = (outputs, blocks * BLOCK if precision == "q8" else blocks * BLOCK // 2)
    levels = np.empty(shape, np.int8 if precision == "q8" else np.uint8)
    scales = np.empty((outputs, blocks), np.float16)
    step = max(1, _WEIGHTS_AT_ONCE // inputs)
    # A NaN weight makes a NaN scale, which the pass then reports with its layer.
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, outputs, step):
            rows = slice(start, min(start + step, outputs))
            padded = np.zeros((rows.stop - start, blocks * BLOCK), np.float32)
            padded[:, :inputs] = values[rows]
            block_levels, block_scales = round_blocks(padded.reshape(-1, BLOCK))
            levels[rows] = block_levels.reshape(len(padded), -1)
            scales[rows] = block_scales.reshape(len(padded), -1)
    return Matrix(precision, inputs, levels, scales)


def round_matrix(matrix: Matrix, precision: Precision) -> Matrix:
    """One that is already as coarse as `precision` stays as it is."""
    if precision in ("full", matrix.format) or matrix.format == "q4":
        return matrix
    return make_matrix(matrix.values if matrix.scales is None else matrix.to_float32(), precision)


def join_matrices(parts: list[Matrix]) -> Matrix:
    """Their rows in turn. Parts of different formats meet in float32."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if any(part.format != first.format for part in parts):
        return make_matrix(np.concatenate([part.to_float32() for part in parts]), "full")
    scales = [part.scales for part in parts if part.scales is not None]
    values = np.concatenate([part.values for part in parts])
    return Matrix(first.format, first.inputs, values, np.concatenate(scales) if scales else None)


def take_rows(matrix: Matrix, rows: Ints) -> Matrix:
    scales = None if matrix.scales is None else matrix.scales[rows]
    return replace(matrix, values=matrix.values[rows], scales=scales)


def _round_q8(blocks: Floats) -> tuple[NDArray[Any], Floats]:
    """llama.cpp's Q8_0: the largest magnitude becomes ±127, and halves round away from zero."""
    scales: Floats = np.abs(_extremes(blocks) / np.float32(127))
    scaled = blocks * _reciprocal(scales)
    # Adding 0.5 itself would carry the float32 just below a half up to 1.
    return (scaled + np.copysign(np.float32(0.49999997), scaled)).astype(np.int8), scales


def _round_q4(blocks: Floats) -> tuple[NDArray[Any], Floats]:
    """llama.cpp's Q4_0: the largest magnitude becomes −8, so the scale carries a sign."""
    scales = _extremes(blocks) / np.float32(-8)
    nibbles = np.minimum(blocks * _reciprocal(scales) + np.float32(8.5), 15).astype(np.uint8)
    return nibbles[:, 0::2] | (nibbles[:, 1::2] << 4), scales


def _extremes(blocks: Floats) -> Floats:
    return np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1, keepdims=True), axis=1)


def _reciprocal(scales: Floats) -> Floats:
    return np.asarray(np.divide(1, scales, out=np.zeros_like(scales), where=scales != 0))
