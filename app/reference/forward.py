"""The operations of a forward pass, in the order in which `engine/transformer.py` calls them.

Activations are float32 matrices [row, column], with a row for each token of each branch.
"""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.errors import Check
from heedmap.model.config import Config
from heedmap.model.rope import rotation_tables
from heedmap.model.table_rows import RowReader
from heedmap.ops.attention import soft_cap
from heedmap.ops.batch import Batch, Outputs, Scores, Slot, cache_room
from heedmap.ops.protocol import GateActivation
from heedmap.ops.sites import Site, overwrite
from heedmap.reference import functions as fn
from heedmap.reference.delta import DeltaCache, delta_rule

LOGITS_AT_ONCE = 1 << 23  # They take a vocabulary for each row.


@dataclass(frozen=True)
class Affine:
    """A matrix [output, input] or a norm's gain, with its bias."""

    weight: Floats
    bias: Floats | None

    def look_up(self, ids: Ints) -> Floats:
        return self.weight[ids]

    def project(self, rows: Floats) -> Floats:
        product = rows @ self.weight.T
        return product if self.bias is None else product + self.bias

    def project_back(self, d: Floats) -> Floats:
        return d @ self.weight


class NumpyState:
    """What outlives a pass: the cached keys and values, and the last tokens chosen."""

    def __init__(self, config: Config) -> None:
        self.config = config
        shape = (len(config.attention), 0, config.kv_heads, config.head_dim)
        self.keys = np.zeros(shape, np.float32)
        self.values = np.zeros(shape, np.float32)
        net = config.recurrent
        self.delta = [DeltaCache() for _ in net.layers] if net else []
        self.rotations = rotation_tables(config)
        self.choices = np.zeros(1, np.int64)

    def reserve(self, places: int) -> None:
        if places > (held := self.keys.shape[1]):
            more = [(0, 0), (0, cache_room(places) - held), (0, 0), (0, 0)]
            self.keys, self.values = np.pad(self.keys, more), np.pad(self.values, more)


