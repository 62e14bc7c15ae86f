"""The engine of machines without a GPU, and the twin that every kernel is checked against."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check, never_cancel
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.matrix import Matrix, Precision
from heedmap.model.weights import count_weights
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.gradients import GradientJob, GradientProgram, Readings
from heedmap.ops.protocol import Point, Program
from heedmap.reference.gradients import NumpyGradientOps
from heedmap.reference.learner import NumpyLearner
from heedmap.reference.ops import Affine, NumpyOps, NumpyState
from heedmap.reference.threads import blas_threads, run_together, share_out

_WEIGHTS_TOGETHER = 1 << 25


class NumpyBackend:
    name = "numpy"
    adapter = "CPU"
    is_gpu = False

    def __init__(self, config: Config) -> None:
        self.batch_rows = min(512 * blas_threads(), 2048)
        self.resident_bytes = 0
        self._state = NumpyState(config)
        self._free: Floats = np.empty(0, np.float32)

    @staticmethod
    def bytes_for(tensors: Tensors, precision: Precision) -> int:
        return 4 * count_weights(tensors.config)  # Rounded weights are unpacked to float32 too.

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> Affine:
        # NumPy asks for huge pages only for large arrays, and BLAS reads weights faster from those.
        size = matrix.outputs * matrix.inputs
        if len(self._free) < size:
            self._free = np.empty(max(size, _WEIGHTS_TOGETHER), np.float32)
        place, self._free = self._free[:size], self._free[size:]
        return self._keep(matrix.to_float32(place.reshape(matrix.outputs, -1)), bias)

    def keep_norm(self, gain: Floats, bias: Floats | None) -> Affine:
        return self._keep(gain[:, None], bias)

    def reserve(self, positions: int) -> None:
        """A pass grows the cache as it needs, so that only what is used takes memory."""

    def submit(self, program: Program, batch: Batch, check: Check) -> Callable[[], Outputs]:
        def run(part: Batch, check: Check) -> Outputs:
            ops = NumpyOps(self._state, part, check)
            # The engine reports a NaN with its layer; NumPy's own warning would only be noise.
            with np.errstate(all="ignore"):
                for _ in program(ops, part):
                    check()
            return ops.outputs()

        return lambda: run_together(run, share_out(batch, blas_threads()), check)

    def inspect(self, program: Program, batch: Batch) -> Iterator[Point[Floats]]:
        points = program(NumpyOps(self._state, batch, never_cancel), batch)
        while True:
            with np.errstate(all="ignore"):
                point = next(points, None)
            if point is None:
                return
            yield replace(point, rows=point.rows.copy())

    def differentiate(self, program: GradientProgram, job: GradientJob, check: Check) -> Readings:
        return NumpyGradientOps(self._state.config, job, check).run(program)

    def new_learner(self) -> NumpyLearner:
        return NumpyLearner(self._state.config)

    def _keep(self, weight: Floats, bias: Floats | None) -> Affine:
        self.resident_bytes += weight.nbytes + (0 if bias is None else bias.nbytes)
        return Affine(weight, None if bias is None else bias[:, None])
