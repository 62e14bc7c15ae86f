"""Weights as the kernels read them. kernels/panel.py describes a panel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Bytes, Floats
from heedmap.cpu.layout import BF16, F16, F32, GROUP, LANES, Q4, Q8
from heedmap.cpu.memory import Slabs
from heedmap.model.matrix import Matrix

_CODES = {"f32": F32, "f16": F16, "bf16": BF16, "q8": Q8, "q4": Q4}


@dataclass(frozen=True, eq=False)
class Panels:
    """A packed matrix and its bias. A gated one has two halves: its gates, and its ups."""

    format: int
    inputs: int
    outputs: int  # of each half
    values: Bytes  # [half, panel, byte]
    scales: Bytes  # [half, panel, byte], of no bytes unless it is rounded
    bias: Floats  # [half, panel × lane], zeros if it has none

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.scales.nbytes + self.bias.nbytes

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
    halves = 2 if gated else 1
    outputs = matrix.outputs // halves
    values = matrix.values
    if matrix.scales is None and matrix.inputs % GROUP:
        values = np.pad(values, ((0, 0), (0, -matrix.inputs % GROUP)))
    values = np.ascontiguousarray(values).view(np.uint16 if matrix.format == "f16" else np.uint32)
    scales = np.empty((matrix.outputs, 0), np.float16) if matrix.scales is None else matrix.scales
    padded_bias = np.zeros((halves, outputs + -outputs % LANES), np.float32)
    if bias is not None:
        padded_bias[:, :outputs] = bias.reshape(halves, outputs)
    packed = _abreast(values, halves, slabs), _abreast(scales, halves, slabs)
    return Panels(_CODES[matrix.format], matrix.inputs, outputs, *packed, padded_bias)


def _abreast(rows: NDArray[Any], halves: int, slabs: Slabs) -> Bytes:
    """From [output, column] to the bytes of [half, panel, column, lane], padded with zeros."""
    outputs, columns = len(rows) // halves, rows.shape[1]
    whole, rest = divmod(outputs, LANES)
    panels = slabs.zeros((halves, whole + 1 if rest else whole, columns, LANES), rows.dtype)
    for place, half in zip(panels, np.split(rows, halves), strict=True):
        place[:whole] = half[: whole * LANES].reshape(whole, LANES, columns).swapaxes(1, 2)
        place[whole:, :, :rest] = half[whole * LANES :].T
    return panels.reshape(*panels.shape[:2], columns * LANES).view(np.uint8)
