"""Reading a panel of packed weights: LANES outputs abreast, one input after another.

values: [word, lane]. A lane's 32-bit words are one output's row of the `Matrix`, as it is. f16
alone lies as [input, lane].
scales: [block of 32 inputs, lane] in f16, for q8 and q4.

So one load gives an input's weight for LANES outputs, and no number ever moves between lanes.
blocks.py reads the rounded formats. For the others, each public function repeats one inlined loop,
so that no loop tests the format.
"""

from heedmap.cpu.kernels.blocks import QUADS, as_bytes, on_stack, read_factors, read_levels
from heedmap.cpu.kernels.language import Pointer, Vector, function, inline
from heedmap.cpu.kernels.vectors import (
    broadcast,
    load,
    load_bf16,
    load_f16,
    load_f32,
    load_some,
    prefetch,
    store,
    sum_lanes,
)
from heedmap.cpu.kernels.words import load_words, signed_byte
from heedmap.cpu.layout import (
    AHEAD,
    BF16,
    CACHE_LINE,
    F16,
    F32,
    GROUP,
    LANES,
    Q4_K,
    Q5_K,
    Q8,
    SCALE_BLOCK,
)


@inline
def _group_bytes(format: int) -> int:
    """The size of GROUP inputs' weights."""
    return LANES * GROUP * (4 if format == F32 else 2)


@inline
def _weights(format: int, group: Pointer[bytes], index: int) -> Vector:
    """Those of one input of a group."""
    if format == F32:
        return load_f32(group + index * 4 * LANES)
    if format == F16:
        return load_f16(group + index * 2 * LANES)
    return load_bf16(group + index // 2 * 4 * LANES, index % 2 == 1)


@inline
def _ask_ahead(format: int, group: Pointer[bytes]) -> None:
    for line in range(0, _group_bytes(format), CACHE_LINE):
        prefetch(group + AHEAD + line)


@inline
def _dot(format: int, values: Pointer[bytes], row: Pointer[float], inputs: int) -> Vector:
    total = broadcast(0)
    for start in range(0, inputs, SCALE_BLOCK):
        # Two sums, so that a multiply need not wait for the one before it.
        even, odd = broadcast(0), broadcast(0)
        count = min(SCALE_BLOCK, inputs - start)
        for _ in range(count // GROUP):
            _ask_ahead(format, values)
            for index in range(0, GROUP, 2):
                even += _weights(format, values, index) * row[index]
                odd += _weights(format, values, index + 1) * row[index + 1]
            values += _group_bytes(format)
            row += GROUP
        for index in range(count % GROUP):
            even += _weights(format, values, index) * row[index]
        total += even + odd
    return total


@inline
def _dot_rounded(
    format: int, values: Pointer[bytes], scales: Pointer[bytes], row: Pointer[float], inputs: int
) -> Vector:
    total, room, padded = broadcast(0), on_stack(), on_stack()
    for start in range(0, inputs, SCALE_BLOCK):
        read_factors(format, values, scales, start // SCALE_BLOCK, room)
        levels = read_levels(format, values, start // SCALE_BLOCK, as_bytes(room + 3 * LANES))
        terms = row + start
        if inputs - start < SCALE_BLOCK:
            for at in range(SCALE_BLOCK):
                padded[at] = terms[at] if at < inputs - start else 0
            terms = padded
        if Q4_K <= format <= Q5_K:
            sums = broadcast(0)
            for at in range(0, SCALE_BLOCK, LANES):
                sums += load_some(terms + at, SCALE_BLOCK, 0)
            total += load(room + 2 * LANES) * sum_lanes(sums)
        for half in range(2):
            even, odd = broadcast(0), broadcast(0)
            for _ in range(QUADS // 2):
                quad = load_words(levels, 0)
                even += signed_byte(quad, 0) * terms[0]
                odd += signed_byte(quad, 1) * terms[1]
                even += signed_byte(quad, 2) * terms[2]
                odd += signed_byte(quad, 3) * terms[3]
                levels += 4 * LANES
                terms += 4
            total += (even + odd) * load(room + half * LANES)
    return total


@inline
def _unpack(
    format: int, values: Pointer[bytes], first: int, count: int, place: Pointer[float]
) -> None:
    for at in range(0, count, GROUP):
        group = values + (first + at) // GROUP * _group_bytes(format)
        _ask_ahead(format, group)
        for index in range(GROUP):
            store(place + (at + index) * LANES, _weights(format, group, index))


@inline
def _unpack_rounded(
    format: int,
    values: Pointer[bytes],
    scales: Pointer[bytes],
    first: int,
    count: int,
    place: Pointer[float],
) -> None:
    room = on_stack()
    for start in range(first - first % SCALE_BLOCK, first + count, SCALE_BLOCK):
        read_factors(format, values, scales, start // SCALE_BLOCK, room)
        levels = read_levels(format, values, start // SCALE_BLOCK, as_bytes(room + 3 * LANES))
        offset = load(room + 2 * LANES)
        for at in range(max(0, first - start), min(SCALE_BLOCK, first + count - start), 4):
            quad, scale = load_words(levels, at >> 2), load(room + (at >> 4) * LANES)
            for index in range(4):
                store(place + index * LANES, signed_byte(quad, index) * scale + offset)
            place += 4 * LANES


@function
def dot(
    format: int, values: Pointer[bytes], scales: Pointer[bytes], row: Pointer[float], inputs: int
) -> Vector:
    """The panel's outputs for one row of inputs. No float32 copy of the weights is made."""
    if format >= Q8:
        return _dot_rounded(format, values, scales, row, inputs)
    if format == BF16:
        return _dot(BF16, values, row, inputs)
    if format == F16:
        return _dot(F16, values, row, inputs)
    return _dot(F32, values, row, inputs)


@function
def unpack(
    format: int,
    values: Pointer[bytes],
    scales: Pointer[bytes],
    first: int,
    count: int,
    place: Pointer[float],
) -> None:
    """Writes `count` inputs' weights as float32 [input, lane], in whole groups from `first`."""
    if format >= Q8:
        _unpack_rounded(format, values, scales, first, count, place)
    elif format == BF16:
        _unpack(BF16, values, first, count, place)
    elif format == F16:
        _unpack(F16, values, first, count, place)
    else:
        _unpack(F32, values, first, count, place)
