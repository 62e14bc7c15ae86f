"""The operations of a backward pass on the host, whatever form its weights are kept in."""

from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from app.arrays import Floats, Ints
from app.cpu.numpy_derivatives import Derivatives
from app.cpu.numpy_multiply import multiply
from app.cpu.numpy_ops import Affine
from app.errors import Check
from app.model.config import Config, Rope
from app.model.rope import rotation_table
from app.model.weights import Linear, Norm
from app.ops.gradients import GradientJob, GradientProgram, Readings, Targets

_Linear = TypeVar("_Linear", contravariant=True)
_Norm = TypeVar("_Norm", contravariant=True)

_LOGITS_AT_ONCE = 1 << 23


class Products(Protocol[_Linear, _Norm]):
    """All that the backward pass asks of resident weights. Matrices are [row, column]."""

    def multiply(self, rows: Floats, linear: _Linear, check: Check) -> Floats:
        """rows × weightsᵀ + bias. A gated matrix gives all its gates, then all its ups."""

    def multiply_transposed(self, rows: Floats, linear: _Linear, check: Check) -> Floats:
        """rows × weights"""

    def look_up(self, linear: _Linear, ids: Ints) -> Floats:
        """These rows of the weights."""

    def vectors(self, norm: _Norm) -> tuple[Floats, Floats | None]:
        """The gain and the bias."""


class WeightGradients(Protocol):
    """Where a learning job adds its gradients."""

    def of(self, holder: Any) -> tuple[Floats, Floats | None]:
        """For a matrix or a norm: the gradient of its weights, and of its bias."""

    def add_product(self, linear: Any, d: Floats, rows: Floats, check: Check) -> None:
        """Add dᵀ × rows to the gradient of this matrix."""


class NumpyProducts:
    """For weights that are kept as float32."""

    def multiply(self, rows: Floats, linear: Affine, check: Check) -> Floats:
        product = multiply(rows, linear.weight.T, check)
        if linear.bias is not None:
            product += linear.bias.T
        return product

    def multiply_transposed(self, rows: Floats, linear: Affine, check: Check) -> Floats:
        return multiply(rows, linear.weight, check)

    def look_up(self, linear: Affine, ids: Ints) -> Floats:
        return linear.weight[ids]

    def vectors(self, norm: Affine) -> tuple[Floats, Floats | None]:
        return norm.weight[:, 0], None if norm.bias is None else norm.bias[:, 0]


