"""The activations of the feed-forward block, each in place."""

import numpy as np

from heedmap.arrays import Floats

# Formula 7.1.26 of Abramowitz and Stegun gives erf within 1.5e-7. NumPy has none of its own.
_ERF_STRETCH = 0.3275911
_ERF_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def silu(values: Floats) -> None:
    """x / (1 + exp(−x))"""
    divisor = np.negative(values)
    np.exp(divisor, out=divisor)
    divisor += 1
    values /= divisor


def gelu(values: Floats) -> None:
    """In GPT-2's form: x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))."""
    inner = values * values
    inner *= 0.044715
    inner += 1
    inner *= values
    inner *= (2 / np.pi) ** 0.5
    np.tanh(inner, out=inner)
    inner += 1
    values *= inner
    values *= 0.5


def gelu_exact(values: Floats) -> None:
    """x · Φ(x)"""
    values *= normal_cdf(values)


def normal_cdf(values: Floats) -> Floats:
    """Φ(x): the share of a normal distribution that lies below x."""
    size = np.abs(values) * 0.5**0.5
    step = 1 / (1 + _ERF_STRETCH * size)
    tail = np.zeros_like(values)
    for term in _ERF_TERMS:
        tail += term
        tail *= step
    tail *= 0.5 * np.exp(-np.minimum(size * size, 60))
    return np.where(values < 0, tail, 1 - tail)


ACTIVATIONS = {"swiglu": silu, "geglu": gelu, "gelu": gelu, "gelu_exact": gelu_exact}
