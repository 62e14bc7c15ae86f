"""Gated DeltaNet for one head of one branch, row by row. `DeltaNet` says what is cached.

The head's state lies in the thread's scratch as [block of LANES value columns, key column, lane],
so a block is read and updated while it is in the nearest cache.
"""

import math

from heedmap.cpu.kernels.functions import share_of
from heedmap.cpu.kernels.language import Pointer, function, kernel
from heedmap.cpu.kernels.multiply import clear
from heedmap.cpu.kernels.vectors import broadcast, load, load_some, store, store_some, sum_lanes
from heedmap.cpu.layout import LANES, SAVED_EVERY, SWIGLU, TAPS


@function
def _copy(source: Pointer[float], count: int, factor: float, place: Pointer[float]) -> None:
    for at in range(0, count, LANES):
        store_some(place + at, count - at, load_some(source + at, count - at, 0) * factor)


@function
def _dot(first: Pointer[float], second: Pointer[float], count: int) -> float:
    sums = broadcast(0)
    for at in range(0, count, LANES):
        sums += load_some(first + at, count - at, 0) * load_some(second + at, count - at, 0)
    return sum_lanes(sums)


@function
def _add_tap(
    inputs: Pointer[float], weights: Pointer[float], count: int, sums: Pointer[float]
) -> None:
    for at in range(0, count, LANES):
        term = load_some(inputs + at, count - at, 0) * load_some(weights + at, count - at, 0)
        store_some(sums + at, count - at, load_some(sums + at, count - at, 0) + term)


@kernel
def delta_rule(
    task: int,
    scratch: Pointer[float],
    branches: Pointer[int],  # [branch, 6]: its first row, its rows, `shared`, and its `Slot`
    hidden: Pointer[int],  # [row]: 1 if no later row may read it
    qkv: Pointer[float],  # [row, channel]
    rates: Pointer[float],  # [row, 2, head]
    heads: int,
    key_heads: int,
    key_dim: int,
    value_dim: int,
    filters: Pointer[float],  # [tap, channel], then [2, head] for the decay
    storing: bool,
    in_slots: bool,
    inputs: Pointer[float],  # [place, channels + 2 × heads]: qkv and rates, cached
    latest: Pointer[int],  # [head]: the position of the first of `states`
    states: Pointer[float],  # [saved state, head, block, key column, lane]
    attn_out: Pointer[float],  # [row, head, value_dim]
    kept: Pointer[float],  # [row, kept_width], only if storing
) -> None:
    head, branch = task % heads, branches + task // heads * 6
    shared, end = branch[2], branch[2] + branch[1]
    shift = branch[0] - shared  # from a position of its own to its row
    prefix_start, prefix_length, to_place = branch[4], branch[5], branch[3] - branch[5]
    group, key_width = heads // key_heads, key_heads * key_dim
    channels = 2 * key_width + heads * value_dim
    stride, decay = channels + 2 * heads, filters + TAPS * channels
    query_at = head // group * key_dim
    key_at, value_at = key_width + query_at, 2 * key_width + head * value_dim
    size = (value_dim + LANES - 1) // LANES * LANES * key_dim
    state, query = scratch, scratch + size
    key, value = query + key_dim, query + 2 * key_dim
    vectors = 2 * key_dim + value_dim + LANES

    first = shared // SAVED_EVERY * SAVED_EVERY
    saved = (prefix_start + first) // SAVED_EVERY
    if shared > prefix_length:
        first, saved = shared, (shared + to_place + SAVED_EVERY - 1) // SAVED_EVERY
    elif not in_slots and latest[head] == shared:
        first, saved = shared, 0
    if first:
        _copy(states + (saved * heads + head) * size, size, 1, state)
    else:
        clear(state, size)

    for position in range(first, end):
        is_own, row = position >= shared, position + shift
        line, own_rates = qkv, rates
        clear(query, vectors)
        for earlier in range(max(0, position + 1 - TAPS), position + 1):
            if earlier < shared:
                line = (
                    inputs
                    + (earlier + (prefix_start if earlier < prefix_length else to_place)) * stride
                )
                own_rates = line + channels
            elif earlier < position and hidden[earlier + shift]:
                continue
            else:
                line, own_rates = qkv + (earlier + shift) * channels, rates + row * 2 * heads
            weights = filters + (earlier + TAPS - 1 - position) * channels
            _add_tap(line + query_at, weights + query_at, key_dim, query)
            _add_tap(line + key_at, weights + key_at, key_dim, key)
            _add_tap(line + value_at, weights + value_at, value_dim, value)
        for at in range(0, vectors - LANES, LANES):
            store(query + at, load(query + at) * share_of(load(query + at), SWIGLU))
        _copy(query, key_dim, 1 / math.sqrt((_dot(query, query, key_dim) + 1e-6) * key_dim), query)
        _copy(key, key_dim, 1 / math.sqrt(_dot(key, key, key_dim) + 1e-6), key)

        # These few numbers are worked out in float64.
        strength = 1 / (1 + math.exp(own_rates[head] * -1.0))
        speed = own_rates[heads + head] * 1.0 + decay[heads + head]
        log_decay = decay[head] * (max(speed, 0.0) + math.log(1 + math.exp(-abs(speed))))
        fade, overlap = math.exp(log_decay) if log_decay > -30 else 0.0, _dot(query, key, key_dim)

        for column in range(0, value_dim, LANES):
            block = state + column * key_dim
            recalled, read = broadcast(0), broadcast(0)
            for at in range(key_dim):
                recalled += load(block + at * LANES) * key[at]
                read += load(block + at * LANES) * query[at]
            change = (load_some(value + column, value_dim - column, 0) - recalled * fade) * strength
            if is_own:
                output = attn_out + (row * heads + head) * value_dim + column
                store_some(output, value_dim - column, read * fade + change * overlap)
            if not (is_own and hidden[row]):
                for at in range(key_dim):
                    store(block + at * LANES, load(block + at * LANES) * fade + change * key[at])

        if is_own and (storing or in_slots):
            place = position + to_place
            cached = inputs + place * stride
            if head % group == 0:
                _copy(line + query_at, key_dim, 1, cached + query_at)
                _copy(line + key_at, key_dim, 1, cached + key_at)
            _copy(line + value_at, value_dim, 1, cached + value_at)
            cached[channels + head] = own_rates[head]
            cached[channels + heads + head] = own_rates[heads + head]
            if (place + 1) % SAVED_EVERY == 0 or (in_slots and position + 1 == end):
                _copy(state, size, 1, states + ((place // SAVED_EVERY + 1) * heads + head) * size)
        if is_own and storing:
            own = kept + row * (2 * key_width + 3 * heads)
            if head % group == 0:
                _copy(query, key_dim, 1, own + query_at)
                _copy(key, key_dim, 1, own + key_at)
            own[2 * key_width + head] = log_decay
            own[2 * key_width + heads + head] = strength
            own[2 * key_width + 2 * heads + head] = math.sqrt(_dot(value, value, value_dim))
    if storing:
        _copy(state, size, 1, states + head * size)
        latest[head] = end
