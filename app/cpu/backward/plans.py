"""A backward pass, recorded once for a shape of job and run for any job of that shape."""

from functools import partial

from heedmap.arrays import Bytes, Floats
from heedmap.cpu.backward.operations import CompiledGradientOps, JobArrays
from heedmap.cpu.state import CompiledState
from heedmap.errors import Check
from heedmap.ops.buffers import BufferPool
from heedmap.ops.gradients import GradientJob, GradientProgram, Place, Readings
from heedmap.ops.job_shape import JobShape


class CompiledGradientPlan:
    def __init__(
        self,
        state: CompiledState,
        pool: BufferPool[Bytes],
        program: GradientProgram,
        job: GradientJob,
        shape: JobShape,
    ) -> None:
        self._arrays = JobArrays(shape)
        self._points: dict[Place, Floats] = {}
        ops = CompiledGradientOps(state, shape, self._arrays, pool)
        self._plan = ops.plan
        for point in program(ops, job):
            if (place := (point.layer, point.operation)) in job.reads:
                self._plan.add_host_work(partial(_read, self._points, place, point.rows.values))

    def run(self, job: GradientJob, check: Check) -> Readings:
        self._arrays.write(job)
        self._plan.run(check)
        return Readings(self._arrays.values[: len(job.targets or ())].copy(), dict(self._points))


def _read(points: dict[Place, Floats], place: Place, rows: Floats) -> None:
    points[place] = rows.copy()
