"""Weights that learn, as the kernels read them, and the steps that add to their gradients."""

import math
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.cpu import steps
from heedmap.cpu.layout import LANES, TASK_COLUMNS, TASK_NUMBERS
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.weights import NormVectors, Panels
from heedmap.ops.learning import TensorGroup


@dataclass(frozen=True, eq=False)
class TrainedPanels(Panels):
    gradient: Floats  # [half, panel, input, lane]
    d_bias: Floats  # as the bias; with no bias, nothing reads it

    def add_product(self, plan: CompiledPlan, d: Floats, rows: Floats, half: int) -> None:
        """gradient += rowsᵀ × d, and the bias's += the sum of d's rows."""
        gradient = self.gradient[half]
        block_inputs = steps.rows_in_a_block(self.inputs, len(gradient), plan.threads.count)
        plan.add(
            "weight_gradient",
            len(gradient) * -(-self.inputs // block_inputs),
            d.size * self.inputs,
            source=rows,
            d=d,
            d_stride=d.strides[0] // d.itemsize,
            rows=len(d),
            inputs=self.inputs,
            outputs=self.outputs,
            block_inputs=block_inputs,
            gradient=gradient,
            panel_stride=gradient[0].size,
            d_bias=self.d_bias[half],
        )

    def add_looked_up(self, plan: CompiledPlan, ids: Ints, d: Floats, factor: float) -> None:
        """gradient[ids] += d × factor"""
        plan.add(
            "look_up_backward",
            -(-self.inputs // TASK_COLUMNS),
            ids=ids,
            d=d,
            rows=len(d),
            inputs=self.inputs,
            factor=factor,
            gradient=self.gradient,
            panel_stride=self.gradient[0, 0].size,
        )


@dataclass(frozen=True, eq=False)
class TrainedVectors(NormVectors):
    gradient: NormVectors


@dataclass(frozen=True, eq=False)
class PackedParameter:
    """A matrix, a gain or a bias. Each array is [half, panel, input, lane], padded with zeros."""

    shape: tuple[int, ...]
    arrays: dict[TensorGroup, Floats]

    def read(self, kind: TensorGroup) -> Floats:
        return self._unpadded(self._by_output(kind)).copy().reshape(self.shape)

    def write(self, kind: TensorGroup, values: Floats) -> None:
        padded, place = self._by_output(kind), self.arrays[kind].swapaxes(2, 3)
        self._unpadded(padded)[:] = values.reshape(len(padded), -1, math.prod(self.shape[1:]))
        place[:] = padded.reshape(place.shape)

    def _by_output(self, kind: TensorGroup) -> Floats:
        """A copy: [half, output, input]."""
        halves, _, inputs, _ = self.arrays[kind].shape
        return self.arrays[kind].swapaxes(2, 3).copy().reshape(halves, -1, inputs)

    def _unpadded(self, by_output: Floats) -> Floats:
        return by_output[:, : self.shape[0] // len(by_output), : math.prod(self.shape[1:])]


def as_floats(panels: Panels) -> Floats:
    """A float32 matrix's own memory: [half, panel, input, lane]."""
    return panels.values.view(np.float32).reshape(*panels.values.shape[:2], -1, LANES)


def sum_rows(plan: CompiledPlan, rows: Floats, result: Floats, adds: bool = True) -> None:
    stride, count = rows.strides[0] // rows.itemsize, result.size
    sizes = {"rows": len(rows), "stride": stride, "count": count}
    plan.add("sum_rows", number_tasks(count), count, source=rows, adds=adds, result=result, **sizes)


def number_tasks(count: int) -> int:
    return -(-count // TASK_NUMBERS)
