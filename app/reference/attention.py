"""Attention within the NumPy pass. Query heads come as [key head, query head of its group]."""

from collections.abc import Collection

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.ops.attention import SMALLEST_EXPONENT

_QUERIES_AT_ONCE = 128
# [key, 1, query], to add to scores: −∞ where the key comes after the query.
_FUTURE = np.tril(np.full((_QUERIES_AT_ONCE,) * 2, -np.inf, np.float32), -1)[:, None]


def attend_step(
    queries: Floats, keys: Floats, values: Floats, window: int | None
) -> tuple[Floats, Floats]:
    """One token's mix [key head, group, head_dim] and its weights [key head, group, key].

    queries: [key head, group, head_dim], scaled. keys, values: [key head, key, head_dim].
    """
    weights = queries @ keys.transpose(0, 2, 1)
    unread = slice(-window if window else 0)
    weights[..., unread] = -np.inf
    _exponentiate(weights, axis=2)
    weights[..., unread] = 0
    weights /= np.add.reduce(weights, axis=2, keepdims=True)
    return weights @ values, weights


def attend_branch(
    queries: Floats,
    keys: Floats,
    values: Floats,
    hidden: Collection[int],
    window: int | None,
    attn_out: Floats,
    check: Check,
) -> None:
    """Fills `attn_out` for a branch whose own rows are the last of its keys.

    queries (scaled), attn_out: [key head, group, head_dim, row].
    keys, values: [key head, key, head_dim]. hidden: own rows that no later row may read.
    """
    kv_heads, group, _, rows = queries.shape
    shared = keys.shape[1] - rows
    for start in range(0, rows, _QUERIES_AT_ONCE):
        check()
        count = min(_QUERIES_AT_ONCE, rows - start)
        block = slice(start, start + count)
        seen = shared + block.stop
        # With keys on the outer axis, the softmax works on long runs of heads and queries.
        weights = np.empty((seen, kv_heads * group, count), np.float32)
        by_head = weights.reshape(seen, kv_heads, group, count).transpose(1, 2, 0, 3)
        np.matmul(keys[:, None, :seen], queries[..., block], out=by_head)
        weights[-count:] += _FUTURE[:count, :, :count]
        if window:
            behind = np.arange(seen - count, seen) - np.arange(seen)[:, None, None]
            np.copyto(weights, -np.inf, where=behind >= window)
        for row in hidden:
            if row < block.stop:
                weights[shared + row, :, max(0, row + 1 - start) :] = -np.inf
        _exponentiate(weights, axis=0)
        weights *= 1 / np.add.reduce(weights, axis=0)
        np.matmul(values[:, None, :seen].swapaxes(2, 3), by_head, out=attn_out[..., block])


def _exponentiate(scores: Floats, axis: int) -> None:
    """In place. A masked key ends at 1e-26 of the heaviest, which no float32 sum can feel."""
    scores -= np.maximum.reduce(scores, axis=axis, keepdims=True)
    np.exp(np.maximum(scores, SMALLEST_EXPONENT, out=scores), out=scores)