class NumpyOps:
    def __init__(self, state: NumpyState, batch: Batch, check: Check) -> None:
        state.reserve(batch.cache_needed)
        self._state = state
        self._config = state.config
        self._batch = batch
        self._check = check
        self._tokens = batch.known_tokens(state.choices)
        self._qkv: list[Floats] = []
        self._attention: list[Floats] = []
        self._recurrent: list[Floats] = []
        self._sites: dict[Site, list[Floats]] = {}
        self._residual: Floats | None = None
        self._scores: Scores | None = None
        self._logits: Floats | None = None

    def embed(self, embedding: Affine, positions: Affine | None) -> Floats:
        self._residual = embedding.look_up(self._tokens) * self._config.embedding_scale
        if positions:
            self._residual += positions.look_up(self._batch.positions)
        return self._residual

    def resume(self) -> Floats:
        assert self._batch.residual is not None
        self._residual = self._batch.residual.copy()
        return self._residual

    def norm_project(self, residual: Floats, norm: Affine, linear: Affine) -> Floats:
        return linear.project(self._norm(residual, norm))

    def rotate_store(
        self, qkv: Floats, layer: int, head_norms: tuple[Affine, Affine] | None
    ) -> Floats:
        batch = self._batch
        queries, keys, values = fn.split_heads(qkv, self._config)
        if head_norms:
            queries[:] = self._norm(queries, head_norms[0])
            keys[:] = self._norm(keys, head_norms[1])
        if rope := self._config.attention[layer].rope:
            cos, sin = self._state.rotations[rope][batch.positions].swapaxes(0, 1)
            fn.rotate(queries, cos, sin)
            fn.rotate(keys, cos, sin)
        if batch.store or batch.has_slots:
            self._state.keys[layer, batch.places] = keys
            self._state.values[layer, batch.places] = values
        if batch.store:
            if batch.take_qkv:
                batch.take_qkv(layer, qkv[None])
            else:
                self._qkv.append(qkv)
        return qkv

    def attend(self, qkv: Floats, layer: int) -> Floats:
        config, state, attention = self._config, self._state, self._config.attention[layer]
        queries, new_keys, new_values = fn.split_heads(qkv, config)
        attn_out = np.empty(queries.shape, np.float32)
        for branch, rows in self._batch.spans():
            self._check()
            earlier = (branch.slot or Slot(0)).places(branch.shared)
            keys = np.concatenate([state.keys[layer, earlier], new_keys[rows]])
            values = np.concatenate([state.values[layer, earlier], new_values[rows]])
            mask = fn.causal_mask(self._batch.positions[rows], len(keys), attention.window)
            for hidden in branch.hidden:
                mask[hidden + 1 :, branch.shared + hidden] = False
            for head in range(config.heads):
                kv = head * config.kv_heads // config.heads
                own = queries[rows, head], keys[:, kv]
                weights = fn.softmax(fn.attention_scores(*own, mask, attention))
                attn_out[rows, head] = weights @ values[:, kv]
                if self._batch.is_step:
                    self._attention.append(weights[0])
        return attn_out.reshape(len(qkv), -1)

    def project(self, rows: Floats, linear: Affine, post_norm: Affine | None) -> Floats:
        output = linear.project(rows)
        return self._norm(output, post_norm) if post_norm else output

    def add(self, rows: Floats, residual: Floats, factor: float = 1.0) -> Floats:
        residual += rows
        residual *= factor
        return residual

    def project_add(self, rows: Floats, linear: Affine, residual: Floats) -> Floats:
        return self.add(linear.project(rows), residual)

    def norm_activate(self, residual: Floats, norm: Affine, linear: Affine) -> Floats:
        return fn.activate(self.norm_project(residual, norm, linear), self._config)

    def visit(self, site: Site, layer: int, rows: Floats) -> None:
        overwrite(self._batch, site, layer, rows, self._config)
        if site in self._batch.reads:
            self._sites.setdefault(site, []).append(rows.copy())

    def score(self, residual: Floats, norm: Affine, head: Affine) -> Floats:
        batch, columns, kept = self._batch, [], []
        rows = residual[batch.scored_rows.T]  # [target, branch, width]
        if batch.reference is not None:
            rows = np.concatenate([rows, batch.reference[:, None]], axis=1)
        step = max(1, LOGITS_AT_ONCE // (rows.shape[1] * self._config.vocabulary))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            all_logits = self._logits_of(some.reshape(-1, some.shape[2]), norm, head)
            for index, logits in enumerate(all_logits.reshape(*some.shape[:2], -1), start):
                self._check()
                own, base = logits[: len(batch.branches)], logits[-1]
                columns.append(_score_target(own, base, batch, index))
                kept += [own] if batch.keep_logits else []
        fields = [np.stack(field, axis=1) for field in zip(*columns, strict=True)]
        self._scores = Scores(*fields)
        self._logits = np.stack(kept, axis=1) if kept else None
        if batch.chooses:
            self._state.choices = self._scores.top_ids[:, -1, 0]
        return np.stack(fields[:4], axis=-1).reshape(-1, 4)

    # Only Gemma 4 and Qwen3.5 need the next six.

    def project_aside(self, name: str, rows: Floats, norm: Affine | None, linear: Affine) -> Floats:
        return linear.project(self._norm(rows, norm) if norm else rows)

    def gate(
        self,
        rows: Floats,
        gates: Floats,
        activation: GateActivation,
        norm: Affine | None = None,
        addend: Floats | None = None,
    ) -> Floats:
        if norm:
            rows[:] = self._norm(rows.reshape(-1, len(norm.weight)), norm).reshape(rows.shape)
        if addend is not None:
            rows += addend
        share = fn.gate(gates, "gelu") if activation == "gelu" else fn.sigmoid(gates)
        rows *= share if activation == "sigmoid" else share * gates
        return rows

    def look_up(self, embedding: Affine, table: RowReader) -> tuple[Floats, list[Floats]]:
        return embedding.look_up(self._tokens), list(table(self._tokens).swapaxes(0, 1))

    def pad_heads(
        self, queries: Floats, keys_values: Floats, norms: tuple[Affine, Affine]
    ) -> Floats:
        config, size = self._config, len(norms[0].weight)
        raw = np.hstack([queries, keys_values]).reshape(len(queries), -1, size)
        heads = fn.standardise(raw, False, config.epsilon)[0]
        heads[:, : config.heads] *= norms[0].weight
        heads[:, config.heads : -config.kv_heads] *= norms[1].weight
        return np.pad(heads, [(0, 0), (0, 0), (0, config.head_dim - size)]).reshape(len(raw), -1)

    def arrange_heads(self, attn_out: Floats, heads: int, head_dim: int, group: int) -> Floats:
        grouped = attn_out.reshape(len(attn_out), heads // group, group, -1)
        return grouped[..., :head_dim].swapaxes(1, 2).reshape(len(attn_out), -1)

    def delta_rule(self, qkv: Floats, rates: Floats, filters: Affine, number: int) -> Floats:
        net, cache, batch = self._config.recurrent, self._state.delta[number], self._batch
        assert net
        inputs, outputs = np.hstack([qkv, rates]), []
        for branch, rows in batch.spans():
            self._check()
            store = batch.store or batch.has_slots
            own, kept = delta_rule(net, filters.weight, cache, branch, inputs[rows], store)
            outputs.append(own)
            if batch.store:
                self._recurrent.append(kept)
        return np.concatenate(outputs)

    def outputs(self) -> Outputs:
        batch, attention = self._batch, None
        if self._attention:
            by_head = np.stack(self._attention)
            attention = by_head.reshape(-1, self._config.heads, by_head.shape[1])
        return Outputs(
            scores=self._scores,
            qkv=np.stack(self._qkv) if self._qkv else None,
            attention=attention,
            recurrent=np.stack(self._recurrent) if self._recurrent else None,
            residual=self._residual if batch.store or batch.keep_residual else None,
            logits=self._logits,
            sites={site: np.stack(layers) for site, layers in self._sites.items()},
        )

    def _logits_of(self, rows: Floats, norm: Affine, head: Affine) -> Floats:
        return soft_cap(self.norm_project(rows, norm, head), self._config.logit_cap)

    def _norm(self, rows: Floats, norm: Affine) -> Floats:
        return fn.norm(rows, norm.weight, norm.bias, self._config.epsilon)


def _score_target(logits: Floats, base: Floats, batch: Batch, index: int) -> tuple[np.ndarray, ...]:
    """The fields of `Scores` for one target, from each branch's logits and the reference's."""
    target, zeros = batch.targets[index], np.zeros(len(logits), np.float32)
    logprobs = fn.log_softmax(logits)
    logprobs[~np.isfinite(logits).all(axis=1)] = np.nan
    kl = zeros
    if batch.reference is not None:
        base = fn.log_softmax(base)
        kl = np.maximum((np.exp(base) * (base - logprobs)).sum(axis=1), 0)
    # Near p = 1 nothing is left of 1 − p, so the other tokens' chances are summed.
    log_odds = logprobs[:, target] - fn.log_sum_exp(np.delete(logprobs, target, axis=1))[:, 0]
    rival = logprobs[:, batch.rivals[index]].copy() if batch.rivals else zeros
    logprob = logprobs[:, target].copy()
    top_ids = np.empty((len(logits), batch.top), np.int64)
    top_logprobs = np.empty(top_ids.shape, np.float32)
    for rank in range(batch.top):
        top_ids[:, rank], top_logprobs[:, rank] = logprobs.argmax(axis=1), logprobs.max(axis=1)
        logprobs[np.arange(len(logits)), top_ids[:, rank]] = -np.inf
    return logprob, kl, log_odds, rival, top_ids, top_logprobs
