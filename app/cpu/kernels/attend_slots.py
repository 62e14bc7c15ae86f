"""Attention for sequences that run side by side, each with its keys and values in a slot.

A task is a few neighbouring rows, in the query heads that share a key head. Their sequences begin
with the same cached prefix, so all their queries meet it in one product. Then each sequence's
queries meet its own slot.
"""

from heedmap.cpu.kernels.attend import KEYS_AT_ONCE, softmax
from heedmap.cpu.kernels.functions import cap_all
from heedmap.cpu.kernels.language import Pointer, function, inline, kernel
from heedmap.cpu.kernels.multiply import clear, multiply_add
from heedmap.cpu.kernels.vectors import load, store, store_some
from heedmap.cpu.layout import BLOCK_QUERIES, LANES


@function
def _score(
    queries: Pointer[float],
    count: int,
    head_dim: int,
    keys: Pointer[float],
    first: int,
    end: int,
    scores: Pointer[float],
    stride: int,
) -> None:
    """Against the keys from `first` to `end`, and the rest of their panels."""
    for at in range(first // LANES * LANES, end, LANES):
        for query in range(count):
            store(scores + query * stride + at, 0)
        panel = keys + at * head_dim
        multiply_add(queries, head_dim, count, panel, LANES, head_dim, scores + at, stride)


@function
def _mix(
    weights: Pointer[float],
    stride: int,
    count: int,
    values: Pointer[float],
    head_dim: int,
    first: int,
    end: int,
    sums: Pointer[float],
    sums_stride: int,
) -> None:
    for at in range(first, end, KEYS_AT_ONCE):
        depth = min(KEYS_AT_ONCE, end - at)
        for column in range(0, head_dim, LANES):
            some, place = values + at * head_dim + column, sums + column
            multiply_add(weights + at, stride, count, some, head_dim, depth, place, sums_stride)


@inline
def _zero(numbers: Pointer[float], first: int, end: int) -> None:
    for at in range(first, end, LANES):
        store_some(numbers + at, end - at, 0)


@inline
def _sequence_end(slots: Pointer[int], row: int, rows: int) -> int:
    end = row + 1
    while end < rows and slots[3 * end] == slots[3 * row]:
        end += 1
    return end


@kernel
def attend_slots(
    task: int,
    scratch: Pointer[float],
    blocks: Pointer[int],  # the first row of each, and then the number of rows
    block_count: int,
    abreast: int,  # query heads in a task
    positions: Pointer[int],
    slots: Pointer[int],  # [row, 3], as `Slot`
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
    attn_out: Pointer[float],  # [row, head, head_dim]
) -> None:
    block, first_head = task % block_count, task // block_count * abreast
    first_row, rows = blocks[block], blocks[block + 1] - blocks[block]
    positions += first_row
    slots += 3 * first_row
    keys = cached_keys + first_head // (heads // kv_heads) * room * head_dim
    values = cached_values + first_head // (heads // kv_heads) * room * head_dim
    count, width = rows * abreast, (head_dim + LANES - 1) // LANES * LANES
    queries, sums = scratch, scratch + (BLOCK_QUERIES + 1) * width
    scores = sums + BLOCK_QUERIES * width  # [query, position]

    start, prefix_end, end = positions[0], 0, 0
    for row in range(rows):
        source = qkv + ((first_row + row) * (heads + 2 * kv_heads) + first_head) * head_dim
        for at in range(0, abreast * head_dim, LANES):
            store(queries + row * abreast * head_dim + at, load(source + at))
        start = min(start, max(0, positions[row] - window + 1))
        prefix_end, end = max(prefix_end, slots[3 * row + 2]), max(end, positions[row] + 1)
    stride, prefix_at = (end // LANES + 2) * LANES, slots[1] * head_dim
    _score(queries, count, head_dim, keys + prefix_at, start, prefix_end, scores, stride)
    clear(sums, count * width)

    row = 0
    while row < rows:
        after = _sequence_end(slots, row, rows)
        query, own = row * abreast, (after - row) * abreast
        slot_at, shared = slots[3 * row] * head_dim, slots[3 * row + 2]
        first, last = max(0, start - shared), positions[after - 1] + 1 - shared
        own_queries, own_scores = queries + query * head_dim, scores + query * stride + shared
        _score(own_queries, own, head_dim, keys + slot_at, first, last, own_scores, stride)
        for index in range(query, query + own):
            position, weights = positions[index // abreast], scores + index * stride
            first_seen = max(0, position - window + 1)
            cap_all(weights + first_seen, position + 1 - first_seen, cap / scale)
            softmax(weights + first_seen, position + 1 - first_seen, scale)
            _zero(weights, start, first_seen)
            _zero(weights, position + 1, shared + last)
        own_sums = sums + query * width
        _mix(own_scores, stride, own, values + slot_at, head_dim, first, last, own_sums, width)
        # Another sequence may read further into the prefix than this one.
        for index in range(query, query + own):
            _zero(scores + index * stride, shared, prefix_end)
        row = after
    _mix(scores, stride, count, values + prefix_at, head_dim, start, prefix_end, sums, width)

    for index in range(count):
        head = (first_row + index // abreast) * heads + first_head + index % abreast
        for column in range(0, head_dim, LANES):
            mixed = load(sums + index * width + column)
            store_some(attn_out + head * head_dim + column, head_dim - column, mixed)
