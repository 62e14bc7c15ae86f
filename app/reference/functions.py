"""The transformer's formulas, in float32. Each works along the last axis."""

import numpy as np

from heedmap.arrays import Bools, Floats, Ints
from heedmap.model.config import Config, LayerAttention
from heedmap.ops.attention import soft_cap

# Formula 7.1.26 of Abramowitz and Stegun gives erf within 1.5e-7. NumPy has none of its own.
_ERF_STRETCH = 0.3275911
_ERF_TERMS = np.array([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], "f")
_GELU_SCALE = (2 / np.pi) ** 0.5
_GELU_CUBE = 0.044715


def log_sum_exp(values: Floats) -> Floats:
    """Keeps the last axis, with length 1."""
    highest = values.max(axis=-1, keepdims=True)
    return np.asarray(highest + np.log(np.exp(values - highest).sum(axis=-1, keepdims=True)))


def log_softmax(values: Floats) -> Floats:
    shifted = values - values.max(axis=-1, keepdims=True)
    return np.asarray(shifted - log_sum_exp(shifted))


def softmax(values: Floats) -> Floats:
    powers = np.exp(values - values.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def standardise(rows: Floats, centred: bool, epsilon: float) -> tuple[Floats, Floats]:
    """The rows with a mean square of 1, and what each was divided by."""
    if centred:
        rows = rows - rows.mean(axis=-1, keepdims=True)
    divisor = np.sqrt((rows * rows).mean(axis=-1, keepdims=True) + epsilon)
    return rows / divisor, divisor


def norm(rows: Floats, gain: Floats, bias: Floats | None, epsilon: float) -> Floats:
    """LayerNorm if there is a bias, and RMSNorm if not."""
    scaled = standardise(rows, bias is not None, epsilon)[0] * gain
    return scaled if bias is None else scaled + bias


def split_heads(qkv: Floats, config: Config) -> list[Floats]:
    """Views of the queries, keys and values, each […, head, head_dim]."""
    heads = qkv.reshape(*qkv.shape[:-1], -1, config.head_dim)
    return np.split(heads, [config.heads, config.heads + config.kv_heads], axis=-2)


def rotate(heads: Floats, cos: Floats, sin: Floats) -> None:
    """RoPE, in place. heads: […, position, head, head_dim]. cos, sin: [position, pair]."""
    pairs, cos, sin = cos.shape[1], cos[:, None], sin[:, None]
    first, second = heads[..., :pairs], heads[..., pairs : 2 * pairs]
    first[:], second[:] = first * cos - second * sin, second * cos + first * sin


def causal_mask(positions: Ints, keys: int, window: int | None) -> Bools:
    """[query, key]: whether a query at each of these positions may read the key."""
    behind = positions[:, None] - np.arange(keys)
    return np.asarray((behind >= 0) & (behind < (window or np.inf)))


def cap_slope(capped: Floats, cap: float) -> Floats | float:
    """The derivative of `soft_cap`, from its result. It is 0 at the −∞ that masks a result."""
    return np.asarray(np.maximum(1 - (capped / cap) ** 2, 0)) if cap else 1


def attention_scores(queries: Floats, keys: Floats, mask: Bools, layer: LayerAttention) -> Floats:
    """[…, query, key], with −∞ where the query may not read the key."""
    return np.where(mask, soft_cap(queries @ keys.mT * layer.scale, layer.cap), -np.inf)


def activate(wide: Floats, config: Config) -> Floats:
    """The MLP's activation, f(x) = x × gate(x). A gated MLP multiplies it by the second half."""
    x, *up = np.split(wide, 2 if config.gated else 1, axis=-1)
    hidden = x * gate(x, config.activation)
    return np.asarray(hidden * up[0] if up else hidden)


def sigmoid(x: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-x)))


def gate(x: Floats, activation: str) -> Floats:
    """Rises from 0 to 1: the sigmoid for SiLU, and for GELU the normal CDF or its tanh form."""
    if activation == "swiglu":
        return sigmoid(x)
    if activation == "gelu_exact":
        step = 1 / (1 + _ERF_STRETCH * 0.5**0.5 * np.abs(x))
        tail = np.polyval(_ERF_TERMS, step) * np.exp(-x * x / 2) / 2
        return np.asarray(np.where(x < 0, tail, 1 - tail))
    return np.asarray((1 + np.tanh(_GELU_SCALE * (x + _GELU_CUBE * x * x * x))) / 2)


def gate_slope(x: Floats, activation: str) -> Floats:
    if activation == "gelu_exact":
        return np.asarray(np.exp(-x * x / 2) / (2 * np.pi) ** 0.5)
    value = gate(x, activation)
    inner = 1 if activation == "swiglu" else 2 * _GELU_SCALE * (1 + 3 * _GELU_CUBE * x * x)
    return np.asarray(value * (1 - value) * inner)
