"""The back end of machines without a GPU: packed weights, and kernels compiled for this CPU."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from heedmap.arrays import Floats
from heedmap.cpu.backward.learner import CompiledLearner
from heedmap.cpu.backward.plans import CompiledGradientPlan
from heedmap.cpu.library import Library
from heedmap.cpu.memory import Slabs, aligned_bytes
from heedmap.cpu.ops import CompiledOps, slot_blocks
from heedmap.cpu.plan import Threads, count_threads
from heedmap.cpu.state import CompiledState
from heedmap.cpu.weights import NormVectors, Panels, pack
from heedmap.errors import Check, never_cancel
from heedmap.model.config import Config
from heedmap.model.matrix import Matrix
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.buffers import BufferPool
from heedmap.ops.gradients import GradientJob, GradientProgram, Readings
from heedmap.ops.job_shape import JobShape
from heedmap.ops.protocol import Point, Program


class CompiledBackend:
    name = "cpu"
    adapter = "CPU"
    is_gpu = False

    def __init__(self, config: Config, library: Library, threads: int | None = None) -> None:
        self._state = CompiledState(config, Threads(library, threads or count_threads()))
        self.batch_rows = min(384 * self._state.threads.count, 1536)
        self.resident_bytes = 0
        self._slabs = Slabs()
        self._last_step: tuple[Hashable, CompiledOps] | None = None

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> Panels:
        panels = pack(matrix, bias, gated, self._slabs)
        self.resident_bytes += panels.nbytes
        return panels

    def keep_norm(self, gain: Floats, bias: Floats | None) -> NormVectors:
        self.resident_bytes += 2 * gain.nbytes
        return NormVectors(gain, np.zeros_like(gain) if bias is None else bias)

    def reserve(self, positions: int) -> None:
        """A pass grows the cache as it needs, so that only what is used takes memory."""

    def submit(self, program: Program, batch: Batch, check: Check) -> Callable[[], Outputs]:
        return partial(self._run, program, batch, check)

    def inspect(self, program: Program, batch: Batch) -> Iterator[Point[Floats]]:
        self._make_room(batch)
        ops = CompiledOps(self._state, batch)
        for point in program(ops, batch):
            ops.plan.run(never_cancel)
            ops.plan.clear()
            yield replace(point, rows=point.rows.copy())

    def differentiate(self, program: GradientProgram, job: GradientJob, check: Check) -> Readings:
        shape = JobShape.of(job, len(job.targets or ()))
        plan = CompiledGradientPlan(self._state, BufferPool(aligned_bytes), program, job, shape)
        return plan.run(job, check)

    def new_learner(self) -> CompiledLearner:
        return CompiledLearner(self._state)

    def _run(self, program: Program, batch: Batch, check: Check) -> Outputs:
        self._make_room(batch)
        shape = self._step_shape(program, batch)
        if self._last_step and self._last_step[0] == shape:
            ops = self._last_step[1]
            ops.take(batch)
        else:
            ops = CompiledOps(self._state, batch)
            for _ in program(ops, batch):
                pass
            if shape:
                self._last_step = shape, ops
        ops.plan.run(check)
        return ops.outputs()

    def _make_room(self, batch: Batch) -> None:
        if (needed := batch.cache_needed) > self._state.room:
            self._last_step = None  # Its plan points into the smaller cache.
            self._state.reserve(needed)

    def _step_shape(self, program: Program, batch: Batch) -> Hashable | None:
        """Decoding steps of one shape share a plan, so a token costs Python one call."""
        given = (batch.layers, batch.residual, batch.reference)
        is_step = batch.is_step or batch.is_slot_step
        if not is_step or batch.reads or any(one is not None for one in given):
            return None
        changes = tuple((branch.writes, branch.hidden) for branch in batch.branches)
        scoring = batch.targets, batch.rivals, batch.top, batch.keep_logits
        return program, changes, scoring, batch.has_slots and len(slot_blocks(self._state, batch))
