"""The operations of a pass in NumPy, all in float32.

Each [row, column] matrix is stored column by column, so its transpose is the contiguous one. BLAS
multiplies short batches faster that way, and each head, or half of one, is a single run of memory.
"""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.config import Config
from heedmap.model.rope import rotation_tables
from heedmap.ops.batch import LAST_CHOICE, Batch, Outputs, Scores
from heedmap.ops.sites import Site, overwrite
from heedmap.reference.activations import ACTIVATIONS
from heedmap.reference.attention import attend_branch, attend_step
from heedmap.reference.multiply import multiply
from heedmap.reference.scores import score_rows

_NUMBERS_AT_ONCE = 1 << 15  # of an activation, so that its temporaries stay in the nearest caches
_SWAP = np.array([1, 0])


@dataclass(frozen=True)
class Affine:
    """A matrix or a norm's gain, with its bias. Gains and biases are [column, 1]."""

    weight: Floats
    bias: Floats | None


class NumpyState:
    """What outlives a pass."""

    def __init__(self, config: Config) -> None:
        self.config = config
        shape = (config.kv_heads, 0, config.head_dim)
        self.keys = [np.empty(shape, np.float32) for _ in range(config.layers)]
        self.values = [np.empty(shape, np.float32) for _ in range(config.layers)]
        self.rotations = rotation_tables(config)
        self.last_choice = 0

    def reserve(self, positions: int) -> None:
        """Double the cache until it holds this many positions, and keep what it held."""
        for cache in (self.keys, self.values):
            for layer, held in enumerate(cache):
                kv_heads, room, head_dim = held.shape
                if room < positions:
                    larger = 1 << (positions - 1).bit_length()
                    cache[layer] = np.empty((kv_heads, larger, head_dim), np.float32)
                    cache[layer][:, :room] = held


