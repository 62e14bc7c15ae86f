"""Attention over whole sequences, and its backward. A task is LANES positions of one head.

The task's own positions lie across the lanes, so its vectors are turned to [column, lane], and it
meets the other positions BLOCK_POSITIONS at a time. Every sum over those is then a sum of whole
vectors. Weights are computed again on the way back, from each query's log-sum, so memory is linear
in the length. Queries and keys have a kernel each, so that every sum has one owner.
"""

import math

from heedmap.cpu.kernels.functions import cap_slope, capped, exp
from heedmap.cpu.kernels.language import Pointer, Vector, function, inline, kernel
from heedmap.cpu.kernels.multiply import clear, multiply_add, multiply_add_transposed
from heedmap.cpu.kernels.vectors import (
    broadcast,
    load,
    load_some,
    store,
    store_some,
    sum_lanes,
    transpose_square,
    where_less,
)
from heedmap.cpu.layout import BLOCK_POSITIONS, LANES

_SQUARE = LANES * LANES
_PAIRS = BLOCK_POSITIONS * LANES


@function
def _turn(source: Pointer[float], rows: int, columns: int, place: Pointer[float]) -> None:
    for row in range(0, rows, 8):
        for column in range(0, columns, 8):
            transpose_square(source + row * LANES + column, place + column * LANES + row)


@function
def _turn_in(
    vectors: Pointer[float],
    stride: int,
    count: int,
    size: int,
    square: Pointer[float],
    turned: Pointer[float],
) -> None:
    """From [position, column] to [column, lane], with zeros in the lanes past `count`."""
    for first in range(0, size, LANES):
        for lane in range(LANES):
            columns = size - first if lane < count else 0
            store(square + lane * LANES, load_some(vectors + lane * stride + first, columns, 0))
        _turn(square, LANES, min(LANES, size - first), turned + first * LANES)


@function
def _turn_out(
    turned: Pointer[float],
    factor: float,
    count: int,
    size: int,
    square: Pointer[float],
    vectors: Pointer[float],
    stride: int,
) -> None:
    for first in range(0, size, LANES):
        _turn(turned + first * LANES, min(LANES, size - first), count, square)
        for lane in range(count):
            scaled = load(square + lane * LANES) * factor
            store_some(vectors + lane * stride + first, size - first, scaled)


@function
def _dots(
    others: Pointer[float],
    stride: int,
    count: int,
    size: int,
    turned: Pointer[float],
    pairs: Pointer[float],
) -> None:
    """pairs[other, lane]: the dot product of the two positions' vectors."""
    clear(pairs, count * LANES)
    multiply_add(others, stride, count, turned, LANES, size, pairs, LANES)


@function
def _scale(turned: Pointer[float], size: int, factors: Vector) -> None:
    for at in range(0, size * LANES, LANES):
        store(turned + at, load(turned + at) * factors)


@inline
def _count_from(first: int, place: Pointer[float]) -> Vector:
    for lane in range(LANES):
        place[lane] = first + lane
    return load(place)


@inline
def _if_read(behind: Vector, window: int, then: Vector, otherwise: float) -> Vector:
    """`then` where a query reads the key that lies so far behind it."""
    return where_less(behind, 0, otherwise, where_less(behind, window, then, otherwise))


