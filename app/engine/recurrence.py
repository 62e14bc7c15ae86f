"""The exact attention maps of Gated DeltaNet layers, from what a run keeps of them.

A head's output is a sum of its values, o = A V. With D the decay from a key to a query, and
β the strength with which each token writes,

    A = (QKᵀ ⊙ D) (I + strictly_lower(diag β · KKᵀ ⊙ D))⁻¹ diag β.

A weight is negative where a later token has overwritten more than an earlier one wrote, or where
the query and the key point apart. Rows do not sum to 1.
"""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.model.config import DeltaNet
from heedmap.ops.attention import SMALLEST_EXPONENT

_KEYS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Recurrence:
    layers: tuple[int, ...]  # which of the model's these are
    queries: Floats  # [token, layer, key head, key_dim], scaled
    keys: Floats  # [token, layer, key head, key_dim], of length 1
    log_decays: Floats  # [token, layer, head]
    strengths: Floats  # [token, layer, head]
    value_norms: Floats  # [token, layer, head]

    @classmethod
    def of(cls, net: DeltaNet, kept: Floats) -> "Recurrence":
        """Views of [token, layer, `DeltaNet.kept_width`]."""
        queries, keys, rest = np.split(kept, [net.key_width, 2 * net.key_width], axis=2)
        by_head = (*kept.shape[:2], net.key_heads, net.key_dim)
        return cls(
            net.layers, queries.reshape(by_head), keys.reshape(by_head), *np.split(rest, 3, 2)
        )

    @property
    def heads(self) -> int:
        return int(self.strengths.shape[2])

    def first(self, count: int) -> "Recurrence":
        arrays = self.queries, self.keys, self.log_decays, self.strengths, self.value_norms
        return Recurrence(self.layers, *(array[:count] for array in arrays))

    def weights(self, layer: int, rows: Ints, head: int | None, by_value: bool) -> Floats:
        """As `Activations.weights`. With `by_value`, each row's magnitudes sum to 1."""
        at, seen = self.layers.index(layer), int(rows[-1]) + 1
        heads = np.arange(self.heads) if head is None else np.array([head])
        key_heads = heads * self.keys.shape[2] // self.heads
        weights = _signed_weights(
            self.queries[:, at][rows[:, None], key_heads].swapaxes(0, 1),
            self.keys[:seen, at].swapaxes(0, 1)[key_heads],
            self.log_decays[:seen, at].T[heads],
            self.strengths[:seen, at].T[heads],
            rows,
        )
        if by_value:
            return to_shares(weights * self.value_norms[:seen, at].T[heads, None])
        return weights


def to_shares(weights: Floats) -> Floats:
    """Each row with magnitudes that sum to 1. A head's output is normed, so this loses nothing."""
    total = np.maximum(np.abs(weights).sum(axis=-1, keepdims=True), np.float32(1e-37))
    return np.asarray(weights / total)


def _signed_weights(
    queries: Floats, keys: Floats, log_decays: Floats, strengths: Floats, rows: Ints
) -> Floats:
    """[head, row, key]. The inverse is taken a block of keys at a time, from the last.

    Each query is carried back through the blocks, less what their keys have already answered.
    """
    weights = np.zeros((*queries.shape[:2], keys.shape[1]), np.float32)
    carried = np.zeros_like(queries)
    for start in reversed(range(0, keys.shape[1], _KEYS_AT_ONCE)):
        block = slice(start, start + _KEYS_AT_ONCE)
        own_keys, strength = keys[:, block], strengths[:, None, block]
        elapsed = log_decays[:, block].cumsum(axis=1, dtype=np.float64)
        decay = np.tril(_exp(elapsed[:, :, None] - elapsed[:, None]))
        fade = _exp(elapsed)[..., None]  # from before the block
        first, later = np.searchsorted(rows, [block.start, block.stop])
        inside = rows[first:later] - start

        direct = np.concatenate(
            [
                queries[:, first:later] @ own_keys.mT * decay[:, inside],
                carried[:, later:] @ own_keys.mT * decay[:, -1:],
            ],
            axis=1,
        )
        overwritten = np.tril(own_keys @ own_keys.mT * decay * strength.mT, -1)
        found = direct @ np.linalg.inv(overwritten + np.eye(len(decay[0]), dtype=np.float32))
        weights[:, first:, block] = found = found * strength

        carried[:, first:later] = queries[:, first:later] * fade[:, inside]
        carried[:, later:] *= fade[:, -1:]
        carried[:, first:] -= found @ (own_keys * fade)
        carried[np.abs(carried) < 1e-15] = 0  # Denormal numbers would slow every product.
    return weights


def _exp(exponents: np.ndarray) -> Floats:
    """Above 0 lie only cells that are masked. A product of two results is never denormal."""
    powers = np.exp(np.clip(exponents, SMALLEST_EXPONENT / 2, 0).astype(np.float32))
    return np.where(exponents > SMALLEST_EXPONENT / 2, powers, np.float32(0))
