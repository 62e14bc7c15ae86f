"""The exponential and the activations, on vectors. A NaN stays a NaN in each."""

import math

from heedmap.cpu.kernels.language import Pointer, Vector, function, inline
from heedmap.cpu.kernels.vectors import (
    broadcast,
    load_some,
    nearest_whole,
    power_of_two,
    store_some,
    where_less,
)
from heedmap.cpu.layout import GELU_EXACT, LANES, SWIGLU

# Further out lie denormal numbers, which slow every later multiply many times over.
_FARTHEST_EXPONENT = 60.0
# ln 2 in two parts. The first has so few bits that its multiples are exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_LOG2_E = 1 / math.log(2)


@inline
def exp(x: Vector) -> Vector:
    """eˣ = 2ⁿ · eʳ, with r small enough for eight terms of its series. 0 below −60."""
    held = where_less(x, -_FARTHEST_EXPONENT, -_FARTHEST_EXPONENT, x)
    held = where_less(_FARTHEST_EXPONENT, held, _FARTHEST_EXPONENT, held)
    n = nearest_whole(held * _LOG2_E)
    r = held - n * _LN2_HIGH - n * _LN2_LOW
    series = (((r * (1 / 5040) + 1 / 720) * r + 1 / 120) * r + 1 / 24) * r + 1 / 6
    series = ((series * r + 1 / 2) * r + 1) * r + 1
    return where_less(x, -_FARTHEST_EXPONENT, 0, series * power_of_two(n))


@inline
def capped(x: Vector, cap: float) -> Vector:
    """cap × tanh(x / cap), or x if cap is 0. An infinity becomes a NaN, which the pass reports."""
    if not cap:
        return x
    return x * 0 + cap - broadcast(2 * cap) / (exp(x * (2 / cap)) + 1)


@inline
def cap_slope(result: Vector, cap: float) -> Vector:
    """The derivative of `capped`, from its result. It is 0 at the −∞ that masks a result."""
    if not cap:
        return broadcast(1)
    slope = broadcast(1) - result * result * (1 / (cap * cap))
    return where_less(slope, 0, 0, slope)


@function
def cap_all(numbers: Pointer[float], count: int, cap: float) -> None:
    if cap:
        for at in range(0, count, LANES):
            some = load_some(numbers + at, count - at, 0)
            store_some(numbers + at, count - at, capped(some, cap))


@inline
def normal_share(x: Vector) -> Vector:
    """Φ(x), the normal distribution, within 1e-7: Abramowitz and Stegun's formula 26.2.17."""
    t = broadcast(1) / (where_less(x, 0, x * -1, x) * 0.2316419 + 1)
    series = (((t * 1.330274429 - 1.821255978) * t + 1.781477937) * t - 0.356563782) * t
    tail = (series + 0.319381530) * t * exp(x * x * -0.5) * 0.3989422804
    return where_less(x, 0, tail, broadcast(1) - tail)


@function
def share_of(x: Vector, activation: int) -> Vector:
    """f(x) / x for SiLU, the exact GELU, or GPT-2's, whose ½ (1 + tanh u) is the sigmoid of 2u."""
    if activation == GELU_EXACT:
        return normal_share(x)
    logit = x if activation == SWIGLU else x * (x * x * 0.044715 + 1) * 1.5957691216
    return broadcast(1) / (exp(logit * -1) + 1)


@inline
def slope_of_share(x: Vector, share: Vector, activation: int) -> Vector:
    if activation == GELU_EXACT:
        return exp(x * x * -0.5) * 0.3989422804
    slope = share - share * share
    return slope if activation == SWIGLU else slope * (x * x * 0.134145 + 1) * 1.5957691216
