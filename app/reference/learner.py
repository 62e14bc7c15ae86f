"""Training in NumPy: the weights, their gradients and AdamW."""

from collections.abc import Sequence

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.config import Config
from heedmap.model.matrix import Matrix
from heedmap.ops.gradients import GradientJob, GradientProgram
from heedmap.ops.learning import TENSOR_GROUPS, TensorGroup, Update
from heedmap.reference.backward import NumpyGradientOps, TrainedAffine
from heedmap.reference.forward import Affine


class NumpyLearner:
    name = "numpy"
    adapter = "CPU"
    kept_bytes = 1 << 30
    most_rows = 4096

    def __init__(self, config: Config) -> None:
        self._config = config
        self._arrays: dict[TensorGroup, list[Floats]] = {kind: [] for kind in TENSOR_GROUPS}

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> TrainedAffine:
        return self._keep_affine(matrix.to_float32(), bias)

    def keep_norm(self, gain: Floats, bias: Floats | None) -> TrainedAffine:
        return self._keep_affine(gain.copy(), bias)

    def run(self, program: GradientProgram, jobs: Sequence[GradientJob], check: Check) -> Floats:
        if jobs[0].learning:
            for gradient in self._arrays["gradients"]:
                gradient.fill(0)
        return np.concatenate(
            [NumpyGradientOps(self._config, job, check).run(program).values for job in jobs]
        )

    def update(self, update: Update) -> float:
        with np.errstate(all="ignore"):
            norm = float(sum(map(_sum_squares, self._arrays["gradients"])) ** 0.5)
        if np.isfinite(norm):
            for arrays in zip(*self._arrays.values(), strict=True):
                _adamw(arrays, update, update.shortening(norm))
        return norm

    def read(self, kind: TensorGroup, parameters: Sequence[int]) -> list[Floats]:
        return [self._arrays[kind][index].copy() for index in parameters]

    def write(self, kind: TensorGroup, parameter: int, values: Floats) -> None:
        self._arrays[kind][parameter][:] = values

    def _keep_affine(self, values: Floats, bias: Floats | None) -> TrainedAffine:
        weight, d_weight = self._keep(values)
        shift, d_shift = (None, None) if bias is None else self._keep(bias.copy())
        return TrainedAffine(weight, shift, Affine(d_weight, d_shift))

    def _keep(self, values: Floats) -> tuple[Floats, Floats]:
        """The weights and their gradient."""
        for kind, kept in self._arrays.items():
            kept.append(values if kind == "weights" else np.zeros(values.shape, np.float32))
        return values, self._arrays["gradients"][-1]


def _adamw(arrays: Sequence[Floats], update: Update, shortening: float) -> None:
    """arrays: one parameter's, in the order of TENSOR_GROUPS."""
    weights, gradients, first, second = arrays
    clipped = gradients * shortening
    first[:] = update.beta1 * first + update.first_share * clipped
    second[:] = update.beta2 * second + update.second_share * clipped * clipped
    weights *= update.decay if weights.ndim == 2 else 1
    weights -= update.step_size * first / (update.correction * np.sqrt(second) + update.epsilon)


def _sum_squares(values: Floats) -> float:
    """Row by row, since BLAS would share one long sum among threads and change its bits."""
    return float(np.einsum("...c,...c->...", values, values).sum(dtype=np.float64))
