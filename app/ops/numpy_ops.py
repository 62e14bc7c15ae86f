"""The operations of a pass in NumPy, all in float32."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.errors import Check
from app.model.config import Config
from app.model.rope import rotation_table
from app.ops.attention import causal_weights
from app.ops.batch import LAST_CHOICE, Batch, Outputs, Scores
from app.ops.numpy_scores import score_rows

_QUERIES_AT_ONCE = 128


@dataclass(frozen=True)
class Affine:
    """A matrix or a norm's gain, with its bias."""

    weight: Floats
    bias: Floats | None


class State:
    """What outlives a pass."""

    def __init__(self, config: Config) -> None:
        self.config = config
        shape = (config.key_heads, config.token_limit, config.head_size)
        self.keys = [np.empty(shape, np.float32) for _ in range(config.layers)]
        self.values = [np.empty(shape, np.float32) for _ in range(config.layers)]
        self.rotations = None
        if config.rope:
            self.rotations = rotation_table(config.rope, config.head_size, config.token_limit)
        self.last_choice = 0


class NumpyOps:
    def __init__(self, state: State, batch: Batch, check: Check) -> None:
        self._state = state
        self._config = state.config
        self._batch = batch
        self._check = check
        self._qkv: list[Floats] = []
        self._attention: list[Floats] = []
        self._residual: Floats | None = None
        self._scores: Scores | None = None
        self._logits: Floats | None = None
        if state.rotations is not None:
            cos, sin = state.rotations[batch.positions].transpose(1, 0, 2)
            # [row, 1, half, pair], so that one multiply rotates both halves of every head.
            self._cos = np.stack([cos, cos], axis=1)[:, None]
            self._sin = np.stack([-sin, sin], axis=1)[:, None]

    def embed(self, embedding: Affine, positions: Affine | None) -> Floats:
        tokens = self._batch.tokens
        rows = embedding.weight[np.where(tokens == LAST_CHOICE, self._state.last_choice, tokens)]
        if positions:
            rows += positions.weight[self._batch.positions]
        self._residual = rows
        return rows

    def resume(self) -> Floats:
        assert self._batch.residual is not None
        self._residual = self._batch.residual.copy()
        return self._residual

    def norm_project(self, residual: Floats, norm: Affine, linear: Affine) -> Floats:
        return np.ascontiguousarray(_project(self._normalise(residual, norm), linear))

    def rotate_store(
        self, qkv: Floats, layer: int, head_norms: tuple[Affine, Affine] | None
    ) -> Floats:
        config = self._config
        queries, keys, values = self._split(qkv)
        if head_norms:
            queries[:] = self._normalise(queries, head_norms[0])
            keys[:] = self._normalise(keys, head_norms[1])
        if config.rope:
            rotated = config.heads + config.key_heads
            halves = qkv.reshape(len(qkv), -1, 2, config.head_size // 2)[:, :rotated]
            swapped = halves[:, :, ::-1] * self._sin
            halves *= self._cos
            halves += swapped
        if self._batch.store:
            start = self._batch.branches[0].shared
            self._state.keys[layer][:, start : start + len(qkv)] = keys.transpose(1, 0, 2)
            self._state.values[layer][:, start : start + len(qkv)] = values.transpose(1, 0, 2)
            if self._batch.take_qkv:
                self._batch.take_qkv(layer, qkv[None])
            else:
                self._qkv.append(qkv)
        return qkv

    def attend(self, qkv: Floats, layer: int) -> Floats:
        config, batch = self._config, self._batch
        queries, own_keys, own_values = self._split(qkv)
        # [key head, query head of its group, row, head_size]
        grouped = (len(qkv), config.key_heads, -1, config.head_size)
        queries = queries.reshape(grouped).transpose(1, 2, 0, 3)
        mixed = np.empty((len(qkv), config.heads, config.head_size), np.float32)
        for branch, rows in batch.spans():
            keys = self._visible(self._state.keys[layer], branch.shared, own_keys[rows])
            values = self._visible(self._state.values[layer], branch.shared, own_values[rows])
            for start in range(rows.start, rows.stop, _QUERIES_AT_ONCE):
                self._check()
                block = slice(start, min(start + _QUERIES_AT_ONCE, rows.stop))
                positions = batch.positions[block]
                seen = int(positions[-1]) + 1
                weights = causal_weights(queries[:, :, block], keys[:, :seen], positions)
                mix = weights.reshape(config.key_heads, -1, seen) @ values[:, :seen]
                mixed[block] = mix.reshape(config.heads, -1, config.head_size).transpose(1, 0, 2)
            for off_layer, head in branch.heads_off:
                if off_layer == layer:
                    mixed[rows, head] = 0
        if batch.is_step:
            self._attention.append(weights.reshape(config.heads, -1))
        return mixed.reshape(len(qkv), -1)

    def project_add(self, rows: Floats, linear: Affine, residual: Floats) -> Floats:
        residual += _project(rows, linear)
        return residual

    def norm_activate(self, residual: Floats, norm: Affine, linear: Affine) -> Floats:
        wide = _project(self._normalise(residual, norm), linear)
        if self._config.activation == "gelu":
            return _gelu(wide)
        gate, up = wide[:, : self._config.feed_width], wide[:, self._config.feed_width :]
        hidden = np.negative(gate)
        np.exp(hidden, out=hidden)
        hidden += 1
        np.divide(gate, hidden, out=hidden)
        hidden *= up
        return hidden

    def score(self, residual: Floats, norm: Affine, head: Affine) -> Floats:
        batch = self._batch
        rows = residual[batch.scored_rows]
        if batch.reference is not None:
            rows = np.concatenate([rows, batch.reference[None]])
        scores, self._logits = score_rows(
            self._normalise(rows, norm), head.weight, batch, self._check
        )
        self._scores = scores
        if batch.store and batch.top:
            self._state.last_choice = int(scores.top_ids[0, -1, 0])
        return np.stack([scores.logprob.ravel(), scores.kl.ravel()], axis=1)

    def outputs(self) -> Outputs:
        batch = self._batch
        return Outputs(
            scores=self._scores,
            qkv=np.stack(self._qkv) if self._qkv else None,
            attention=np.stack(self._attention) if batch.is_step else None,
            residual=self._residual if batch.store or batch.keep_residual else None,
            logits=self._logits,
        )

    def _split(self, qkv: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the queries, keys and values, each [row, head, head_size]."""
        heads = qkv.reshape(len(qkv), -1, self._config.head_size)
        keys_at, values_at = self._config.heads, self._config.heads + self._config.key_heads
        return heads[:, :keys_at], heads[:, keys_at:values_at], heads[:, values_at:]

    def _visible(self, cached: Floats, shared: int, own: Floats) -> Floats:
        """The keys or values that a branch reads: [key head, position, head_size]."""
        if self._batch.store:
            return cached[:, : shared + len(own)]
        return np.concatenate([cached[:, :shared], own.transpose(1, 0, 2)], axis=1)

    def _normalise(self, rows: Floats, norm: Affine) -> Floats:
        if self._config.norm == "layer":
            rows = rows - rows.mean(axis=-1, keepdims=True)
        mean_square = np.vecdot(rows, rows)[..., None] / rows.shape[-1]
        normed: Floats = rows * (mean_square + self._config.epsilon) ** -0.5
        normed *= norm.weight
        if norm.bias is not None:
            normed += norm.bias
        return normed


def _project(rows: Floats, linear: Affine) -> Floats:
    projected = rows @ linear.weight.T
    if linear.bias is not None:
        projected += linear.bias
    return projected


def _gelu(rows: Floats) -> Floats:
    """GPT-2's form: x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))."""
    inner = rows * rows
    inner *= 0.044715
    inner += 1
    inner *= rows
    inner *= (2 / np.pi) ** 0.5
    np.tanh(inner, out=inner)
    inner += 1
    inner *= rows
    inner *= 0.5
    return inner
