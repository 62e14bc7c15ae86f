"""Attention for a block of one branch's rows, in one head: scores, softmax, then the mix.

A branch reads the cache up to `cached`, and after that its own rows of the batch. A storing batch
has put its own rows in the cache already. Scores lie in the thread's scratch as [row, position],
so memory grows with the length and not with its square.
"""

import math

from heedmap.cpu.kernels.functions import cap_all, exp
from heedmap.cpu.kernels.language import Pointer, function, kernel
from heedmap.cpu.kernels.multiply import clear, multiply_add
from heedmap.cpu.kernels.vectors import (
    broadcast,
    load,
    load_some,
    max_lane,
    store_some,
    sum_lanes,
    where_less,
)
from heedmap.cpu.layout import BLOCK_QUERIES, LANES

KEYS_AT_ONCE = 256  # whose values stay in the nearest caches while every row mixes them


@function
def largest(numbers: Pointer[float], count: int) -> float:
    """The maximum, leaving out any NaN."""
    peak = broadcast(-math.inf)
    for at in range(0, count, LANES):
        some = load_some(numbers + at, count - at, -math.inf)
        peak = where_less(peak, some, some, peak)
    return max_lane(peak)


@function
def softmax(scores: Pointer[float], count: int, scale: float) -> None:
    peak, total = largest(scores, count), broadcast(0)
    for at in range(0, count, LANES):
        powers = exp((load_some(scores + at, count - at, -math.inf) - peak) * scale)
        store_some(scores + at, count - at, powers)
        total += powers
    share = 1 / sum_lanes(total)
    for at in range(0, count, LANES):
        store_some(scores + at, count - at, load_some(scores + at, count - at, 0) * share)


@kernel
def attend(
    task: int,
    scratch: Pointer[float],
    blocks: Pointer[int],  # [block, 6], as they are named below
    hidden: Pointer[int],  # positions that only their own row reads
    qkv: Pointer[float],  # [row, heads + 2 × kv_heads, head_dim]
    heads: int,
    kv_heads: int,
    head_dim: int,
    scale: float,
    cap: float,
    window: int,
    room: int,
    cached_keys: Pointer[float],  # [key head, panel, column, lane]
    cached_values: Pointer[float],  # [key head, room, column]
    own_stride: int,
    own_keys: Pointer[float],  # [key head, column, own_stride]
    attn_out: Pointer[float],  # [row, head, head_dim]
    keeping: bool,
    weights: Pointer[float],  # [head, room]: the weights of a single row, if `keeping`
) -> None:
    head, block = task % heads, blocks + task // heads * 6
    first_row, rows, first_position, cached = block[0], block[1], block[2], block[3]
    first_hidden, end_hidden = block[4], block[5]
    key_head = head // (heads // kv_heads)
    qkv_width = (heads + 2 * kv_heads) * head_dim
    queries = qkv + first_row * qkv_width + head * head_dim
    cached_keys += key_head * room * head_dim
    cached_values += key_head * room * head_dim
    # These two are shifted, so that a position is the index into them as well.
    shift = first_row - first_position
    own_keys += key_head * head_dim * own_stride + shift
    own_values = qkv + shift * qkv_width + (heads + kv_heads + key_head) * head_dim

    start, end = max(0, first_position - window + 1), first_position + rows
    cached = min(cached, end)
    stride = (end // LANES + 2) * LANES
    sums, scores = scratch, scratch + BLOCK_QUERIES * LANES

    # Scores. The last vector of each part runs past its end, and what it writes there is unused.
    for row in range(rows):
        clear(scores + row * stride + start // LANES * LANES, cached - start // LANES * LANES)
    for at in range(start // LANES * LANES, cached, LANES):
        keys = cached_keys + at * head_dim
        multiply_add(queries, qkv_width, rows, keys, LANES, head_dim, scores + at, stride)
    for row in range(rows):
        clear(scores + row * stride + max(start, cached), end - max(start, cached))
    for at in range(max(start, cached), end, LANES):
        keys = own_keys + at
        multiply_add(queries, qkv_width, rows, keys, own_stride, head_dim, scores + at, stride)

    # Weights. A row sees from the start of its window to itself, and the rest of it is zero.
    for row in range(rows):
        position, own = first_position + row, scores + row * stride
        cap_all(own + start, end - start, cap / scale)
        for index in range(first_hidden, end_hidden):
            if hidden[index] < position:
                own[hidden[index]] = -math.inf
        first_seen = max(0, position - window + 1)
        softmax(own + first_seen, position + 1 - first_seen, scale)
        for at in range(start, first_seen):
            own[at] = 0
        for at in range(position + 1, end):
            own[at] = 0
    if keeping:
        for at in range(end):
            weights[head * room + at] = scores[at] if at >= start else 0

    # The mix, LANES columns at a time. Lanes past the head's end read its neighbour, unused.
    for column in range(0, head_dim, LANES):
        clear(sums, rows * LANES)
        at = start
        while at < end:
            depth = min(KEYS_AT_ONCE, (cached if at < cached else end) - at)
            step = head_dim if at < cached else qkv_width
            values = (cached_values if at < cached else own_values) + at * step + column
            multiply_add(scores + at, stride, rows, values, step, depth, sums, LANES)
            at += depth
        for row in range(rows):
            place = attn_out + ((first_row + row) * heads + head) * head_dim + column
            store_some(place, head_dim - column, load(sums + row * LANES))
