"""Each operation that has no matrix of weights, with its backward, in NumPy and float32.

Activations are [row, column]. A gradient may hold several copies of those rows, one below the
other, and every copy meets the same activations.
"""

from collections.abc import Iterator

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.config import Config, LayerAttention
from heedmap.ops.attention import SMALLEST_EXPONENT
from heedmap.ops.gradients import NO_RIVAL, Targets
from heedmap.reference.activations import normal_cdf

_NUMBERS_AT_ONCE = 1 << 15  # of an activation, so that its temporaries stay in the nearest caches
_QUERIES_AT_ONCE = 128
_WEIGHTS_AT_ONCE = 1 << 21
_GELU_SCALE = (2 / np.pi) ** 0.5
_GELU_CUBE = 0.044715


class Derivatives:
    def __init__(self, config: Config) -> None:
        self.config = config

    def norm(self, rows: Floats, gain: Floats, bias: Floats | None) -> Floats:
        """A norm with a bias is a LayerNorm, and one without is an RMSNorm."""
        normed, _ = self._standardise(rows, centred=bias is not None)
        normed *= gain
        if bias is not None:
            normed += bias
        return normed

    def norm_backward(
        self,
        d: Floats,
        rows: Floats,
        gain: Floats,
        centred: bool,
        rules: bool,
        d_gain: Floats | None,
    ) -> Floats:
        """Adds to `d_gain`, if there is one."""
        standard, reciprocal = self._standardise(rows, centred)
        if d_gain is not None:
            d_gain += np.einsum("rc,rc->c", d, standard)
        d_rows = d.reshape(-1, *rows.shape) * gain
        if not rules:  # The divisor grows with the row, which takes back what lies along it.
            d_rows -= standard * (np.vecdot(d_rows, standard)[..., None] / len(gain))
        if centred:
            d_rows -= d_rows.mean(axis=-1, keepdims=True)
        d_rows *= reciprocal
        return d_rows.reshape(d.shape)

    def rotate(self, qkv: Floats, angles: Floats, back: bool) -> None:
        """In place. angles: [position, 2, pair], as long as a sequence."""
        config, (length, _, pairs) = self.config, angles.shape
        heads = qkv.reshape(-1, length, config.heads + 2 * config.kv_heads, config.head_dim)
        turned = heads[:, :, : -config.kv_heads]
        first, second = turned[..., :pairs], turned[..., pairs : 2 * pairs]
        cos, sin = angles[:, None, 0], -angles[:, None, 1] if back else angles[:, None, 1]
        first[:], second[:] = first * cos - second * sin, second * cos + first * sin

    def attend(
        self, qkv: Floats, length: int, attention: LayerAttention, check: Check
    ) -> tuple[Floats, Floats]:
        config = self.config
        queries, keys, values = self._split(qkv, length)
        attn_out = np.empty((len(qkv), config.query_width), np.float32)
        lse = np.empty((len(qkv), config.heads), np.float32)
        for own, seen in self._blocks(len(qkv), length, attention, check):
            weights = _scores(queries, keys, own, seen, attention)
            highest = weights.max(axis=-1, keepdims=True)
            _exponentiate(weights, highest)
            sums = weights.sum(axis=-1, keepdims=True)
            self._by_head(attn_out, length)[..., own, :] = weights @ values[..., seen, :] / sums
            self._by_head(lse, length)[..., own, :] = highest + np.log(sums)
        return attn_out, lse

    def attend_backward(
        self,
        d: Floats,
        qkv: Floats,
        attn_out: Floats,
        lse: Floats,
        length: int,
        attention: LayerAttention,
        rules: bool,
        check: Check,
    ) -> Floats:
        """The weights are computed again, a block of queries at a time."""
        queries, keys, values = self._split(qkv, length)
        d_qkv = np.zeros((len(d), qkv.shape[1]), np.float32)
        d_queries, d_keys, d_values = self._split(d_qkv, length)
        d_attn_out = self._by_head(d, length)
        # Σ weight × d_weight over a query's keys, which the softmax takes back from each.
        means = np.vecdot(d_attn_out, self._by_head(attn_out, length))[..., None]
        for own, seen in self._blocks(len(d), length, attention, check):
            weights = _scores(queries, keys, own, seen, attention)
            _exponentiate(weights, self._by_head(lse, length)[..., own, :])
            d_scores = d_attn_out[..., own, :] @ values[..., seen, :].mT
            d_scores -= means[..., own, :]
            d_scores *= weights
            d_queries[..., own, :] = d_scores @ keys[..., seen, :]
            # The query heads of a group share their keys and values.
            d_keys[:, :, 0, seen] += (d_scores.mT @ queries[..., own, :]).sum(axis=2)
            d_values[:, :, 0, seen] += (weights.mT @ d_attn_out[..., own, :]).sum(axis=2)
        d_qkv[:, : -self.config.key_width] *= attention.scale * (0.25 if rules else 1)
        if rules:
            d_values *= 0.5
        return d_qkv

    def activate(self, wide: Floats) -> Floats:
        """Each activation is f(x) = x × share(x), where the share rises from 0 to 1."""
        width = self.config.mlp_width
        hidden = np.empty((len(wide), width), np.float32)
        for rows in _pieces(len(wide), width):
            inputs = wide[rows, :width]
            np.multiply(inputs, self._share(inputs), out=hidden[rows])
            if self.config.gated:
                hidden[rows] *= wide[rows, width:]
        return hidden

    def activate_backward(self, d: Floats, wide: Floats, rules: bool) -> Floats:
        width = self.config.mlp_width
        d_hidden = d.reshape(-1, len(wide), width)
        d_wide = np.empty((len(d_hidden), *wide.shape), np.float32)
        for rows in _pieces(len(wide), width):
            inputs = wide[rows, :width]
            share = self._share(inputs)
            slope = share if rules else share + inputs * self._share_slope(inputs, share)
            if self.config.gated:
                half = 0.5 if rules else 1
                np.multiply(d_hidden[:, rows], inputs * share * half, out=d_wide[:, rows, width:])
                slope = slope * wide[rows, width:] * half
            np.multiply(d_hidden[:, rows], slope, out=d_wide[:, rows, :width])
        return d_wide.reshape(len(d), -1)

    def score(self, logits: Floats, targets: Targets, part: slice) -> Floats:
        """The formula at this part of the targets. The logits become their own gradient."""
        rows, tokens, rivals = np.arange(len(logits)), targets.tokens[part], targets.rivals[part]
        chosen, rival = logits[rows, tokens], logits[rows, rivals]
        if targets.formula == "margin":
            logits[rows, tokens] = -np.inf  # log(1 − p) is a sum over all the other tokens
        elif targets.among is not None:
            logits[:, ~targets.among] = -np.inf
        lse = np.empty(len(logits), np.float32)
        signed_weight = -targets.weight if targets.formula == "margin" else targets.weight
        for piece in _pieces(*logits.shape):
            highest = logits[piece].max(axis=1, keepdims=True)
            _exponentiate(logits[piece], highest)
            sums = logits[piece].sum(axis=1, keepdims=True)
            logits[piece] *= signed_weight / sums
            lse[piece] = (highest + np.log(sums))[:, 0]
        if targets.formula == "expectation":
            return lse
        contested = rivals != NO_RIVAL
        logits[contested] = 0
        logits[contested, rivals[contested]] = signed_weight
        logits[rows, tokens] -= signed_weight
        if targets.formula == "loss":
            return lse - chosen
        return chosen - np.where(contested, rival, lse)

    def _standardise(self, rows: Floats, centred: bool) -> tuple[Floats, Floats]:
        """The rows with a mean square of 1, and [row, 1] what each was multiplied by."""
        if centred:
            rows = rows - rows.mean(axis=1, keepdims=True)
        squares = np.vecdot(rows, rows)[:, None] / rows.shape[1]
        reciprocal = 1 / np.sqrt(squares + self.config.epsilon)
        return rows * reciprocal, reciprocal

    def _share(self, inputs: Floats) -> Floats:
        if self.config.activation == "gelu_exact":
            return normal_cdf(inputs)
        if self.config.activation != "swiglu":  # (1 + tanh(x)) / 2 is the sigmoid of 2x.
            inputs = inputs * (2 * _GELU_SCALE * _GELU_CUBE * inputs * inputs + 2 * _GELU_SCALE)
        return np.asarray(1 / (1 + np.exp(np.minimum(-inputs, -SMALLEST_EXPONENT))))

    def _share_slope(self, inputs: Floats, share: Floats) -> Floats:
        if self.config.activation == "gelu_exact":
            exponents = np.maximum(-0.5 * inputs * inputs, SMALLEST_EXPONENT)
            return np.asarray(np.exp(exponents) * (2 * np.pi) ** -0.5)
        slope = share * (1 - share)
        if self.config.activation != "swiglu":
            slope *= 6 * _GELU_SCALE * _GELU_CUBE * inputs * inputs + 2 * _GELU_SCALE
        return slope

    def _by_head(self, rows: Floats, length: int) -> Floats:
        """A view: [sequence, key head, query head of its group, position, column of the head]."""
        config = self.config
        shape = (
            len(rows) // length,
            length,
            config.kv_heads,
            config.heads // config.kv_heads,
            -1,
        )
        return rows.reshape(shape).transpose(0, 2, 3, 1, 4)

    def _split(self, qkv: Floats, length: int) -> tuple[Floats, Floats, Floats]:
        """Views of the queries, keys and values, as from `_by_head`. A group has one key."""
        config = self.config
        shared = qkv[:, config.query_width :].reshape(
            -1, length, 2, config.kv_heads, 1, config.head_dim
        )
        keys, values = shared.transpose(2, 0, 3, 4, 1, 5)
        return self._by_head(qkv[:, : config.query_width], length), keys, values

    def _blocks(
        self, rows: int, length: int, attention: LayerAttention, check: Check
    ) -> Iterator[tuple[slice, slice]]:
        """Blocks of queries, each with the keys that any of them reads."""
        step = min(_QUERIES_AT_ONCE, max(16, _WEIGHTS_AT_ONCE // (rows * self.config.heads)))
        for start in range(0, length, step):
            check()
            end = min(start + step, length)
            yield slice(start, end), slice(max(0, start + 1 - (attention.window or end)), end)


def _scores(
    queries: Floats, keys: Floats, own: slice, seen: slice, attention: LayerAttention
) -> Floats:
    """[sequence, key head, group, query, key], with −∞ where the query may not read the key."""
    scores = (queries[..., own, :] * attention.scale) @ keys[..., seen, :].mT
    behind = np.arange(own.start, own.stop)[:, None] - np.arange(seen.start, seen.stop)
    masked = (behind < 0) | (behind >= (attention.window or own.stop))
    scores += np.where(masked, np.float32(-np.inf), np.float32(0))
    return scores


def _exponentiate(scores: Floats, offsets: Floats) -> None:
    """In place: exp(score − offset), and exactly 0 where no float32 sum could feel it."""
    scores -= offsets
    felt = scores > SMALLEST_EXPONENT
    np.exp(np.maximum(scores, SMALLEST_EXPONENT, out=scores), out=scores)
    scores *= felt


def _pieces(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, _NUMBERS_AT_ONCE // columns)
    return (slice(start, start + step) for start in range(0, rows, step))
