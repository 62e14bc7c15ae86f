"""Training on the compiled kernels. A step replays a few plans, with almost no Python."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import cached_property

import numpy as np

from heedmap.arrays import Floats
from heedmap.cpu.backward.parameters import (
    PackedParameter,
    TrainedPanels,
    TrainedVectors,
    as_floats,
    number_tasks,
    sum_rows,
)
from heedmap.cpu.backward.plans import CompiledGradientPlan
from heedmap.cpu.layout import LANES
from heedmap.cpu.memory import Slabs, aligned_bytes, floats
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.state import CompiledState
from heedmap.cpu.weights import NormVectors, pack
from heedmap.errors import Check, never_cancel
from heedmap.model.matrix import Matrix
from heedmap.ops.buffers import BufferPool
from heedmap.ops.gradients import GradientJob, GradientProgram
from heedmap.ops.job_shape import JobShape
from heedmap.ops.learning import TENSOR_GROUPS, TensorGroup, Update

_MOST_PLANS = 64
_TARGETS_STEP = 48  # A loss mask differs from batch to batch, and so plans have room to spare.
_SPARE_BYTES = 256 << 20
_WORK_OF_A_NUMBER = 16  # in multiplications: moving it takes that long


class CompiledLearner:
    name = "cpu"
    adapter = "CPU"
    kept_bytes = 1 << 30
    most_rows = 4096

    def __init__(self, state: CompiledState) -> None:
        self._state = state
        self._slabs = Slabs()
        self._parameters: list[PackedParameter] = []
        self._pool = BufferPool(aligned_bytes)
        self._plans: dict[tuple[GradientProgram, JobShape], CompiledGradientPlan] = {}
        self._update = floats(10)

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> TrainedPanels:
        panels = pack(matrix, bias, gated, self._slabs)
        gradient = self._keep((matrix.outputs, matrix.inputs), as_floats(panels))
        if bias is None:
            d_bias = np.zeros_like(panels.bias)
        else:
            d_bias = self._keep(bias.shape, panels.bias.reshape(panels.halves, -1, 1, LANES))
        return TrainedPanels(**vars(panels), gradient=gradient, d_bias=d_bias)

    def keep_norm(self, gain: Floats, bias: Floats | None) -> TrainedVectors:
        gain, d_gain = self._keep_vector(gain)
        zeros = np.zeros_like(gain)
        bias, d_bias = (zeros, zeros) if bias is None else self._keep_vector(bias)
        return TrainedVectors(gain, bias, NormVectors(d_gain, d_bias))

    def run(self, program: GradientProgram, jobs: Sequence[GradientJob], check: Check) -> Floats:
        if jobs[0].learning:
            self._clearing.run(check)
        return np.concatenate([self._plan(program, job).run(job, check).values for job in jobs])

    def update(self, update: Update) -> float:
        measuring, squares = self._measuring
        measuring.run(never_cancel)
        norm = float(np.sqrt(squares.sum(dtype=np.float64)))
        if np.isfinite(norm):
            self._update[:] = *astuple(update), update.shortening(norm)
            self._updating.run(never_cancel)
        return norm

    def read(self, kind: TensorGroup, parameters: Sequence[int]) -> list[Floats]:
        return [self._parameters[index].read(kind) for index in parameters]

    def write(self, kind: TensorGroup, parameter: int, values: Floats) -> None:
        self._parameters[parameter].write(kind, values)

    def _keep(self, shape: tuple[int, ...], weights: Floats) -> Floats:
        """Returns the gradient."""
        arrays = {kind: self._slabs.zeros(weights.shape, np.float32) for kind in TENSOR_GROUPS[1:]}
        self._parameters.append(PackedParameter(shape, {"weights": weights, **arrays}))
        return arrays["gradients"]

    def _keep_vector(self, values: Floats) -> tuple[Floats, Floats]:
        kept = values.copy()
        return kept, self._keep(kept.shape, kept.reshape(1, 1, 1, -1)).reshape(-1)

    def _plan(self, program: GradientProgram, job: GradientJob) -> CompiledGradientPlan:
        targets = len(job.targets or ())
        key = program, JobShape.of(job, min(job.rows, targets + -targets % _TARGETS_STEP))
        if key not in self._plans:
            held = self._pool.bytes
            if len(self._plans) >= _MOST_PLANS or held > 2 * self.kept_bytes + _SPARE_BYTES:
                self._plans.clear()
                self._pool = BufferPool(aligned_bytes)
            self._plans[key] = CompiledGradientPlan(self._state, self._pool, program, job, key[1])
        return self._plans[key]

    @property
    def _gradients(self) -> list[Floats]:
        return [parameter.arrays["gradients"] for parameter in self._parameters]

    @cached_property
    def _clearing(self) -> CompiledPlan:
        plan = CompiledPlan(self._state.threads)
        for gradient in self._gradients:
            sum_rows(plan, gradient[:0], gradient, adds=False)
        return plan

    @cached_property
    def _measuring(self) -> tuple[CompiledPlan, Floats]:
        """The plan, and the numbers that it leaves, whose sum is the squared norm."""
        plan = CompiledPlan(self._state.threads)
        squares = rest = floats(sum(number_tasks(gradient.size) for gradient in self._gradients))
        for gradient in self._gradients:
            count, tasks = gradient.size, number_tasks(gradient.size)
            plan.add("sum_squares", tasks, count, source=gradient, count=count, sums=rest)
            rest = rest[tasks:]
        return plan, squares

    @cached_property
    def _updating(self) -> CompiledPlan:
        plan = CompiledPlan(self._state.threads)
        for parameter in self._parameters:
            count = parameter.arrays["weights"].size
            plan.add(
                "adamw",
                number_tasks(count),
                _WORK_OF_A_NUMBER * count,
                count=count,
                decays=len(parameter.shape) == 2,
                update=self._update,
                **{str(kind): values for kind, values in parameter.arrays.items()},
            )
        return plan
