"""The one matrix product of the NumPy pass."""

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check

_FLOPS_AT_ONCE = 2 * 10**9  # a small part of a second on any one core, so a cancel is quick


def multiply(left: Floats, right: Floats, check: Check) -> Floats:
    """left × right, in slices along the longer side of the result."""
    rows, columns = len(left), right.shape[1]
    slices = -(-2 * left.size * columns // _FLOPS_AT_ONCE)
    if slices <= 1:
        return left @ right
    product = np.empty((rows, columns), np.float32)
    step = -(-max(rows, columns) // slices)
    for start in range(0, max(rows, columns), step):
        check()
        part = slice(start, start + step)
        if rows >= columns:
            np.matmul(left[part], right, out=product[part])
        else:
            np.matmul(left, right[:, part], out=product[:, part])
    return product
