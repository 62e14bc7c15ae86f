"""Causal attention weights from queries and keys, for the maps."""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.model.config import LayerAttention

# exp() below this gives denormal numbers, which slow every later multiply many times over.
SMALLEST_EXPONENT = np.float32(-60)


@dataclass(frozen=True, eq=False)
class CellGrid:
    """Where some rows of a map, and all of its keys, fall in a square of `side` cells."""

    side: int
    positions: Ints  # of each row
    row_cells: Ints
    key_cells: Ints  # of each position; `side` for one that is not shown


def soft_cap(values: Floats, cap: float) -> Floats:
    """cap × tanh(x / cap), or x if cap is 0. An infinity stays, so that the pass reports it."""
    return np.where(np.isinf(values), values, np.tanh(values / cap) * cap) if cap else values


def causal_weights(queries: Floats, keys: Floats, positions: Ints, layer: LayerAttention) -> Floats:
    """[key head, query head of its group, row, key]; each row sums to 1.

    queries: [key head, group, row, head_dim], at these rising positions.
    keys: [key head, key, head_dim], from position 0.
    """
    kv_heads, group, rows, head_dim = queries.shape
    scaled = np.multiply(queries, np.float32(layer.scale), order="C")
    scores = scaled.reshape(kv_heads, group * rows, head_dim) @ keys.transpose(0, 2, 1)
    scores = soft_cap(scores, layer.cap).reshape(kv_heads, group, rows, -1)
    first_hidden = 0 if layer.window else int(positions[0]) + 1
    behind = positions[:, None] - np.arange(first_hidden, keys.shape[1])
    unread = (behind < 0) | (behind >= layer.window) if layer.window else behind < 0
    np.copyto(scores[..., first_hidden:], -np.inf, where=unread)
    scores -= scores.max(axis=-1, keepdims=True)
    np.exp(np.maximum(scores, SMALLEST_EXPONENT, out=scores), out=scores)
    np.copyto(scores[..., first_hidden:], 0, where=unread)
    scores /= scores.sum(axis=-1, keepdims=True)
    return scores
