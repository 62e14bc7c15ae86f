"""What kernels do with vectors of 32-bit words, which hold bytes or pairs of 16-bit integers."""

from typing import Any, cast

from llvmlite import ir

from heedmap.cpu.kernels.language import (
    FLOATS,
    INTS,
    Builder,
    Pointer,
    Vector,
    Words,
    call_llvm,
    instruction,
    repeat,
)
from heedmap.cpu.layout import INTEGER_PRODUCTS, LANES

_BYTE, _SHORT, _INT = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_SHORTS = ir.VectorType(_SHORT, 2 * LANES)
_WIDE = ir.VectorType(_INT, 2 * LANES)


@instruction
def as_words(builder: Builder, number: int) -> Words:
    return cast(Words, repeat(builder, builder.trunc(number, _INT)))


@instruction
def load_words(builder: Builder, source: Pointer[bytes], index: int) -> Words:
    """Of an array of vectors."""
    return cast(Words, builder.load(_vector_at(builder, source, index), align=1))


@instruction
def store_words(builder: Builder, place: Pointer[bytes], index: int, words: Words) -> None:
    builder.store(words, _vector_at(builder, place, index), align=1)


@instruction
def to_floats(builder: Builder, words: Words) -> Vector:
    return cast(Vector, builder.sitofp(words, FLOATS))


@instruction
def low_f16(builder: Builder, words: Words) -> Vector:
    """The float16 in each word's lower half."""
    bits = builder.trunc(words, ir.VectorType(_SHORT, LANES))
    halves = builder.bitcast(bits, ir.VectorType(ir.HalfType(), LANES))
    return cast(Vector, builder.fpext(halves, FLOATS))


@instruction
def signed_byte(builder: Builder, words: Words, index: int) -> Vector:
    shift = builder.sub(_INT(24), builder.mul(builder.trunc(index, _INT), _INT(8)))
    byte = builder.ashr(builder.shl(words, repeat(builder, shift)), INTS([24] * LANES))
    return cast(Vector, builder.sitofp(byte, FLOATS))


@instruction
def subtract_bytes(builder: Builder, words: Words, number: int) -> Words:
    """Each byte of the number, from that byte of every word."""
    both = words, repeat(builder, builder.trunc(number, _INT))
    sides = (builder.bitcast(one, ir.VectorType(_BYTE, 4 * LANES)) for one in both)
    return cast(Words, builder.bitcast(builder.sub(*sides), INTS))


@instruction
def as_pair(builder: Builder, vector: Vector) -> Words:
    """The nearest 16-bit integer, in both halves of a word."""
    low = builder.and_(_round(builder, vector), INTS([0xFFFF] * LANES))
    return cast(Words, builder.or_(low, builder.shl(low, INTS([16] * LANES))))


@instruction
def scale_pairs(builder: Builder, pairs: Words, factors: Words, offsets: Words) -> Words:
    """For each 16-bit integer: the nearest to pair × factor / 2¹⁵, plus the offset."""
    left, right, offset = (builder.bitcast(one, _SHORTS) for one in (pairs, factors, offsets))
    if not INTEGER_PRODUCTS:  # Only tests come here. LLVM does not know this pattern as pmulhrsw.
        product = builder.mul(builder.sext(left, _WIDE), builder.sext(right, _WIDE))
        raised = builder.add(product, _WIDE([1 << 14] * 2 * LANES))
        nearest = builder.trunc(builder.lshr(raised, _WIDE([15] * 2 * LANES)), _SHORTS)
        return cast(Words, builder.bitcast(builder.add(nearest, offset), INTS))
    name, size = ("avx512.pmul.hr.sw.512", 32) if LANES == 64 else ("avx2.pmul.hr.sw", 16)
    parts = []
    for first in range(0, 2 * LANES, size):
        picks = _picks(range(first, first + size))
        sides = (builder.shuffle_vector(one, one, picks) for one in (left, right))
        parts.append(call_llvm(builder, f"x86.{name}", ir.VectorType(_SHORT, size), *sides))
    while len(parts) > 1:
        picks = _picks(range(2 * len(parts[0].type)))
        parts = [
            builder.shuffle_vector(*parts[at : at + 2], picks) for at in range(0, len(parts), 2)
        ]
    return cast(Words, builder.bitcast(builder.add(parts[0], offset), INTS))


@instruction
def dot_pairs(builder: Builder, pairs: Words, others: Pointer[float], index: int) -> Words:
    """Each word's pair of 16-bit integers, dotted with the one pair at `others[index]`.

    LLVM knows this pattern as x86's pmaddwd, and with the sum after it as VNNI's vpdpwssd.
    """
    other = builder.load(builder.bitcast(builder.gep(others, [index]), _INT.as_pointer()))
    sides = (builder.bitcast(one, _SHORTS) for one in (pairs, repeat(builder, other)))
    products = builder.mul(*(builder.sext(one, _WIDE) for one in sides))
    even, odd = (_picks(range(first, 2 * LANES, 2)) for first in (0, 1))
    halves = (builder.shuffle_vector(products, products, one) for one in (even, odd))
    return cast(Words, builder.add(*halves))


@instruction
def store_pairs(builder: Builder, place: Pointer[float], vector: Vector) -> None:
    """As the nearest 16-bit integers, each four in the order 0, 2, 1, 3."""
    shorts = builder.trunc(_round(builder, vector), ir.VectorType(_SHORT, LANES))
    order = INTS([first + at for first in range(0, LANES, 4) for at in (0, 2, 1, 3)])
    place = builder.bitcast(place, shorts.type.as_pointer())
    builder.store(builder.shuffle_vector(shorts, shorts, order), place, align=4)


@instruction
def magnitude(builder: Builder, vector: Vector) -> Vector:
    return cast(Vector, call_llvm(builder, f"fabs.v{LANES}f32", FLOATS, vector))


def _round(builder: Builder, vector: Any) -> Any:
    """Adding 1.5 × 2²³ rounds, and leaves the integer in the lowest bits."""
    return builder.bitcast(builder.fadd(vector, FLOATS([1.5 * 2**23] * LANES)), INTS)


def _picks(lanes: range) -> Any:
    return ir.VectorType(_INT, len(lanes))(list(lanes))


def _vector_at(builder: Builder, pointer: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, INTS.as_pointer()), [index])
