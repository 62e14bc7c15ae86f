"""The float32 product inside every batched kernel: some rows times LANES columns.

The sums of six rows stay in registers. Each turn of the loop loads one vector of the right side,
and uses it six times, so the processor's multipliers never wait for memory.
"""

from app.cpu.compiled.kernels.language import Pointer, function, inline
from app.cpu.compiled.kernels.vectors import broadcast, load, store
from app.cpu.compiled.layout import LANES, TILE_ROWS


@inline
def clear(sums: Pointer[float], count: int) -> None:
    """Zeroes this many floats, in whole vectors."""
    for at in range(0, count, LANES):
        store(sums + at, 0)


@function
def multiply_add(
    left: Pointer[float],
    left_stride: int,
    rows: int,
    right: Pointer[float],
    right_stride: int,
    depth: int,
    sums: Pointer[float],
    sums_stride: int,
) -> None:
    """sums[rows, LANES] += left[rows, depth] × right[depth, LANES]. Strides are between rows."""
    while rows >= TILE_ROWS:
        s0 = s1 = s2 = s3 = s4 = s5 = broadcast(0)
        for k in range(depth):
            columns = load(right + k * right_stride)
            s0 += columns * left[k]
            s1 += columns * left[k + left_stride]
            s2 += columns * left[k + 2 * left_stride]
            s3 += columns * left[k + 3 * left_stride]
            s4 += columns * left[k + 4 * left_stride]
            s5 += columns * left[k + 5 * left_stride]
        for total in (s0, s1, s2, s3, s4, s5):
            store(sums, load(sums) + total)
            sums += sums_stride
        left += TILE_ROWS * left_stride
        rows -= TILE_ROWS

    # What is left goes two rows at a time. A last odd one is paired with itself.
    while rows > 0:
        second = left_stride if rows > 1 else 0
        s0 = s1 = broadcast(0)
        for k in range(depth):
            columns = load(right + k * right_stride)
            s0 += columns * left[k]
            s1 += columns * left[k + second]
        store(sums, load(sums) + s0)
        if rows > 1:
            store(sums + sums_stride, load(sums + sums_stride) + s1)
        left += 2 * left_stride
        sums += 2 * sums_stride
        rows -= 2
