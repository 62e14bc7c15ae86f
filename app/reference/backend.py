"""The back end that runs the NumPy operations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.errors import Check, never_cancel
from heedmap.model.config import Config
from heedmap.model.matrix import BITS, K_QUANTS, Matrix
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.gradients import GradientJob, GradientProgram, Readings
from heedmap.ops.protocol import Point, Program
from heedmap.reference.backward import NumpyGradientOps
from heedmap.reference.forward import Affine, NumpyOps, NumpyState
from heedmap.reference.learner import NumpyLearner


@dataclass(frozen=True)
class PackedAffine:
    """Stands in for an `Affine` whose K-quant would take seven times its size as float32."""

    matrix: Matrix
    bias: Floats | None

    def look_up(self, ids: Ints) -> Floats:
        return self.matrix.take(ids).to_float32()

    def project(self, rows: Floats) -> Floats:
        product = np.hstack([rows @ piece.T for _, piece in self.matrix.unpacked_pieces()])
        return product if self.bias is None else product + self.bias

    def project_back(self, d: Floats) -> Floats:
        pieces = self.matrix.unpacked_pieces()
        return np.asarray(sum(d[:, outputs] @ piece for outputs, piece in pieces))


class NumpyBackend:
    name = "numpy"
    adapter = "CPU"
    is_gpu = False
    batch_rows = 512

    def __init__(self, config: Config) -> None:
        self.resident_bytes = 0
        self._state = NumpyState(config)

    def keep_linear(
        self, matrix: Matrix, bias: Floats | None, gated: bool
    ) -> Affine | PackedAffine:
        if any(part.format in K_QUANTS for part in matrix.parts):
            bits = sum(BITS[part.format] * part.outputs for part in matrix.parts) * matrix.inputs
            self.resident_bytes += round(bits / 8) + (0 if bias is None else bias.nbytes)
            return PackedAffine(matrix.in_memory(), bias)
        return self._keep(matrix.to_float32(), bias)

    def keep_norm(self, gain: Floats, bias: Floats | None) -> Affine:
        return self._keep(gain, bias)

    def reserve(self, positions: int) -> None:
        """A pass grows the cache as it needs."""

    def submit(self, program: Program, batch: Batch, check: Check) -> Callable[[], Outputs]:
        def run() -> Outputs:
            ops = NumpyOps(self._state, batch, check)
            # The engine reports a NaN with its layer; NumPy's own warning would only be noise.
            with np.errstate(all="ignore"):
                for _ in program(ops, batch):
                    check()
            return ops.outputs()

        return run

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
        return Affine(weight, bias)
