"""The operations of a backward pass in NumPy: the twin that every backward kernel is held to."""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.config import Config, Rope
from heedmap.model.rope import rotation_table
from heedmap.ops.gradients import GradientJob, GradientProgram, Readings, Targets, normed_columns
from heedmap.reference.derivatives import Derivatives
from heedmap.reference.multiply import multiply
from heedmap.reference.ops import Affine

_LOGITS_AT_ONCE = 1 << 23
_PRODUCT_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class TrainedAffine(Affine):
    """A matrix or a norm that learns. Its gradient has the same shapes."""

    gradient: Affine


class NumpyGradientOps:
    def __init__(self, config: Config, job: GradientJob, check: Check) -> None:
        self._config = config
        self._job = job
        self._check = check
        self._derivatives = Derivatives(config)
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

    def embed(self, embedding: Affine, positions: Affine | None, scale: float) -> Floats:
        rows = embedding.weight[self._job.ids.ravel()]
        rows *= scale
        if positions:
            by_sequence = rows.reshape(*self._job.ids.shape, -1)
            by_sequence += positions.weight[: self._job.length]
        return rows

    def embed_backward(
        self, d: Floats, embedding: Affine, positions: Affine | None, scale: float
    ) -> None:
        assert isinstance(embedding, TrainedAffine) and isinstance(positions, TrainedAffine | None)
        ids = self._job.ids
        order = np.argsort(ids.ravel(), kind="stable")
        tokens, starts = np.unique(ids.ravel()[order], return_index=True)
        embedding.gradient.weight[tokens] += np.add.reduceat(d[order], starts) * scale
        if positions:
            positions.gradient.weight[: ids.shape[1]] += d.reshape(*ids.shape, -1).sum(axis=0)

    def resume(self) -> Floats:
        assert self._job.residual is not None
        return self._job.residual

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def norm(self, rows: Floats, norm: Affine) -> Floats:
        bias = None if norm.bias is None else norm.bias[:, 0]
        return self._derivatives.norm(rows, norm.weight[:, 0], bias)

    def norm_backward(self, d: Floats, rows: Floats, norm: Affine, plus: Floats | None) -> Floats:
        gradient = self._gradient_of(norm)
        if gradient and gradient.bias is not None:
            gradient.bias[:, 0] += d.sum(axis=0)
        gain, d_gain = norm.weight[:, 0], gradient.weight[:, 0] if gradient else None
        centred = norm.bias is not None
        d_rows = self._derivatives.norm_backward(d, rows, gain, centred, self._job.rules, d_gain)
        if plus is not None:
            d_rows += plus
        return d_rows

    def linear(self, rows: Floats, linear: Affine) -> Floats:
        product = multiply(rows, linear.weight.T, self._check)
        if linear.bias is not None:
            product += linear.bias.T
        return product

    def linear_backward(self, d: Floats, rows: Floats | None, linear: Affine) -> Floats:
        if gradient := self._gradient_of(linear):
            assert rows is not None
            step = max(1, _PRODUCT_AT_ONCE // rows.shape[1])
            for start in range(0, d.shape[1], step):
                part = slice(start, start + step)
                gradient.weight[part] += multiply(d.T[part], rows, self._check)
            if gradient.bias is not None:
                gradient.bias[:, 0] += d.sum(axis=0)
        return multiply(d, linear.weight, self._check)

    def norm_heads(self, qkv: Floats, norms: tuple[Affine, Affine]) -> Floats:
        normed = qkv.copy()
        for columns, norm in zip(normed_columns(self._config), norms, strict=True):
            heads = self.norm(self._head_rows(qkv[:, columns]), norm)
            normed[:, columns] = heads.reshape(len(qkv), -1)
        return normed

    def norm_heads_backward(self, d: Floats, qkv: Floats, norms: tuple[Affine, Affine]) -> Floats:
        d_qkv = d.copy()
        for columns, norm in zip(normed_columns(self._config), norms, strict=True):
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
        self, d: Floats, qkv: Floats, attn_out: Floats, lse: Floats, layer: int
    ) -> Floats:
        job, attention = self._job, self._config.attention[layer]
        return self._derivatives.attend_backward(
            d, qkv, attn_out, lse, job.length, attention, job.rules, self._check
        )

    def knock_out(self, attn_out: Floats, layer: int) -> None:
        for off_layer, head in self._job.heads_off:
            if off_layer == layer:
                attn_out.reshape(len(attn_out), self._config.heads, -1)[:, head] = 0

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

    def score(self, normed: Floats, head: Affine) -> None:
        for part in self._target_parts():
            self._score_part(normed, head, part)

    def score_and_backward(self, normed: Floats, head: Affine, table: Affine) -> Floats:
        d_normed = np.empty_like(normed)
        for part in self._target_parts():
            d_logits = self._score_part(normed, head, part)
            d_normed[part] = self.linear_backward(d_logits, normed[part], table)
        return d_normed

    @property
    def _targets(self) -> Targets:
        assert self._job.targets is not None
        return self._job.targets

    def _gradient_of(self, weights: Affine) -> Affine | None:
        return weights.gradient if isinstance(weights, TrainedAffine) else None

    def _target_parts(self) -> list[slice]:
        step = max(1, _LOGITS_AT_ONCE // self._config.vocabulary)
        return [slice(start, start + step) for start in range(0, len(self._targets), step)]

    def _score_part(self, normed: Floats, head: Affine, part: slice) -> Floats:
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

    def _head_rows(self, columns: Floats) -> Floats:
        """A row for each head of each token."""
        return np.ascontiguousarray(columns).reshape(-1, self._config.head_dim)
