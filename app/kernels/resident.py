"""Weights as they lie on the device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Floats
from heedmap.kernels.device import Device, round_up
from heedmap.kernels.records import BufferView
from heedmap.model.matrix import BLOCK, Format, Matrix

# A matrix is cut only at multiples of this many rows: whole tiles, whole chunks of the
# vocabulary, and an offset that any adapter can bind.
CUT = 1024
_MOST_SLAB_ROWS = 255 * CUT  # matvec launches a workgroup for every four
_UPLOAD_BYTES = 16 << 20
_BLOCK_BYTES = {"f32": 128, "f16": 64, "bf16": 64, "q8": 32, "q4": 16}


@dataclass(frozen=True)
class Slab:
    """Rows `first` to `first + count` of a matrix: as many as one binding may hold."""

    first: int
    count: int
    views: dict[str, BufferView]  # "weights", and "scales" if they are rounded


@dataclass(frozen=True)
class Linear:
    format: Format
    inputs: int
    outputs: int
    slabs: tuple[Slab, ...]
    bias: BufferView | None

    @property
    def row_octets(self) -> int:
        return round_up(self.inputs, BLOCK) // 8

    @property
    def row_bytes(self) -> dict[str, int]:
        blocks = self.row_octets // 4
        scales = {"scales": 2 * blocks} if self.format in ("q8", "q4") else {}
        return {"weights": _BLOCK_BYTES[self.format] * blocks, **scales}

    @property
    def bytes(self) -> int:
        views = [view for slab in self.slabs for view in slab.views.values()]
        return sum(view.size for view in views) + (self.bias.size if self.bias else 0)

    def windows(self, rows: int) -> Iterator[tuple[int, "Linear"]]:
        """Matrices of at most `rows` of this one's rows, unbiased, each with where it begins."""
        for slab in self.slabs:
            for start in range(0, slab.count, rows):
                count = min(rows, slab.count - start)
                views = {
                    name: slab.views[name].part(start * size, round_up(count * size, 4))
                    for name, size in self.row_bytes.items()
                }
                window = Linear(self.format, self.inputs, count, (Slab(0, count, views),), None)
                yield slab.first + start, window


@dataclass(frozen=True)
class Norm:
    gain: BufferView
    shift: BufferView | None  # LayerNorm has one, RMSNorm does not
    epsilon: float

    @property
    def views(self) -> dict[str, BufferView]:
        return {"gain": self.gain, "shift": self.shift or self.gain}


def upload_linear(device: Device, matrix: Matrix, bias: Floats | None, gated: bool) -> Linear:
    # Gate and up rows alternate on the device, so that SwiGLU finds each pair in one thread.
    order = np.arange(matrix.outputs).reshape(2 if gated else 1, -1).T.ravel()
    padded_inputs = round_up(matrix.inputs, BLOCK)
    row_bytes = padded_inputs // BLOCK * _BLOCK_BYTES[matrix.format]
    slab_rows = min(max(device.binding_limit // row_bytes // CUT, 1) * CUT, _MOST_SLAB_ROWS)
    slabs = []
    for first in range(0, matrix.outputs, slab_rows):
        rows = order[first : first + slab_rows]
        views = {"weights": _upload_rows(device, matrix.values, rows, row_bytes)}
        if matrix.scales is not None:
            views["scales"] = device.upload(matrix.scales[rows])
        slabs.append(Slab(first, len(rows), views))
    kept_bias = None if bias is None else device.upload(bias[order])
    return Linear(matrix.format, matrix.inputs, matrix.outputs, tuple(slabs), kept_bias)


def _upload_rows(
    device: Device, values: NDArray[Any], rows: NDArray[Any], row_bytes: int
) -> BufferView:
    view = device.allocate(len(rows) * row_bytes)
    step = max(1, _UPLOAD_BYTES // row_bytes)
    for start in range(0, len(rows), step):
        piece = values[rows[start : start + step]].view(np.uint8)
        if piece.shape[1] < row_bytes:
            piece = np.pad(piece, ((0, 0), (0, row_bytes - piece.shape[1])))
        device.write(view.part(start * row_bytes), piece)
        # A write keeps a copy in host memory until a submit has carried it over.
        device.wait()
    return view
