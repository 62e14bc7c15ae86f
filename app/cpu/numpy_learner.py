"""Training on a CPU: weights, gradients and moments in memory, and AdamW in NumPy."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from app.arrays import Floats
from app.cpu.numpy_derivatives import Derivatives
from app.cpu.numpy_gradients import NumpyGradientOps, NumpyProducts
from app.cpu.numpy_multiply import multiply
from app.cpu.numpy_ops import Affine
from app.cpu.numpy_threads import _blas, count_threads
from app.errors import Check, never_cancel
from app.model.config import Config
from app.model.matrix import Matrix
from app.ops.gradients import GradientJob, GradientProgram
from app.ops.learning import CLIP_EPSILON, Kind, Update

_Result = TypeVar("_Result")

# A narrow model's multiplies are too short for BLAS to share out, so its batch is cut into shards
# that each take a core. Their number depends on the batch alone, and so the bits do too.
_WIDEST_SHARDED = 256
_LEAST_SHARD_ROWS = 384
_MOST_SHARDS = 4
_NUMBERS_AT_ONCE = 1 << 15
_PRODUCT_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Trained(Affine):
    """A matrix or a norm, with the number of its first parameter."""

    index: int


class ShardGradients:
    """One shard's gradient of every parameter."""

    def __init__(self, weights: Sequence[Floats]) -> None:
        self.arrays = [np.zeros_like(values) for values in weights]

    def of(self, holder: Trained) -> tuple[Floats, Floats | None]:
        d_bias = None if holder.bias is None else self.arrays[holder.index + 1]
        return self.arrays[holder.index], d_bias

    def add_product(self, linear: Trained, d: Floats, rows: Floats, check: Check) -> None:
        d_weight = self.arrays[linear.index]
        step = max(1, _PRODUCT_AT_ONCE // rows.shape[1])
        for start in range(0, len(d_weight), step):
            d_weight[start : start + step] += multiply(d.T[start : start + step], rows, check)


class NumpyLearner:
    name = "numpy"
    adapter = "CPU"
    kept_bytes = 1 << 30
    most_rows = 4096

    def __init__(self, config: Config) -> None:
        self._config = config
        self._derivatives = Derivatives(config)
        self._weights: list[Floats] = []
        self._first: list[Floats] = []
        self._second: list[Floats] = []
        self._shards: list[ShardGradients] = []
        self._pool = ThreadPoolExecutor(_MOST_SHARDS - 1, "training")

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> Trained:
        index = len(self._weights)
        return Trained(self._keep(matrix.to_float32()), self._keep_column(bias), index)

    def keep_norm(self, gain: Floats, bias: Floats | None) -> Trained:
        index = len(self._weights)
        return Trained(self._keep(gain.copy())[:, None], self._keep_column(bias), index)

    def run(self, program: GradientProgram, jobs: Sequence[GradientJob], check: Check) -> Floats:
        sharded = [list(job.split(self._count_shards(job))) for job in jobs]
        learnt = self._cleared(max(map(len, sharded))) if jobs[0].learning else []

        def run_shard(job: GradientJob, shard: int) -> Floats:
            own = learnt[shard] if learnt else None
            # Only the caller's thread may check. The other shards are about as short as its own.
            own_check = never_cancel if shard else check
            ops = NumpyGradientOps(
                self._config, NumpyProducts(), job, own_check, self._derivatives, own
            )
            return ops.run(program).values

        values: list[Floats] = []
        for shards in sharded:
            values += self._together([partial(run_shard, job, at) for at, job in enumerate(shards)])
        for other in learnt[1:]:
            for total, part in zip(learnt[0].arrays, other.arrays, strict=True):
                total += part
        return np.concatenate(values)

    def update(self, update: Update) -> float:
        gradients = self._arrays("gradients")
        with np.errstate(all="ignore"):
            norm = sum(_sum_squares(values) for values in gradients) ** 0.5
        if np.isfinite(norm):
            shortening = min(1, update.clip / (norm + CLIP_EPSILON))
            for arrays in zip(self._weights, gradients, self._first, self._second, strict=True):
                own = update if arrays[0].ndim == 2 else replace(update, decay=1.0)
                self._adamw(*(values.reshape(-1) for values in arrays), shortening, own)
        return float(norm)

    def read(self, kind: Kind, parameters: Sequence[int]) -> list[Floats]:
        return [self._arrays(kind)[index].copy() for index in parameters]

    def write(self, kind: Kind, parameter: int, values: Floats) -> None:
        self._arrays(kind)[parameter][:] = values

    def _adamw(
        self,
        weights: Floats,
        gradients: Floats,
        first: Floats,
        second: Floats,
        shortening: float,
        update: Update,
    ) -> None:
        for start in range(0, len(weights), _NUMBERS_AT_ONCE):
            part = slice(start, start + _NUMBERS_AT_ONCE)
            clipped = gradients[part] * shortening
            first[part] *= update.beta1
            first[part] += update.first_share * clipped
            second[part] *= update.beta2
            second[part] += update.second_share * clipped * clipped
            divisor = update.correction * np.sqrt(second[part]) + update.epsilon
            weights[part] *= update.decay
            weights[part] -= update.step_size * first[part] / divisor

    def _keep(self, values: Floats) -> Floats:
        self._weights.append(values)
        self._first.append(np.zeros_like(values))
        self._second.append(np.zeros_like(values))
        return values

    def _keep_column(self, bias: Floats | None) -> Floats | None:
        return None if bias is None else self._keep(bias.copy())[:, None]

    def _arrays(self, kind: Kind) -> list[Floats]:
        if kind == "gradients":
            return (self._shards or self._cleared(1))[0].arrays
        moments = self._first if kind == "first_moments" else self._second
        return self._weights if kind == "weights" else moments

    def _cleared(self, count: int) -> list[ShardGradients]:
        for shard in self._shards[:count]:
            for values in shard.arrays:
                values.fill(0)
        self._shards += [ShardGradients(self._weights) for _ in range(len(self._shards), count)]
        return self._shards[:count]

    def _count_shards(self, job: GradientJob) -> int:
        """A power of two, which the cores are likely to share evenly."""
        most = min(_MOST_SHARDS, len(job.ids), job.rows // _LEAST_SHARD_ROWS)
        if self._config.width > _WIDEST_SHARDED or not most:
            return 1
        return 1 << (most.bit_length() - 1)

    def _together(self, tasks: Sequence[Callable[[], _Result]]) -> list[_Result]:
        if len(tasks) == 1 or count_threads() == 1:
            return [task() for task in tasks]
        with _blas().limit(limits=1):
            others = [self._pool.submit(task) for task in tasks[1:]]
            try:
                first = tasks[0]()
            finally:
                wait(others)
        return [first, *(other.result() for other in others)]


def _sum_squares(values: Floats) -> float:
    """Row by row, since BLAS would share one long sum among threads and change its bits."""
    return float(np.einsum("...c,...c->...", values, values).sum(dtype=np.float64))