class NumpyGradientOps(Generic[Linear, Norm]):
    def __init__(
        self,
        config: Config,
        products: Products[Linear, Norm],
        job: GradientJob,
        check: Check,
        derivatives: Derivatives | None = None,
        learnt: WeightGradients | None = None,
    ) -> None:
        self._config = config
        self._products = products
        self._job = job
        self._check = check
        self._derivatives = derivatives or Derivatives(config)
        self._learnt = learnt
        self._angles: dict[Rope, Floats] = {}
        self._values = np.empty(len(job.targets or ()), np.float32)

    def run(self, program: GradientProgram) -> Readings:
        readings = Readings(self._values)
        # The caller reports a NaN; NumPy's own warning would only be noise.
        with np.errstate(all="ignore"):
            for point in program(self, self._job):
                self._check()
                if (point.layer, point.operation) in self._job.reads:
                    readings.points[point.layer, point.operation] = point.rows.copy()
        return readings

    def embed(self, embedding: Linear, positions: Linear | None, scale: float) -> Floats:
        rows = self._products.look_up(embedding, self._job.ids.ravel())
        rows *= scale
        if positions:
            by_sequence = rows.reshape(*self._job.ids.shape, -1)
            by_sequence += self._products.look_up(positions, np.arange(self._job.length))
        return rows

    def embed_backward(
        self, d: Floats, embedding: Linear, positions: Linear | None, scale: float
    ) -> None:
        assert self._learnt
        ids = self._job.ids
        order = np.argsort(ids.ravel(), kind="stable")
        tokens, starts = np.unique(ids.ravel()[order], return_index=True)
        self._learnt.of(embedding)[0][tokens] += np.add.reduceat(d[order], starts) * scale
        if positions:
            self._learnt.of(positions)[0][: ids.shape[1]] += d.reshape(*ids.shape, -1).sum(axis=0)

    def resume(self) -> Floats:
        assert self._job.residual is not None
        return self._job.residual

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def norm(self, rows: Floats, norm: Norm) -> Floats:
        return self._derivatives.norm(rows, *self._products.vectors(norm))

    def norm_backward(self, d: Floats, rows: Floats, norm: Norm, plus: Floats | None) -> Floats:
        gain, bias = self._products.vectors(norm)
        d_gain, d_bias = self._learnt.of(norm) if self._learnt else (None, None)
        if d_bias is not None:
            d_bias += d.sum(axis=0)
        centred = bias is not None
        d_rows = self._derivatives.norm_backward(d, rows, gain, centred, self._job.rules, d_gain)
        if plus is not None:
            d_rows += plus
        return d_rows

    def linear(self, rows: Floats, linear: Linear) -> Floats:
        return self._products.multiply(rows, linear, self._check)

    def linear_backward(self, d: Floats, rows: Floats | None, linear: Linear) -> Floats:
        if self._learnt:
            assert rows is not None
            self._learnt.add_product(linear, d, rows, self._check)
            if (d_bias := self._learnt.of(linear)[1]) is not None:
                d_bias += d.sum(axis=0)
        return self._products.multiply_transposed(d, linear, self._check)

    def norm_heads(self, qkv: Floats, norms: tuple[Norm, Norm]) -> Floats:
        normed = qkv.copy()
        for columns, norm in zip(self._normed_columns(), norms, strict=True):
            heads = self.norm(self._head_rows(qkv[:, columns]), norm)
            normed[:, columns] = heads.reshape(len(qkv), -1)
        return normed

    def norm_heads_backward(self, d: Floats, qkv: Floats, norms: tuple[Norm, Norm]) -> Floats:
        d_qkv = d.copy()
        for columns, norm in zip(self._normed_columns(), norms, strict=True):
            d_heads, heads = self._head_rows(d[:, columns]), self._head_rows(qkv[:, columns])
            d_qkv[:, columns] = self.norm_backward(d_heads, heads, norm, None).reshape(len(d), -1)
        return d_qkv

    def rotate(self, qkv: Floats, layer: int) -> None:
        self._derivatives.rotate(qkv, self._angles_of(layer), back=False)

    def rotate_backward(self, d: Floats, layer: int) -> None:
        self._derivatives.rotate(d, self._angles_of(layer), back=True)

    def attend(self, qkv: Floats, layer: int) -> tuple[Floats, Floats]:
        attention = self._config.attention[layer]
        return self._derivatives.attend(qkv, self._job.length, attention, self._check)

    def attend_backward(
        self, d: Floats, qkv: Floats, mixed: Floats, log_sums: Floats, layer: int
    ) -> Floats:
        job, attention = self._job, self._config.attention[layer]
        return self._derivatives.attend_backward(
            d, qkv, mixed, log_sums, job.length, attention, job.rules, self._check
        )

    def knock_out(self, mixed: Floats, layer: int) -> None:
        for off_layer, head in self._job.heads_off:
            if off_layer == layer:
                mixed.reshape(len(mixed), self._config.heads, -1)[:, head] = 0

    def activate(self, wide: Floats) -> Floats:
        return self._derivatives.activate(wide)

    def activate_backward(self, d: Floats, wide: Floats) -> Floats:
        return self._derivatives.activate_backward(d, wide, self._job.rules)

    def pick(self, rows: Floats) -> Floats:
        return rows[self._targets.rows]

    def pick_backward(self, d: Floats) -> Floats:
        d_rows = np.zeros((self._job.copies * self._job.rows, d.shape[1]), np.float32)
        d_rows[self._targets.gradient_rows] = d
        return d_rows

    def score(self, normed: Floats, head: Linear) -> None:
        for part in self._target_parts():
            self._score_part(normed, head, part)

    def score_and_backward(self, normed: Floats, head: Linear, table: Linear) -> Floats:
        d_normed = np.empty_like(normed)
        for part in self._target_parts():
            d_logits = self._score_part(normed, head, part)
            d_normed[part] = self.linear_backward(d_logits, normed[part], table)
        return d_normed

    @property
    def _targets(self) -> Targets:
        assert self._job.targets is not None
        return self._job.targets

    def _target_parts(self) -> list[slice]:
        step = max(1, _LOGITS_AT_ONCE // self._config.vocabulary)
        return [slice(start, start + step) for start in range(0, len(self._targets), step)]

    def _score_part(self, normed: Floats, head: Linear, part: slice) -> Floats:
        self._check()
        logits = self.linear(normed[part], head)
        self._values[part] = self._derivatives.score(logits, self._targets, part)
        return logits

    def _angles_of(self, layer: int) -> Floats:
        rope = self._config.attention[layer].rope
        assert rope
        if rope not in self._angles:
            self._angles[rope] = rotation_table(rope, self._job.length)
        return self._angles[rope]

    def _normed_columns(self) -> tuple[slice, slice]:
        config = self._config
        return slice(config.query_width), slice(config.query_width, -config.key_width)

    def _head_rows(self, columns: Floats) -> Floats:
        """A row for each head of each token."""
        return np.ascontiguousarray(columns).reshape(-1, self._config.head_size)
