"""Reading a block of 32 rounded weights from a panel, in the same form for every format.

A weight is level × scale + offset. Levels are signed bytes, four inputs to a word, which is a quad.
Each half of the block has its scale. The K-quants come out with the very bits that llama.cpp
unpacks. Their superblocks of eight blocks hold, in words:

Q4_K: two f16 factors (1), 6-bit scales and minimums (3), nibbles (32).
Q5_K: the same, with the fifth bits (8) before the nibbles.
Q6_K: low nibbles (32), two high bits (16), signed scales (4), their f16 factor (1).
"""

from typing import cast

from llvmlite import ir
from numba.core import cgutils

from heedmap.cpu.kernels.language import Builder, Pointer, inline, instruction
from heedmap.cpu.kernels.vectors import broadcast, load_f16, prefetch, store
from heedmap.cpu.kernels.words import (
    load_words,
    low_f16,
    signed_byte,
    store_words,
    subtract_bytes,
    to_floats,
)
from heedmap.cpu.layout import AHEAD, CACHE_LINE, LANES, Q4, Q4_K, Q5_K, Q6_K, Q8, SCALE_BLOCK
from heedmap.model.matrix import K_QUANTS

QUADS = SCALE_BLOCK // 4
_WORD = 4 * LANES  # bytes, for all the lanes
_NIBBLES = 0x0F0F0F0F
_Q4_K_BYTES, _Q5_K_BYTES, _Q6_K_BYTES = K_QUANTS.values()


@instruction
def on_stack(builder: Builder) -> Pointer[float]:
    """Room for 12 vectors, until the caller returns."""
    room = cgutils.alloca_once(builder, ir.FloatType(), 12 * LANES)
    room.align = CACHE_LINE
    return cast(Pointer[float], room)


@instruction
def as_bytes(builder: Builder, floats: Pointer[float]) -> Pointer[bytes]:
    return cast(Pointer[bytes], builder.bitcast(floats, ir.IntType(8).as_pointer()))


@inline
def _superblock(format: int, values: Pointer[bytes], block: int) -> Pointer[bytes]:
    size = _Q4_K_BYTES if format == Q4_K else _Q5_K_BYTES if format == Q5_K else _Q6_K_BYTES
    return values + (block >> 3) * size * LANES


@inline
def _ask_ahead(values: Pointer[bytes], block: int, size: int) -> None:
    """`size` is the bytes of eight blocks of one output."""
    for line in range(0, size * LANES // 8, CACHE_LINE):
        prefetch(values + block * (size * LANES // 8) + AHEAD + line)


@inline
def largest_level(format: int) -> int:
    """In magnitude."""
    return 15 if format == Q4_K else 31 if format == Q5_K else 32 if format == Q6_K else 128


@inline
def read_factors(
    format: int, values: Pointer[bytes], scales: Pointer[bytes], block: int, place: Pointer[float]
) -> None:
    """Writes three vectors: the scale of each half, and the offset."""
    words, offset = _superblock(format, values, block), broadcast(0)
    if format < Q4_K:
        for line in range(0, 2 * LANES, CACHE_LINE):
            prefetch(scales + (block + 16) * 2 * LANES + line)
        early = late = load_f16(scales + block * 2 * LANES) * (1 if format == Q8 else 1 / 16)
    elif format == Q6_K:
        factor = low_f16(load_words(words, 52))
        both = load_words(words, 48 + (block >> 1 & 3)) >> 16 * (block & 1)
        early, late = factor * signed_byte(both, 0), factor * signed_byte(both, 1)
    else:
        shift = 8 * (block & 3)
        scale, minimum = load_words(words, 1) >> shift, load_words(words, 2) >> shift
        if block & 4:  # Their low nibbles have a word of their own.
            low = load_words(words, 3) >> shift
            scale, minimum = low & 15 | scale >> 2 & 48, low >> 4 & 15 | minimum >> 2 & 48
        factors = load_words(words, 0)
        early = late = low_f16(factors) * to_floats(scale & 63)
        offset -= low_f16(factors >> 16) * to_floats(minimum & 63)
    store(place, early)
    store(place + LANES, late)
    store(place + 2 * LANES, offset)


@inline
def read_levels(
    format: int, values: Pointer[bytes], block: int, place: Pointer[bytes]
) -> Pointer[bytes]:
    """Returns them as [quad, lane]: where they lie for q8, and otherwise at `place`."""
    if format == Q8:
        _ask_ahead(values, block, 8 * SCALE_BLOCK)
        return values + block * QUADS * _WORD
    words = _superblock(format, values, block)
    if format == Q4:  # A nibble at the top of its byte, with the sign flipped, is 16 × its level.
        _ask_ahead(values, block, 4 * SCALE_BLOCK)
        for quad in range(QUADS // 2):
            both = load_words(values, block * (QUADS // 2) + quad) ^ 0x88888888
            store_words(place, quad, both << 4 & 0xF0F0F0F0)
            store_words(place, quad + QUADS // 2, both & 0xF0F0F0F0)
    elif format == Q4_K:
        _ask_ahead(values, block, _Q4_K_BYTES)
        for quad in range(QUADS):
            low = load_words(words, 4 + 4 * (block & 6) + quad) >> 4 * (block & 1)
            store_words(place, quad, low & _NIBBLES)
    elif format == Q5_K:
        _ask_ahead(values, block, _Q5_K_BYTES)
        for quad in range(QUADS):
            low = load_words(words, 12 + 4 * (block & 6) + quad) >> 4 * (block & 1)
            high = load_words(words, 4 + quad) >> (block & 7) & 0x01010101
            store_words(place, quad, low & _NIBBLES | high << 4)
    else:
        _ask_ahead(values, block, _Q6_K_BYTES)
        for quad in range(QUADS):
            low = load_words(words, 4 * (block & 4) + 8 * (block & 1) + quad) >> 2 * (block & 2)
            high = load_words(words, 32 + 2 * (block & 4) + quad) >> 2 * (block & 3) & 0x03030303
            store_words(place, quad, subtract_bytes(low & _NIBBLES | high << 4, 0x20202020))
    return place
