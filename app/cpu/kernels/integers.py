"""The product of rounded weights in 16-bit integers, which x86 multiplies faster than floats.

A stretch of 128 inputs shares one scale on each side, so its products add up in 32 bits, and only
that sum becomes a float. Weights are brought to at most ±3,839, and a row is scaled so that the sum
of its magnitudes cannot overflow against those. Together this moves a product by about 2e-4 of its
size, a 25th of what q8 does. llama.cpp rounds rows to 8 bits, but without VNNI that is no faster
for q8, and it would drown a small effect in noise.

Rounded rows lie as pairs [stretch, row, 64], then their scales [stretch, row].
"""

from heedmap.cpu.kernels.blocks import (
    QUADS,
    as_bytes,
    largest_level,
    on_stack,
    read_factors,
    read_levels,
)
from heedmap.cpu.kernels.language import Pointer, Vector, function, inline, kernel
from heedmap.cpu.kernels.vectors import (
    broadcast,
    load,
    load_some,
    max_lane,
    prefetch,
    store,
    sum_lanes,
    where_less,
)
from heedmap.cpu.kernels.words import (
    as_pair,
    as_words,
    dot_pairs,
    load_words,
    magnitude,
    scale_pairs,
    store_pairs,
    store_words,
    to_floats,
)
from heedmap.cpu.layout import LANES, Q4_K, Q5_K, ROUNDED_ROWS, SCALE_BLOCK, STRETCH, TILE_ROWS

_PAIRS = STRETCH // 2
_LARGEST_WEIGHT = 3839  # Q4_K's 15, at the top of 16 bits, reaches no more.
# Rounding adds at most 3 to a weight, and a half to each input.
_LARGEST_SUM = 2**31 // (_LARGEST_WEIGHT + 3) - STRETCH
_LEAST_SCALE = 1e-35


@inline
def _larger(left: Vector, right: Vector) -> Vector:
    return where_less(left, right, right, left)


