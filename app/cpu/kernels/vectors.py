"""What kernels do with vectors, beyond + − × ÷. LLVM picks each processor's own instructions."""

from typing import Any, cast

from llvmlite import ir

from heedmap.cpu.kernels.language import (
    FLOATS,
    INTS,
    Builder,
    Operand,
    Pointer,
    Vector,
    call_llvm,
    instruction,
    repeat,
)
from heedmap.cpu.layout import LANES

_INT = ir.IntType(32)
_WHOLE = ir.IntType(64)(LANES)
_SQUARE = 8  # the side of what `transpose_square` turns


@instruction
def broadcast(builder: Builder, number: Operand) -> Vector:
    return cast(Vector, number)


@instruction
def load(builder: Builder, source: Pointer[float]) -> Vector:
    return cast(Vector, _load(builder, source, ir.FloatType()))


@instruction
def store(builder: Builder, place: Pointer[float], vector: Operand) -> None:
    builder.store(vector, builder.bitcast(place, FLOATS.as_pointer()), align=4)


@instruction
def load_some(builder: Builder, source: Pointer[float], count: int, rest: Operand) -> Vector:
    """At most `count` floats. The lanes after them come from `rest`."""
    source = builder.bitcast(source, FLOATS.as_pointer())
    with builder.if_else(builder.icmp_signed(">=", count, _WHOLE)) as (whole, part):
        with whole:
            all_lanes, whole_end = builder.load(source, align=4), builder.block
        with part:
            arguments = (source, _INT(4), _first_lanes(builder, count), rest)
            some_lanes = call_llvm(builder, f"masked.load.v{LANES}f32.p0", FLOATS, *arguments)
            part_end = builder.block
    vector = builder.phi(FLOATS)
    vector.add_incoming(all_lanes, whole_end)
    vector.add_incoming(some_lanes, part_end)
    return cast(Vector, vector)


@instruction
def store_some(builder: Builder, place: Pointer[float], count: int, vector: Operand) -> None:
    """At most `count` floats."""
    place = builder.bitcast(place, FLOATS.as_pointer())
    with builder.if_else(builder.icmp_signed(">=", count, _WHOLE)) as (whole, part):
        with whole:
            builder.store(vector, place, align=4)
        with part:
            arguments = (vector, place, _INT(4), _first_lanes(builder, count))
            call_llvm(builder, f"masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)


@instruction
def load_f32(builder: Builder, source: Pointer[bytes]) -> Vector:
    return cast(Vector, _load(builder, source, ir.FloatType()))


@instruction
def load_f16(builder: Builder, source: Pointer[bytes]) -> Vector:
    return cast(Vector, builder.fpext(_load(builder, source, ir.HalfType()), FLOATS))


@instruction
def load_bf16(builder: Builder, words: Pointer[bytes], upper: bool) -> Vector:
    """One half of each 32-bit word. A bfloat16 is the upper half of a float32."""
    word = _load(builder, words, _INT)
    high, low = (
        builder.and_(word, INTS([-1 << 16] * LANES)),
        builder.shl(word, INTS([16] * LANES)),
    )
    return cast(Vector, builder.bitcast(builder.select(upper, high, low), FLOATS))


@instruction
def prefetch(builder: Builder, source: Pointer[bytes]) -> None:
    """Starts to bring this cache line from memory. Any address is safe."""
    to_read, keep_near, as_data = _INT(0), _INT(3), _INT(1)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), source, to_read, keep_near, as_data)


@instruction
def where_less(
    builder: Builder, left: Operand, right: Operand, then: Operand, otherwise: Operand
) -> Vector:
    """Lane by lane: `then` if left < right, else `otherwise`. A NaN is less than nothing."""
    return cast(Vector, builder.select(builder.fcmp_ordered("<", left, right), then, otherwise))


@instruction
def any_above(builder: Builder, vector: Vector, limit: Operand) -> bool:
    above = builder.fcmp_ordered(">", vector, limit)
    return cast(bool, call_llvm(builder, f"vector.reduce.or.v{LANES}i1", ir.IntType(1), above))


@instruction
def sum_lanes(builder: Builder, vector: Vector) -> float:
    name, zero = f"vector.reduce.fadd.v{LANES}f32", ir.FloatType()(0)
    return cast(float, call_llvm(builder, name, zero.type, zero, vector, fastmath=["reassoc"]))


@instruction
def max_lane(builder: Builder, vector: Vector) -> float:
    """Of a vector that holds no NaN."""
    name = f"vector.reduce.fmax.v{LANES}f32"
    return cast(float, call_llvm(builder, name, ir.FloatType(), vector, fastmath=["nnan"]))


@instruction
def nearest_whole(builder: Builder, vector: Vector) -> Vector:
    return cast(Vector, call_llvm(builder, f"roundeven.v{LANES}f32", FLOATS, vector))


@instruction
def square_root(builder: Builder, vector: Vector) -> Vector:
    return cast(Vector, call_llvm(builder, f"sqrt.v{LANES}f32", FLOATS, vector))


@instruction
def power_of_two(builder: Builder, whole: Vector) -> Vector:
    """2ⁿ for whole n from −126 to 127. Adding 2²³ moves n + 127 into the lowest bits."""
    bits = builder.bitcast(builder.fadd(whole, FLOATS([2.0**23 + 127] * LANES)), INTS)
    return cast(Vector, builder.bitcast(builder.shl(bits, INTS([23] * LANES)), FLOATS))


@instruction
def transpose_square(builder: Builder, source: Pointer[float], place: Pointer[float]) -> None:
    """Transposes 8 × 8 floats, whose rows lie LANES apart on both sides."""

    def row_at(pointer: Any, row: int) -> Any:
        kind = ir.VectorType(ir.FloatType(), _SQUARE).as_pointer()
        return builder.bitcast(builder.gep(pointer, [_INT(row * LANES)]), kind)

    rows = [builder.load(row_at(source, row), align=4) for row in range(_SQUARE)]
    # Three rounds of shuffling the two halves together, like a deck of cards.
    order = ir.VectorType(_INT, _SQUARE)
    picks = order([0, 8, 1, 9, 2, 10, 3, 11]), order([4, 12, 5, 13, 6, 14, 7, 15])
    for _ in range(3):
        pairs = zip(rows[:4], rows[4:], strict=True)
        rows = [builder.shuffle_vector(*pair, pick) for pair in pairs for pick in picks]
    for row, vector in enumerate(rows):
        builder.store(vector, row_at(place, row), align=4)


def _load(builder: Builder, source: Any, item: Any) -> Any:
    return builder.load(builder.bitcast(source, ir.VectorType(item, LANES).as_pointer()), align=1)


def _first_lanes(builder: Builder, count: Any) -> Any:
    limit = repeat(builder, builder.trunc(count, _INT))
    return builder.icmp_signed("<", INTS(list(range(LANES))), limit)
