"""The operations of a pass with gradients, each beside its backward.

Activations are [row, column], and `d` is the gradient of an operation's result.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.config import Config
from heedmap.model.rope import rotation_table
from heedmap.ops.attention import soft_cap
from heedmap.ops.gradients import (
    NO_RIVAL,
    GradientJob,
    GradientProgram,
    Readings,
    Targets,
    normed_columns,
)
from heedmap.reference import functions as fn
from heedmap.reference.forward import LOGITS_AT_ONCE, Affine

_QUERIES_AT_ONCE = 256  # so that memory is linear in the length


@dataclass(frozen=True)
class TrainedAffine(Affine):
    """A matrix or a norm that learns. Its gradient has the same shapes."""

    gradient: Affine


class NumpyGradientOps:
    def __init__(self, config: Config, job: GradientJob, check: Check) -> None:
        self._config = config
        self._job = job
        self._check = check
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
        rows = self._sequences(embedding.look_up(self._job.ids.ravel())) * scale
        if positions:
            rows += positions.look_up(np.arange(self._job.length))
        return rows.reshape(self._job.rows, -1)

    def embed_backward(
        self, d: Floats, embedding: Affine, positions: Affine | None, scale: float
    ) -> None:
        assert isinstance(embedding, TrainedAffine) and isinstance(positions, TrainedAffine | None)
        np.add.at(embedding.gradient.weight, self._job.ids.ravel(), d * scale)
        if positions:
            positions.gradient.weight[: self._job.length] += self._sequences(d).sum(axis=0)

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def norm(self, rows: Floats, norm: Affine) -> Floats:
        return fn.norm(rows, norm.weight, norm.bias, self._config.epsilon)

    def norm_backward(self, d: Floats, rows: Floats, norm: Affine, plus: Floats | None) -> Floats:
        standard, divisor = fn.standardise(rows, norm.bias is not None, self._config.epsilon)
        if isinstance(norm, TrainedAffine):
            _accumulate(norm.gradient, (d * standard).sum(axis=0), d)
        d_rows = d * norm.weight
        if not self._job.frozen_norms:  # The divisor takes back what lies along the row.
            d_rows -= standard * (d_rows * standard).mean(axis=-1, keepdims=True)
        if norm.bias is not None:
            d_rows -= d_rows.mean(axis=-1, keepdims=True)
        d_rows /= divisor
        return d_rows if plus is None else d_rows + plus

    def linear(self, rows: Floats, linear: Affine) -> Floats:
        return linear.project(rows)

    def linear_backward(self, d: Floats, rows: Floats | None, linear: Affine) -> Floats:
        if isinstance(linear, TrainedAffine):
            assert rows is not None
            _accumulate(linear.gradient, d.T @ rows, d)
        return linear.project_back(d)

    def norm_heads(self, qkv: Floats, norms: tuple[Affine, Affine]) -> Floats:
        normed = qkv.copy()
        for columns, norm in zip(normed_columns(self._config), norms, strict=True):
            heads = qkv[:, columns].reshape(-1, self._config.head_dim)
            normed[:, columns] = self.norm(heads, norm).reshape(len(qkv), -1)
        return normed

    def norm_heads_backward(self, d: Floats, qkv: Floats, norms: tuple[Affine, Affine]) -> Floats:
        d_qkv = d.copy()
        for columns, norm in zip(normed_columns(self._config), norms, strict=True):
            d_heads, heads = (one[:, columns].reshape(-1, len(norm.weight)) for one in (d, qkv))
            d_qkv[:, columns] = self.norm_backward(d_heads, heads, norm, None).reshape(len(d), -1)
        return d_qkv

    def rotate(self, qkv: Floats, layer: int, direction: int = 1) -> None:
        rope = self._config.attention[layer].rope
        assert rope
        cos, sin = rotation_table(rope, self._job.length).swapaxes(0, 1)
        for heads in self._split(qkv)[:2]:
            fn.rotate(heads, cos, direction * sin)

    def rotate_backward(self, d: Floats, layer: int) -> None:
        self.rotate(d, layer, direction=-1)

    def attend(self, qkv: Floats, layer: int) -> tuple[Floats, Floats]:
        queries, _, values = self._split(qkv)
        attn_out = np.empty(queries.shape, np.float32)
        lse = np.empty(queries.shape[:3], np.float32)
        for rows, head, kv, scores in self._scores_by_head(qkv, layer):
            attn_out[:, rows, head] = fn.softmax(scores) @ values[:, :, kv]
            lse[:, rows, head] = fn.log_sum_exp(scores)[..., 0]
        return attn_out.reshape(len(qkv), -1), lse.reshape(len(qkv), -1)

    def attend_backward(
        self, d: Floats, qkv: Floats, attn_out: Floats, lse: Floats, layer: int
    ) -> Floats:
        """The weights are computed again. Only the kernels need `attn_out` and `lse` for that."""
        queries, keys, values = self._split(qkv)
        d_qkv = np.zeros_like(qkv)
        d_queries, d_keys, d_values = self._split(d_qkv)
        d_attn_out = d.reshape(d_queries.shape)
        scale = self._config.attention[layer].scale
        for rows, head, kv, scores in self._scores_by_head(qkv, layer):
            weights = fn.softmax(scores)
            d_weights = d_attn_out[:, rows, head] @ values[:, :, kv].mT
            d_scores = weights * (d_weights - (weights * d_weights).sum(axis=-1, keepdims=True))
            d_scores *= fn.cap_slope(scores, self._config.attention[layer].cap)
            d_queries[:, rows, head] = d_scores @ keys[:, :, kv] * scale
            d_keys[:, :, kv] += d_scores.mT @ queries[:, rows, head] * scale
            d_values[:, :, kv] += weights.mT @ d_attn_out[:, rows, head]
        return d_qkv

    def knock_out(self, attn_out: Floats, layer: int) -> None:
        for off_layer, head in self._job.heads_off:
            if off_layer == layer:
                attn_out.reshape(len(attn_out), self._config.heads, -1)[:, head] = 0

    def activate(self, wide: Floats) -> Floats:
        return fn.activate(wide, self._config)

    def activate_backward(self, d: Floats, wide: Floats) -> Floats:
        config = self._config
        x, up = wide[:, : config.mlp_width], wide[:, config.mlp_width :]
        gate = fn.gate(x, config.activation)
        d_x = d * (gate + x * fn.gate_slope(x, config.activation))
        return np.concatenate([d_x * up, d * x * gate], axis=-1) if config.gated else d_x

    def pick(self, rows: Floats) -> Floats:
        return rows[self._targets.rows]

    def pick_backward(self, d: Floats) -> Floats:
        d_rows = np.zeros((self._job.rows, d.shape[1]), np.float32)
        d_rows[self._targets.rows] = d
        return d_rows

    def score(self, normed: Floats, head: Affine) -> None:
        for part in self._target_parts():
            self._score_part(head.project(normed[part]), part)

    def score_and_backward(self, normed: Floats, head: Affine) -> Floats:
        d_normed = np.empty_like(normed)
        for part in self._target_parts():
            d_logits = self._score_part(head.project(normed[part]), part)
            d_normed[part] = self.linear_backward(d_logits, normed[part], head)
        return d_normed

    @property
    def _targets(self) -> Targets:
        assert self._job.targets is not None
        return self._job.targets

    def _target_parts(self) -> Iterator[slice]:
        step = max(1, LOGITS_AT_ONCE // self._config.vocabulary)
        for start in range(0, len(self._targets), step):
            self._check()
            yield slice(start, start + step)

    def _score_part(self, logits: Floats, part: slice) -> Floats:
        """Records the formula at these targets, and returns the logits' gradient.

        Each formula is the log-sum-exp of some of the logits, less the target's logit.
        A margin is that with its sign turned.
        """
        targets, rows = self._targets, np.arange(len(logits))
        tokens, rivals = targets.tokens[part], targets.rivals[part]
        logits = soft_cap(logits, self._config.logit_cap)
        slope = fn.cap_slope(logits, self._config.logit_cap)
        chosen, sign = logits[rows, tokens], -1 if targets.formula == "margin" else 1
        if targets.formula == "margin":
            logits[rows, tokens] = -np.inf
        for row in np.flatnonzero(rivals != NO_RIVAL):
            logits[row, np.arange(logits.shape[1]) != rivals[row]] = -np.inf
        values, d_logits = fn.log_sum_exp(logits)[:, 0] - chosen, fn.softmax(logits)
        d_logits[rows, tokens] -= 1
        self._values[part] = sign * values
        return d_logits * slope * (sign * targets.weight)

    def _sequences(self, rows: Floats) -> Floats:
        """A view: [sequence, position, column]."""
        return rows.reshape(-1, self._job.length, rows.shape[1])

    def _split(self, qkv: Floats) -> list[Floats]:
        """Views of the queries, keys and values, each [sequence, position, head, head_dim]."""
        return fn.split_heads(self._sequences(qkv), self._config)

    def _scores_by_head(self, qkv: Floats, layer: int) -> Iterator[tuple[slice, int, int, Floats]]:
        """Some queries, their head, its key head, and their scores [sequence, query, key]."""
        config, attention = self._config, self._config.attention[layer]
        queries, keys, _ = self._split(qkv)
        positions = np.arange(self._job.length)
        for start in range(0, len(positions), _QUERIES_AT_ONCE):
            self._check()
            rows = slice(start, start + _QUERIES_AT_ONCE)
            mask = fn.causal_mask(positions[rows], len(positions), attention.window)
            for head in range(config.heads):
                kv = head * config.kv_heads // config.heads
                own = queries[:, rows, head], keys[:, :, kv]
                yield rows, head, kv, fn.attention_scores(*own, mask, attention)


def _accumulate(gradient: Affine, d_weight: Floats, d_output: Floats) -> None:
    gradient.weight[:] += d_weight
    if gradient.bias is not None:
        gradient.bias[:] += d_output.sum(axis=0)