@kernel
def round_rows(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, inputs]
    rows: int,
    inputs: int,
    rounded: Pointer[float],
) -> None:
    stretches = (inputs + STRETCH - 1) // STRETCH
    scales = rounded + stretches * rows * _PAIRS
    for row in range(task * ROUNDED_ROWS, min((task + 1) * ROUNDED_ROWS, rows)):
        for stretch in range(stretches):
            terms, count = source + row * inputs + stretch * STRETCH, inputs - stretch * STRETCH
            if count < STRETCH:
                for at in range(0, STRETCH, LANES):
                    store(scratch + at, load_some(terms + at, count - at, 0))
                terms = scratch
            peak, total = broadcast(0), broadcast(0)
            for at in range(0, STRETCH, LANES):
                size = magnitude(load(terms + at))
                peak, total = _larger(peak, size), total + size
            scale = sum_lanes(total) * (1 / _LARGEST_SUM)
            least = max_lane(peak) * (1 / 32767) + _LEAST_SCALE
            own = stretch * rows + row
            scales[own] = least if scale < least else scale  # A NaN stays, and reaches the sums.
            factor = broadcast(1 / scales[own])
            for at in range(0, STRETCH, LANES):
                store_pairs(rounded + own * _PAIRS + at // 2, load(terms + at) * factor)


@inline
def _widen(
    offsets: bool,
    format: int,
    values: Pointer[bytes],
    scales: Pointer[bytes],
    first: int,
    blocks: int,
    place: Pointer[bytes],
) -> Vector:
    """Writes these blocks' weights as [pair, lane], and returns their scale."""
    factors, room = on_stack(), as_bytes(on_stack())
    peak, zero_if_finite = broadcast(_LEAST_SCALE * 1e5), broadcast(0)
    for block in range(blocks):
        own = factors + 3 * block * LANES
        read_factors(format, values, scales, first + block, own)
        early, late = load(own), load(own + LANES)
        top = _larger(magnitude(early), magnitude(late)) * largest_level(format)
        if offsets:
            offset = load(own + 2 * LANES)
            ends = _larger(magnitude(offset), magnitude(early * largest_level(format) + offset))
            top = _larger(top, ends) + offset * 0
        peak, zero_if_finite = _larger(peak, top), zero_if_finite + top * 0
    inverse = broadcast(_LARGEST_WEIGHT) / peak
    for block in range(blocks):
        levels, own = read_levels(format, values, first + block, room), factors + 3 * block * LANES
        shift = as_pair(load(own + 2 * LANES) * inverse) if offsets else as_words(0)
        for half in range(2):
            factor = as_pair(load(own + half * LANES) * inverse * 128)
            for quad in range(QUADS // 2):  # Each level goes to the top of 16 bits.
                four = load_words(levels, half * (QUADS // 2) + quad)
                store_words(place, 0, scale_pairs(four << 8 & 0xFF00FF00, factor, shift))
                store_words(place, 1, scale_pairs(four & 0xFF00FF00, factor, shift))
                place += 8 * LANES
    return peak * (1 / _LARGEST_WEIGHT) + zero_if_finite


@inline
def _add_tile(
    rows: int,  # a constant, so that only these sums are kept, in registers
    weights: Pointer[bytes],
    depth: int,
    scale: Vector,
    pairs: Pointer[float],
    scales: Pointer[float],
    sums: Pointer[float],
) -> None:
    s0 = s1 = s2 = s3 = s4 = s5 = as_words(0)
    for k in range(depth):
        if rows == TILE_ROWS:  # The next tile's, which a wide matrix pushes out of the cache
            prefetch(as_bytes(pairs + TILE_ROWS * _PAIRS + 8 * k))
        columns = load_words(weights, k)
        s0 += dot_pairs(columns, pairs, k)
        s1 += dot_pairs(columns, pairs, k + _PAIRS)
        s2 += dot_pairs(columns, pairs, k + 2 * _PAIRS)
        s3 += dot_pairs(columns, pairs, k + 3 * _PAIRS)
        s4 += dot_pairs(columns, pairs, k + 4 * _PAIRS)
        s5 += dot_pairs(columns, pairs, k + 5 * _PAIRS)
    row = 0
    for total in (s0, s1, s2, s3, s4, s5):
        if row < rows:
            place = sums + row * LANES
            store(place, load(place) + to_floats(total) * scale * scales[row])
        row += 1  # noqa: SIM113  (numba's `enumerate` allocates)


@function
def multiply_integers(
    format: int,
    values: Pointer[bytes],
    weight_scales: Pointer[bytes],
    inputs: int,
    rounded: Pointer[float],
    all_rows: int,
    first_row: int,
    rows: int,
    scratch: Pointer[float],
    sums: Pointer[float],  # [rows, LANES], which is added to
) -> None:
    """Some of the rounded rows times a panel. A row's bits do not depend on the other rows."""
    stretches, weights = (inputs + STRETCH - 1) // STRETCH, as_bytes(scratch)
    for stretch in range(stretches):
        first = stretch * (STRETCH // SCALE_BLOCK)
        blocks = (min(STRETCH, inputs - stretch * STRETCH) + SCALE_BLOCK - 1) // SCALE_BLOCK
        if Q4_K <= format <= Q5_K:
            scale = _widen(True, format, values, weight_scales, first, blocks, weights)
        else:
            scale = _widen(False, format, values, weight_scales, first, blocks, weights)
        row, depth = 0, blocks * (SCALE_BLOCK // 2)
        while row < rows:
            at, left = stretch * all_rows + first_row + row, rows - row
            pairs, scales = rounded + at * _PAIRS, rounded + stretches * all_rows * _PAIRS + at
            own = sums + row * LANES
            if left >= TILE_ROWS:
                _add_tile(TILE_ROWS, weights, depth, scale, pairs, scales, own)
                row += TILE_ROWS
            elif left >= 4:
                _add_tile(4, weights, depth, scale, pairs, scales, own)
                row += 4
            elif left >= 2:
                _add_tile(2, weights, depth, scale, pairs, scales, own)
                row += 2
            else:
                _add_tile(1, weights, depth, scale, pairs, scales, own)
                row += 1
