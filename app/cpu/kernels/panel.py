"""Reading a panel of packed weights: LANES outputs abreast, one input after another.

values: [word, lane]. A 32-bit word holds one output's weights for 1, 2, 4 or 8 inputs in f32, bf16,
q8 or q4, the first in its lowest bits. f16 alone lies as [input, lane].
scales: [block of 32 inputs, lane] in f16, for q8 and q4.

So one load gives an input's weight for LANES outputs, and no number ever moves between lanes. Each
public function repeats one inlined loop for every format, so that no loop tests the format.
"""

from heedmap.cpu.kernels.language import Pointer, Vector, function, inline
from heedmap.cpu.kernels.vectors import (
    broadcast,
    load_bf16,
    load_bits,
    load_f16,
    load_f32,
    prefetch,
    store,
)
from heedmap.cpu.layout import BF16, F16, F32, GROUP, LANES, Q4, Q8, SCALE_BLOCK

_AHEAD = 4096  # bytes between what is read and what is asked of memory
_CACHE_LINE = 64


@inline
def _group_bytes(format: int) -> int:
    """The size of GROUP inputs' weights."""
    bits = 32 if format == F32 else 8 if format == Q8 else 4 if format == Q4 else 16
    return LANES * GROUP * bits // 8


@inline
def _levels(format: int, group: Pointer[bytes], index: int) -> Vector:
    """The weights of one input of a group, before their scale."""
    if format == F32:
        return load_f32(group + index * 4 * LANES)
    if format == F16:
        return load_f16(group + index * 2 * LANES)
    if format == BF16:
        return load_bf16(group + index // 2 * 4 * LANES, index % 2 == 1)
    # A level's bits stay where they are, under the exponent that makes their lowest worth 1. That
    # float is a power of two plus the level, with no conversion. q8's sign bit is flipped too.
    bits, zero = (8, 128) if format == Q8 else (4, 8)
    word, half, place = index * bits // 32, index * bits & 16, index * bits & 15
    flip = (150 - place) << 23 | (zero << place if format == Q8 else 0)
    raised = load_bits(group + word * 4 * LANES, half, (2 * zero - 1) << place, flip)
    return raised - ((1 << (23 - place)) + zero)


@inline
def _scale(format: int, scales: Pointer[bytes], at: int) -> Vector:
    return load_f16(scales + at // SCALE_BLOCK * 2 * LANES) if format >= Q8 else broadcast(1)


@inline
def _ask_ahead(format: int, group: Pointer[bytes]) -> None:
    for line in range(0, _group_bytes(format), _CACHE_LINE):
        prefetch(group + _AHEAD + line)


@inline
def _dot(
    format: int, values: Pointer[bytes], scales: Pointer[bytes], row: Pointer[float], inputs: int
) -> Vector:
    total = broadcast(0)
    for start in range(0, inputs, SCALE_BLOCK):
        # Two sums, so that a multiply need not wait for the one before it.
        even, odd = broadcast(0), broadcast(0)
        count = min(SCALE_BLOCK, inputs - start)
        if format >= Q8:
            for line in range(0, 2 * LANES, _CACHE_LINE):
                prefetch(scales + (start // SCALE_BLOCK + 4) * 2 * LANES + line)
        for _ in range(count // GROUP):
            _ask_ahead(format, values)
            for index in range(0, GROUP, 2):
                even += _levels(format, values, index) * row[index]
                odd += _levels(format, values, index + 1) * row[index + 1]
            values += _group_bytes(format)
            row += GROUP
        for index in range(count % GROUP):
            even += _levels(format, values, index) * row[index]
        total += (even + odd) * _scale(format, scales, start)
    return total


@inline
def _unpack(
    format: int,
    values: Pointer[bytes],
    scales: Pointer[bytes],
    first: int,
    count: int,
    place: Pointer[float],
) -> None:
    for at in range(0, count, GROUP):
        group = values + (first + at) // GROUP * _group_bytes(format)
        _ask_ahead(format, group)
        scale = _scale(format, scales, first + at)
        for index in range(GROUP):
            store(place + (at + index) * LANES, _levels(format, group, index) * scale)


@function
def dot(
    format: int, values: Pointer[bytes], scales: Pointer[bytes], row: Pointer[float], inputs: int
) -> Vector:
    """The panel's outputs for one row of inputs. Weights go from memory straight to registers."""
    if format == BF16:
        return _dot(BF16, values, scales, row, inputs)
    if format == Q8:
        return _dot(Q8, values, scales, row, inputs)
    if format == Q4:
        return _dot(Q4, values, scales, row, inputs)
    if format == F16:
        return _dot(F16, values, scales, row, inputs)
    return _dot(F32, values, scales, row, inputs)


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
    if format == BF16:
        _unpack(BF16, values, scales, first, count, place)
    elif format == Q8:
        _unpack(Q8, values, scales, first, count, place)
    elif format == Q4:
        _unpack(Q4, values, scales, first, count, place)
    elif format == F16:
        _unpack(F16, values, scales, first, count, place)
    else:
        _unpack(F32, values, scales, first, count, place)
