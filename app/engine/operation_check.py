"""One result of our kernels beside NumPy's, and whether the two agree."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.ops.protocol import Point

TOLERANCE = 1e-3
"""Of an element's magnitude plus its row's root mean square: sums in another order stay below."""
INTEGER_TOLERANCE = 3e-2
"""Where products are done in 16-bit integers, whose errors add up over a pass."""


@dataclass(frozen=True)
class OperationCheck:
    """An operation's result on both sides. The element is its first wrong one, else its worst."""

    job: str
    layer: int | None
    operation: str
    files: tuple[str, ...]
    row: int
    column: int
    found: float
    numpy: float
    error: float  # the worst, as TOLERANCE is measured; infinite if either side is not finite
    tolerance: float = TOLERANCE

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        layer = "" if self.layer is None else f"layer {self.layer}, "
        files = f" ({', '.join(self.files)})" if self.files else ""
        return (
            f"{layer}{self.operation}{files} of the {self.job}, at row {self.row}, column "
            f"{self.column}: the kernel gave {self.found:.6g} and NumPy {self.numpy:.6g}"
        )


def compare_point(
    job: str, wanted: Point[Floats], found: Floats, files: tuple[str, ...], floor: float = 1e-6
) -> OperationCheck:
    """Compare one operation's result with NumPy's.

    `floor` is the least magnitude that an error is measured against.
    """
    expected = wanted.rows.astype(np.float64)
    with np.errstate(invalid="ignore"):
        finite = np.where(np.isfinite(expected), expected, 0)
        scale = np.abs(finite) + np.sqrt(np.mean(finite**2, axis=1, keepdims=True))
        errors = np.abs(found - expected) / np.maximum(scale, floor)
    errors[np.isnan(errors)] = np.inf
    worst = float(errors.max())
    wrong = errors >= max(TOLERANCE, worst / 10)
    at = row, column = divmod(int((wrong if wrong.any() else errors).argmax()), errors.shape[1])
    values = (float(found[at]), float(expected[at]), worst)
    return OperationCheck(job, wanted.layer, wanted.operation, files, row, column, *values)


def until_mismatch(checks: Iterable[OperationCheck]) -> list[OperationCheck]:
    """The checks up to and including the first that disagrees. No later one is computed."""
    done = []
    for check in checks:
        done.append(check)
        if not check.agrees:
            break
    return done
