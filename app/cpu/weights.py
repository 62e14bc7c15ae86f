"""Weights as the kernels read them. kernels/panel.py describes a panel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Bytes, Floats
from heedmap.cpu import layout
from heedmap.cpu.layout import GROUP, INTEGER_PRODUCTS, LANES
from heedmap.cpu.memory import Slabs
from heedmap.model.matrix import FLOATS, Matrix, join_matrices, load_on_cores, row_sizes


@dataclass(frozen=True, eq=False)
class Panels:
    """A packed matrix and its bias. A gated one has two halves: its gates, and its ups."""

    format: int
    inputs: int
    outputs: int  # of each half
    values: Bytes  # [half, panel, byte]
    scales: Bytes  # [half, panel, byte], of no bytes but for q8 and q4
    bias: Floats  # [half, panel × lane], zeros if it has none
    integers: bool  # whether its products are done in integers
    rest: "Panels | None"  # the last of its outputs, if those have another format

    @property
    def own_outputs(self) -> int:
        return self.outputs - (self.rest.outputs if self.rest else 0)

    @property
    def nbytes(self) -> int:
        own = self.values.nbytes + self.scales.nbytes + self.bias.nbytes
        return own + (self.rest.nbytes if self.rest else 0)

    @property
    def halves(self) -> int:
        return len(self.values)

    def arguments(self, half: int = 0) -> dict[str, Any]:
        """What every kernel that reads packed weights is told of them."""
        return {
            "format": self.format,
            "values": self.values[half],
            "scales": self.scales[half],
            "values_stride": self.values.shape[2],
            "scales_stride": self.scales.shape[2],
            "inputs": self.inputs,
        }


@dataclass(frozen=True, eq=False)
class NormVectors:
    gain: Floats
    bias: Floats  # zeros if it has none


def pack(matrix: Matrix, bias: Floats | None, gated: bool, slabs: Slabs) -> Panels:
    own, *others = matrix.by_format()
    halves = 2 if gated else 1
    outputs, format = own.outputs // halves, own.format
    size, blocks = row_sizes(format, matrix.inputs)
    if format in FLOATS:
        size = (matrix.inputs + -matrix.inputs % GROUP) * np.dtype(FLOATS[format]).itemsize
    word = np.dtype(np.uint16 if format == "f16" else np.uint32)
    panels = -(-outputs // LANES)
    values = slabs.zeros((halves, panels, size // word.itemsize, LANES), word)
    scales = slabs.zeros((halves, panels, blocks, LANES), np.float16)

    def load(rows: slice) -> None:
        for half in range(halves):
            read = own.read(slice(half * outputs + rows.start, half * outputs + rows.stop))
            _place(values[half, rows.start // LANES :], _padded(read.values, size).view(word))
            _place(scales[half, rows.start // LANES :], read.scales)

    load_on_cores(load, outputs, halves * matrix.inputs, LANES)
    padded_bias = np.zeros((halves, panels * LANES), np.float32)
    if bias is not None:
        padded_bias[:, :outputs], bias = (
            bias[: own.outputs].reshape(halves, -1),
            bias[own.outputs :],
        )
    rest = pack(join_matrices(others), bias, False, slabs) if others else None
    shape = getattr(layout, format.upper()), matrix.inputs, matrix.outputs // halves
    integers = INTEGER_PRODUCTS and not matrix.exact
    return Panels(*shape, _as_bytes(values), _as_bytes(scales), padded_bias, integers, rest)


def _as_bytes(panels: NDArray[Any]) -> Bytes:
    return panels.reshape(*panels.shape[:2], panels.shape[2] * LANES).view(np.uint8)


def _padded(rows: Bytes, size: int) -> Bytes:
    return rows if rows.shape[1] == size else np.pad(rows, ((0, 0), (0, size - rows.shape[1])))


def _place(panels: NDArray[Any], rows: NDArray[Any]) -> None:
    """From [output, column] to the first of [panel, column, lane]."""
    whole, rest = divmod(len(rows), LANES)
    panels[:whole] = rows[: whole * LANES].reshape(whole, LANES, rows.shape[1]).swapaxes(1, 2)
    panels[whole : whole + 1, :, :rest] = rows[whole * LANES :].T
