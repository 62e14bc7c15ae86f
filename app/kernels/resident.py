"""Weights as they lie on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Bytes, Floats
from heedmap.kernels.device import Device, round_up
from heedmap.kernels.records import BufferView
from heedmap.model.matrix import BLOCK, Format, Matrix, load_on_cores, row_sizes, split_rows

# A matrix is cut only at multiples of this many rows: whole tiles, whole chunks of the
# vocabulary, and an offset that any adapter can bind.
CUT = 1024
_MOST_SLAB_ROWS = 255 * CUT  # matvec launches a workgroup for every four
UPLOAD_BYTES = 64 << 20


@dataclass(frozen=True)
class Slab:
    """Rows `first` to `first + count` of a matrix: as many as one binding may hold."""

    format: Format
    first: int
    count: int
    views: dict[str, BufferView]  # "weights", and "scales" for q8 and q4


@dataclass(frozen=True)
class Linear:
    inputs: int
    outputs: int
    slabs: tuple[Slab, ...]
    bias: BufferView | None

    @property
    def row_octets(self) -> int:
        return round_up(self.inputs, BLOCK) // 8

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
                    for name, size in row_bytes(slab.format, self.inputs).items()
                }
                window = Linear(self.inputs, count, (Slab(slab.format, 0, count, views),), None)
                yield slab.first + start, window


@dataclass(frozen=True)
class Norm:
    gain: BufferView
    shift: BufferView | None  # LayerNorm has one, RMSNorm does not
    epsilon: float

    @property
    def views(self) -> dict[str, BufferView]:
        return {"gain": self.gain, "shift": self.shift or self.gain}


def row_bytes(format: Format, inputs: int) -> dict[str, int]:
    """In each of a slab's views."""
    size, scales = row_sizes(format, inputs)
    return {"weights": size, "scales": 2 * scales} if scales else {"weights": size}


def upload_linear(device: Device, matrix: Matrix, bias: Floats | None, gated: bool) -> Linear:
    """Gate and up rows alternate on the device, so that SwiGLU finds each pair in one thread."""
    halves, start = 2 if gated else 1, 0
    slabs = []
    for run in matrix.by_format():
        sizes = row_bytes(run.format, run.inputs)
        step = min(max(device.binding_limit // sizes["weights"] // CUT, 1) * CUT, _MOST_SLAB_ROWS)
        for first in range(0, run.outputs, step):
            count = min(step, run.outputs - first)
            views = {name: device.allocate(count * size) for name, size in sizes.items()}
            for rows in split_rows(count, sum(sizes.values()), UPLOAD_BYTES, multiple=4):
                places = [
                    views[name].part(
                        rows.start * size, round_up((rows.stop - rows.start) * size, 4)
                    )
                    for name, size in sizes.items()
                ]
                with device.writing(places) as memory:
                    _load(run, halves, range(first + rows.start, first + rows.stop), memory)
            slabs.append(Slab(run.format, start + first, count, views))
        start += run.outputs
    kept_bias = None if bias is None else device.upload(bias.reshape(halves, -1).T)
    return Linear(matrix.inputs, matrix.outputs, tuple(slabs), kept_bias)


def _load(matrix: Matrix, halves: int, rows: range, memory: list[Bytes]) -> None:
    """Fills the memory of these rows of the device: their weights, and any scales."""
    sizes = row_bytes(matrix.format, matrix.inputs).values()
    places = [
        one[: len(rows) * size].reshape(-1, halves, size)
        for one, size in zip(memory, sizes, strict=True)
    ]

    def load(part: slice) -> None:
        for half in range(halves):
            first = (rows.start + half * matrix.outputs) // halves
            values, scales = matrix.read(slice(first + part.start, first + part.stop))
            for place, data in zip(places, (values, scales.view(np.uint8)), strict=False):
                place[part, half, : data.shape[1]] = data
                place[part, half, data.shape[1] :] = 0

    load_on_cores(load, len(rows) // halves, halves * matrix.inputs)
