"""The matmul ladder: one product by three kernels, each checked and timed on this adapter."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from heedmap.diagnostics.trace.source import kernel_source
from heedmap.engine.backends import open_device
from heedmap.progress import SILENT, Reporter
from heedmap.text.table import Table

if TYPE_CHECKING:
    from heedmap.kernels.device import Device
    from heedmap.kernels.ladder import SquareProduct
    from heedmap.kernels.records import Dispatch

_SMALLEST, _LARGEST = 128, 4096
# What a submit should take at most. Far below the 2 s after which Windows resets a GPU, since
# the naive kernel can slow by more than eight times when a doubled matrix outgrows the cache.
_SUBMIT_SECONDS = 0.25
_MOST_REPEATS = 64
_TRIALS = 3
_TOLERANCE = 1e-4  # of the largest element
_LABEL = "Climbing the matmul ladder"
_ON_SOFTWARE = (
    "This adapter is software, a CPU standing in for a GPU, so the ladder can be upside down. "
    "Tiles pay where workgroup memory is fast and thousands of threads run at once. Here that "
    "memory is ordinary memory, and at every barrier one core must switch between all the "
    "threads of a workgroup, which the naive kernel never asks of it."
)


@dataclass(frozen=True)
class Rung:
    name: str
    file: str
    gflops: float
    correct: bool
    size: int  # the side of the matrices
    adapter: str
    is_software: bool
    source: str

    def report(self) -> dict[str, object]:
        names = ("name", "file", "gflops", "correct", "size", "adapter")
        return {name: getattr(self, name) for name in names}


def climb_ladder(reporter: Reporter = SILENT) -> list[Rung]:
    device = open_device()
    from heedmap.kernels.ladder import NAIVE, TILED  # Late, so that importing this loads no wgpu.

    product = _largest_product(device, reporter)
    expected = product.left @ product.right
    kernels = {
        "naive": product.textbook(NAIVE),
        "16 × 16 tiles": product.textbook(TILED),
        "tuned": product.tuned(),
    }
    rungs: list[Rung] = []
    for name, dispatches in kernels.items():
        reporter.progress(_LABEL, len(rungs), len(kernels))
        error = np.abs(product.compute(dispatches) - expected).max()
        correct = bool(error <= _TOLERANCE * np.abs(expected).max())
        gflops = product.flops / _best_seconds(product, dispatches, reporter) / 1e9
        kernel, adapter = (
            dispatches[0].kernel,
            (device.adapter.name, not device.adapter.is_hardware),
        )
        source = kernel_source(kernel.file, kernel.constants)
        rungs.append(Rung(name, kernel.file, gflops, correct, product.size, *adapter, source))
    reporter.progress(_LABEL, len(kernels), len(kernels))
    return rungs


def ladder_table(rungs: list[Rung]) -> Table:
    first = rungs[0]
    rows = tuple(
        (
            rung.name,
            rung.file,
            f"{rung.gflops:.3g}" if rung.gflops < 100 else f"{rung.gflops:,.0f}",
            f"{rung.gflops / first.gflops:.1f}×",
            "right" if rung.correct else "WRONG",
        )
        for rung in rungs
    )
    return Table(
        "The matmul ladder",
        ("kernel", "source", "GFLOP/s", "speed-up", "result"),
        rows,
        (
            f"Two float32 matrices of {first.size:,} × {first.size:,} on {first.adapter}; the best "
            f"of {_TRIALS} trials. Every element is checked against NumPy.",
            *([_ON_SOFTWARE] if first.is_software else []),
        ),
    )


def _largest_product(device: "Device", reporter: Reporter) -> "SquareProduct":
    """Double the matrices for as long as the naive kernel would still be quick."""
    from heedmap.kernels.ladder import NAIVE, SquareProduct

    product = SquareProduct(device, _SMALLEST)
    while product.size < _LARGEST:
        reporter.check()
        naive = product.textbook(NAIVE)
        product.seconds(naive)  # The first run also compiles and uploads.
        if 8 * product.seconds(naive) > _SUBMIT_SECONDS:
            break
        product = SquareProduct(device, 2 * product.size)
    return product


def _best_seconds(
    product: "SquareProduct", dispatches: list["Dispatch"], reporter: Reporter
) -> float:
    """Quick kernels repeat within a submit, so that its own cost does not count."""
    repeats = min(max(1, int(_SUBMIT_SECONDS / product.seconds(dispatches))), _MOST_REPEATS)
    trials = []
    for _ in range(_TRIALS):
        reporter.check()
        trials.append(product.seconds(dispatches, repeats))
    return min(trials)
