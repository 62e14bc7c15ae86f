"""Kernels that go head by head: resizing heads, and gating. A task is TASK_ROWS rows."""

from heedmap.cpu.kernels.functions import share_of
from heedmap.cpu.kernels.language import Pointer, kernel
from heedmap.cpu.kernels.rows import normalise
from heedmap.cpu.kernels.vectors import load_some, store_some
from heedmap.cpu.layout import GELU, LANES, SWIGLU, TASK_ROWS


@kernel
def resize_heads(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, source_stride], whose first columns are [head, size]
    source_stride: int,
    rows: int,
    heads: int,
    size: int,
    normed: bool,
    epsilon: float,
    gain: Pointer[float],
    no_bias: Pointer[float],
    result: Pointer[float],  # likewise, with [head, new_size]
    result_stride: int,
    new_size: int,
    group: int,  # The result has the first of every so many heads, then the second.
) -> None:
    """Copies each head, cut short or padded with zeros. Only a padded one may be normed."""
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        for head in range(heads):
            groups = heads // group
            old = source + row * source_stride + (head % groups * group + head // groups) * size
            new = result + row * result_stride + head * new_size
            for at in range(0, new_size, LANES):
                store_some(new + at, new_size - at, load_some(old + at, max(0, size - at), 0))
            if normed:
                normalise(new, size, False, epsilon, gain, no_bias, new)


@kernel
def gate(
    task: int,
    scratch: Pointer[float],
    result: Pointer[float],  # [rows, parts, size], changed in place
    rows: int,
    parts: int,
    size: int,
    normed: bool,
    epsilon: float,
    gain: Pointer[float],
    no_bias: Pointer[float],
    adds: bool,
    addend: Pointer[float],
    gates: Pointer[float],
    gelu: bool,
    sigmoid: bool,  # If neither, the activation is SiLU.
) -> None:
    """result = (norm(result) + addend) × activation(gates), where each part is normed alone."""
    for part in range(task * TASK_ROWS * parts, min((task + 1) * TASK_ROWS, rows) * parts):
        start, end = part * size, (part + 1) * size
        if normed:
            normalise(result + start, size, False, epsilon, gain, no_bias, result + start)
        for at in range(start, end, LANES):
            values, opening = (
                load_some(result + at, end - at, 0),
                load_some(gates + at, end - at, 0),
            )
            if adds:
                values += load_some(addend + at, end - at, 0)
            values *= share_of(opening, GELU if gelu else SWIGLU)
            store_some(result + at, end - at, values if sigmoid else values * opening)
