"""Backward passes recorded once for a shape of job, and run for any job of that shape."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from heedmap.errors import Check
from heedmap.kernels.backward.launches import Launcher
from heedmap.kernels.backward.operations import WgslGradientOps
from heedmap.kernels.backward.tables import JobTables, shape_of
from heedmap.kernels.device import Device, OutOfMemoryError
from heedmap.kernels.readback import Pending
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.kernels.stages import split_by_flops
from heedmap.model.config import Config, Rope
from heedmap.ops.buffers import BufferPool
from heedmap.ops.gradients import GradientJob, GradientProgram, Place, Readings
from heedmap.ops.job_shape import JobShape

_MOST_PLANS = 48
_SPARE_BYTES = 512 << 20  # that the pool may hold for plans other than the newest


class GradientPlan:
    def __init__(self, planner: "Planner", program: GradientProgram, job: GradientJob) -> None:
        self._device = planner.device
        shape = shape_of(job)
        launcher = Launcher(planner.space, planner.pool, planner.submit_flops)
        self._tables = JobTables(planner.device, shape)
        ops = WgslGradientOps(planner.config, planner.rotations, shape, self._tables, launcher)
        self._reads: dict[Place, Rows] = {}
        self.dispatches: list[Dispatch] = []  # each labelled with the point that it leads to
        for point in program(ops, job):
            layer, operation = place = point.layer, point.operation
            self.dispatches += [
                replace(one, layer=layer, operation=operation) for one in launcher.dispatches
            ]
            launcher.dispatches.clear()
            if place in job.reads and place not in self._reads:
                self._reads[place] = ops.copy(point.rows)
        self.dispatches += launcher.dispatches
        self.bytes = planner.pool.plan_bytes
        self._stages = split_by_flops(self.dispatches, planner.submit_flops)

    def start(self, job: GradientJob, check: Check) -> Callable[[], Readings]:
        """Submit the pass, and return the call that waits for it."""
        check()
        self._tables.write(job)
        running: list[Pending] = []
        for stage in self._stages[:-1]:
            running.append(self._device.submit(stage))
            # With one stage running and one queued, the GPU never idles and a cancel is quick.
            if len(running) == 2:
                running.pop(0)()
            check()
        views = [view for rows in self._reads.values() for view in rows.first(rows.count)]
        values = self._tables.values
        pending = self._device.submit(self._stages[-1], [values, *views])

        def readings() -> Readings:
            data = pending().view(np.float32)
            found = Readings(data[: len(job.targets or ())].copy())
            start = values.size // 4
            for place, rows in self._reads.items():
                found.points[place] = data[start : start + rows.bytes // 4].reshape(rows.count, -1)
                start += rows.bytes // 4
            return found

        return readings


class Planner:
    """One model's plans, and the memory that they share.

    `submit_flops` is the most work that one submit may hold.
    """

    def __init__(
        self,
        device: Device,
        config: Config,
        rotations: Mapping[Rope, BufferView],
        submit_flops: int,
    ) -> None:
        self.device = device
        self.config = config
        self.rotations = rotations
        self.submit_flops = submit_flops
        self._plans: dict[tuple[GradientProgram, JobShape], GradientPlan] = {}
        self._forget()

    @property
    def bytes(self) -> int:
        return self.pool.bytes + self.space.bytes

    def plan(self, program: GradientProgram, job: GradientJob) -> GradientPlan:
        key = program, shape_of(job)
        if key not in self._plans:
            largest = max((plan.bytes for plan in self._plans.values()), default=0)
            if len(self._plans) >= _MOST_PLANS or self.bytes > 2 * largest + _SPARE_BYTES:
                self._forget()
            self._plans[key] = self._record(program, job)
        return self._plans[key]

    def _record(self, program: GradientProgram, job: GradientJob) -> GradientPlan:
        """Where memory is short, layers are computed twice, which gives the same bits."""
        with suppress(OutOfMemoryError):
            return GradientPlan(self, program, job)
        self._forget()
        return GradientPlan(self, program, replace(job, kept_layers=1))

    def _forget(self) -> None:
        self._plans.clear()
        self.space = Scratch(self.device)
        self.pool = BufferPool(self.device.allocate, self.device.binding_limit)