class NumpyOps:
    def __init__(self, state: NumpyState, batch: Batch, check: Check) -> None:
        self._state = state
        self._config = state.config
        self._batch = batch
        self._check = check
        self._qkv: list[Floats] = []
        self._attention: list[Floats] = []
        self._sites: dict[Site, list[Floats]] = {}
        self._residual: Floats | None = None
        self._scores: Scores | None = None
        self._logits: Floats | None = None
        if batch.store:
            state.reserve(batch.branches[0].shared + batch.rows)
        self._rotations = {}
        for rope, table in state.rotations.items():
            cos, sin = table[batch.positions].transpose(1, 2, 0)
            # [head, half, pair, row], so that one multiply rotates both halves of every head.
            # NumPy takes longer to set a broadcast up than to do a step's, so that is done once.
            heads = self._config.heads + self._config.kv_heads if batch.is_step else 1
            factors = np.array([[[cos, cos]], [[-sin, sin]]], order="C")
            self._rotations[rope] = tuple(factors.repeat(heads, axis=1))

    def embed(self, embedding: Affine, positions: Affine | None) -> Floats:
        tokens = self._batch.tokens
        rows = embedding.weight[np.where(tokens == LAST_CHOICE, self._state.last_choice, tokens)]
        rows *= self._config.embedding_scale
        if positions:
            rows += positions.weight[self._batch.positions]
        self._residual = np.asfortranarray(rows)
        return self._residual

    def resume(self) -> Floats:
        assert self._batch.residual is not None
        self._residual = self._batch.residual.copy(order="F")
        return self._residual

    def norm_project(self, residual: Floats, norm: Affine, linear: Affine) -> Floats:
        return self._project(self._normalise(residual.T, norm), linear).T

    def rotate_store(
        self, qkv: Floats, layer: int, head_norms: tuple[Affine, Affine] | None
    ) -> Floats:
        config, batch = self._config, self._batch
        queries, keys, values = self._split(qkv)
        if head_norms:
            queries[:] = self._normalise(queries, head_norms[0])
            keys[:] = self._normalise(keys, head_norms[1])
        if rope := config.attention[layer].rope:
            cos, sin = self._rotations[rope]
            heads = qkv.T[: -config.key_width].reshape(-1, config.head_dim, len(qkv))
            halves = heads[:, : rope.size].reshape(-1, *cos.shape[1:])
            swapped = halves.take(_SWAP, axis=1)
            swapped *= sin
            halves *= cos
            halves += swapped
        if batch.store:
            start = batch.branches[0].shared
            self._state.keys[layer][:, start : start + len(qkv)] = keys.transpose(0, 2, 1)
            self._state.values[layer][:, start : start + len(qkv)] = values.transpose(0, 2, 1)
            if batch.take_qkv and not batch.is_step:  # A step's are few, and go all at once.
                batch.take_qkv(layer, qkv[None])
            else:
                self._qkv.append(qkv)
        return qkv

    def attend(self, qkv: Floats, layer: int) -> Floats:
        config, batch = self._config, self._batch
        queries, own_keys, own_values = self._split(qkv)
        grouped = (config.kv_heads, -1, config.head_dim, len(qkv))
        queries = queries.reshape(grouped) * config.attention[layer].scale
        window = config.attention[layer].window
        attn_out: Floats = np.empty_like(queries)
        for branch, rows in batch.spans():
            keys = self._visible(self._state.keys[layer], branch.shared, own_keys[..., rows])
            values = self._visible(self._state.values[layer], branch.shared, own_values[..., rows])
            if batch.is_step:
                attn_out[..., 0], weights = attend_step(queries[..., 0], keys, values, window)
                self._attention.append(weights.reshape(config.heads, -1))
            else:
                own, into = queries[..., rows], attn_out[..., rows]
                attend_branch(own, keys, values, branch.hidden, window, into, self._check)
        return attn_out.reshape(-1, len(qkv)).T

    def project_add(self, rows: Floats, linear: Affine, residual: Floats) -> Floats:
        return self.add(self._project(rows.T, linear).T, residual)

    def project(self, rows: Floats, linear: Affine, post_norm: Affine | None) -> Floats:
        output = self._project(rows.T, linear)
        return (self._normalise(output, post_norm) if post_norm else output).T

    def add(self, rows: Floats, residual: Floats) -> Floats:
        residual += rows
        return residual

    def visit(self, site: Site, layer: int, rows: Floats) -> None:
        overwrite(self._batch, site, layer, rows, self._config.head_dim)
        if site in self._batch.reads:
            self._sites.setdefault(site, []).append(rows.copy())

    def norm_activate(self, residual: Floats, norm: Affine, linear: Affine) -> Floats:
        wide = self._project(self._normalise(residual.T, norm), linear)
        hidden, up = wide[: self._config.mlp_width], wide[self._config.mlp_width :]
        step = max(1, _NUMBERS_AT_ONCE // len(residual))
        for start in range(0, len(hidden), step):
            part = hidden[start : start + step]
            ACTIVATIONS[self._config.activation](part)
            if self._config.gated:
                part *= up[start : start + step]
        return hidden.T

    def score(self, residual: Floats, norm: Affine, head: Affine) -> Floats:
        batch = self._batch
        rows = residual[batch.scored_rows]
        if batch.reference is not None:
            rows = np.concatenate([rows, batch.reference[None]])
        normed = self._normalise(rows.swapaxes(1, 2), norm).swapaxes(1, 2)
        scores, self._logits = score_rows(normed, head.weight, batch, self._check)
        self._scores = scores
        if batch.store and batch.top:
            self._state.last_choice = int(scores.top_ids[0, -1, 0])
        fields = (scores.logprob, scores.kl, scores.log_odds, scores.rival_logprob)
        return np.stack(fields, axis=-1).reshape(-1, len(fields))

    def outputs(self) -> Outputs:
        batch = self._batch
        qkv = np.stack(self._qkv) if self._qkv else None
        if qkv is not None and batch.take_qkv:
            batch.take_qkv(0, qkv)
            qkv = None
        return Outputs(
            scores=self._scores,
            qkv=qkv,
            attention=np.stack(self._attention) if self._attention else None,
            residual=self._residual if batch.store or batch.keep_residual else None,
            logits=self._logits,
            sites={site: np.stack(layers) for site, layers in self._sites.items()},
        )

    def _split(self, qkv: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the queries, keys and values, each [head, head_dim, row]."""
        heads = qkv.T.reshape(-1, self._config.head_dim, len(qkv))
        keys_at, values_at = self._config.heads, self._config.heads + self._config.kv_heads
        return heads[:keys_at], heads[keys_at:values_at], heads[values_at:]

    def _visible(self, cached: Floats, shared: int, own: Floats) -> Floats:
        """The keys or values that a branch reads: [key head, position, head_dim]."""
        if self._batch.store:
            return cached[:, : shared + own.shape[2]]
        return np.concatenate([cached[:, :shared], own.transpose(0, 2, 1)], axis=1)

    def _normalise(self, columns: Floats, norm: Affine) -> Floats:
        """[…, column, row]"""
        if self._config.norm == "layer":
            columns = columns - columns.mean(axis=-2, keepdims=True)
        if columns.shape == (len(columns), 1):  # One row: a few slow calls become plain floats.
            squares = float(np.vdot(columns, columns))
        else:
            squares = np.einsum("...cr,...cr->...r", columns, columns)[..., None, :]
        normed: Floats = columns * (squares / columns.shape[-2] + self._config.epsilon) ** -0.5
        normed *= norm.weight
        if norm.bias is not None:
            normed += norm.bias
        return normed

    def _project(self, columns: Floats, linear: Affine) -> Floats:
        """From [input, row] to [output, row]."""
        projected = multiply(linear.weight, columns, self._check)
        if linear.bias is not None:
            projected += linear.bias
        return projected