@kernel
def attend_sequences(
    task: int,
    scratch: Pointer[float],
    qkv: Pointer[float],  # [sequence, position, heads + 2 × kv_heads, size]
    length: int,
    heads: int,
    kv_heads: int,
    size: int,
    scale: float,
    cap: float,
    window: int,
    attn_out: Pointer[float],  # [sequence, position, head, size]
    lse: Pointer[float],  # [sequence, position, head]
) -> None:
    """Each query keeps its highest score so far, and shrinks its sums when a higher turns up."""
    panels, stride = (length + LANES - 1) // LANES, (heads + 2 * kv_heads) * size
    head, sequence = task % heads, task // heads // panels
    top = (panels - 1 - task // heads % panels) * LANES  # The longest tasks start first.
    count, row = min(LANES, length - top), sequence * length + top
    keys = qkv + sequence * length * stride + (heads + head // (heads // kv_heads)) * size
    values = keys + kv_heads * size
    pairs, queries = scratch + _SQUARE, scratch + _SQUARE + _PAIRS
    mixes = queries + (size + 8) * LANES

    _turn_in(qkv + row * stride + head * size, stride, count, size, scratch, queries)
    clear(mixes, size * LANES)
    positions, highest, total = _count_from(top, scratch), broadcast(-1e30), broadcast(0)
    for start in range(max(0, top - window + 1), top + count, BLOCK_POSITIONS):
        depth, earlier = min(BLOCK_POSITIONS, top + count - start), highest
        _dots(keys + start * stride, stride, depth, size, queries, pairs)
        for key in range(depth):
            pair = pairs + key * LANES
            score = capped(load(pair) * scale, cap)
            score = _if_read(positions - (start + key), window, score, -math.inf)
            highest = where_less(highest, score, score, highest)
            store(pair, score)
        shrink = exp(earlier - highest)
        total *= shrink
        for at in range(0, depth * LANES, LANES):
            weight = exp(load(pairs + at) - highest)
            store(pairs + at, weight)
            total += weight
        _scale(mixes, size, shrink)
        multiply_add_transposed(values + start * stride, stride, size, pairs, depth, mixes)

    _scale(mixes, size, broadcast(1) / total)
    _turn_out(mixes, 1, count, size, scratch, attn_out + (row * heads + head) * size, heads * size)
    store(scratch, highest)
    store(scratch + LANES, total)
    for lane in range(count):
        lse[(row + lane) * heads + head] = scratch[lane] + math.log(scratch[LANES + lane])


@kernel
def attend_backward_queries(
    task: int,
    scratch: Pointer[float],
    qkv: Pointer[float],
    length: int,
    heads: int,
    kv_heads: int,
    size: int,
    scale: float,
    cap: float,
    window: int,
    attn_out: Pointer[float],
    lse: Pointer[float],
    d_attn_out: Pointer[float],
    means: Pointer[float],  # as lse: d_attn_out · attn_out, which the keys' kernel needs too
    d_qkv: Pointer[float],
) -> None:
    """A score's gradient is weight × (d_attn_out · value − mean). A query's mixes keys by it."""
    panels, stride = (length + LANES - 1) // LANES, (heads + 2 * kv_heads) * size
    head, sequence = task % heads, task // heads // panels
    top = (panels - 1 - task // heads % panels) * LANES
    count, row = min(LANES, length - top), sequence * length + top
    keys = qkv + sequence * length * stride + (heads + head // (heads // kv_heads)) * size
    values = keys + kv_heads * size
    pairs, d_pairs = scratch + _SQUARE, scratch + _SQUARE + _PAIRS
    queries = d_pairs + _PAIRS
    d_mixes, d_queries = queries + (size + 8) * LANES, queries + 2 * (size + 8) * LANES

    _turn_in(qkv + row * stride + head * size, stride, count, size, scratch, queries)
    _turn_in(d_attn_out + (row * heads + head) * size, heads * size, count, size, scratch, d_mixes)
    clear(scratch, 2 * LANES)
    for lane in range(count):
        own = (row + lane) * heads + head
        products = broadcast(0)
        for at in range(0, size, LANES):
            d_mix = load_some(d_attn_out + own * size + at, size - at, 0)
            products += d_mix * load_some(attn_out + own * size + at, size - at, 0)
        means[own] = scratch[lane] = sum_lanes(products)
        scratch[LANES + lane] = lse[own]
    mean, log_sum = load(scratch), load(scratch + LANES)

    clear(d_queries, size * LANES)
    positions = _count_from(top, scratch)
    for start in range(max(0, top - window + 1), top + count, BLOCK_POSITIONS):
        depth = min(BLOCK_POSITIONS, top + count - start)
        _dots(keys + start * stride, stride, depth, size, queries, pairs)
        _dots(values + start * stride, stride, depth, size, d_mixes, d_pairs)
        for key in range(depth):
            score = capped(load(pairs + key * LANES) * scale, cap)
            weight = exp(score - log_sum) * cap_slope(score, cap)
            d_score = weight * (load(d_pairs + key * LANES) - mean)
            store(d_pairs + key * LANES, _if_read(positions - (start + key), window, d_score, 0))
        multiply_add_transposed(keys + start * stride, stride, size, d_pairs, depth, d_queries)
    place = d_qkv + row * stride + head * size
    _turn_out(d_queries, scale, count, size, scratch, place, stride)


@kernel
def attend_backward_keys(
    task: int,
    scratch: Pointer[float],
    qkv: Pointer[float],
    length: int,
    heads: int,
    kv_heads: int,
    size: int,
    scale: float,
    cap: float,
    window: int,
    lse: Pointer[float],
    d_attn_out: Pointer[float],
    means: Pointer[float],
    d_qkv: Pointer[float],
) -> None:
    """A value's gradient mixes d_attn_out by the weights, and a key's the queries by d_scores."""
    panels, stride = (length + LANES - 1) // LANES, (heads + 2 * kv_heads) * size
    key_head, sequence = task % kv_heads, task // kv_heads // panels
    top, group = task // kv_heads % panels * LANES, heads // kv_heads
    count, row = min(LANES, length - top), sequence * length + top
    end = min(length, top + count - 1 + window)
    pairs, d_pairs = scratch + _SQUARE, scratch + _SQUARE + _PAIRS
    keys, room = d_pairs + _PAIRS, (size + 8) * LANES
    values, d_keys, d_values = keys + room, keys + 2 * room, keys + 3 * room

    own = qkv + row * stride + (heads + key_head) * size
    _turn_in(own, stride, count, size, scratch, keys)
    _turn_in(own + kv_heads * size, stride, count, size, scratch, values)
    clear(d_keys, 2 * room)
    positions = _count_from(top, scratch)
    for head in range(key_head * group, (key_head + 1) * group):
        for start in range(top, end, BLOCK_POSITIONS):
            depth, first = min(BLOCK_POSITIONS, end - start), sequence * length + start
            queries = qkv + first * stride + head * size
            d_mixes = d_attn_out + (first * heads + head) * size
            _dots(queries, stride, depth, size, keys, pairs)
            _dots(d_mixes, heads * size, depth, size, values, d_pairs)
            for query in range(depth):
                pair, d_pair = pairs + query * LANES, d_pairs + query * LANES
                score = capped(load(pair) * scale, cap)
                weight = exp(score - lse[(first + query) * heads + head])
                weight = _if_read(broadcast(start + query) - positions, window, weight, 0)
                store(pair, weight)
                weight *= cap_slope(score, cap)
                store(d_pair, weight * (load(d_pair) - means[(first + query) * heads + head]))
            multiply_add_transposed(d_mixes, heads * size, size, pairs, depth, d_values)
            multiply_add_transposed(queries, stride, size, d_pairs, depth, d_keys)
    place = d_qkv + row * stride + (heads + key_head) * size
    _turn_out(d_keys, scale, count, size, scratch, place, stride)
    _turn_out(d_values, 1, count, size, scratch, place + kv_heads * size, stride)
