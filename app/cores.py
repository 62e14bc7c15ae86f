"""Sharing NumPy's work on large arrays among the cores. It lets go of the interpreter's lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from heedmap.errors import Check, never_cancel

_CHECK_SECONDS = 0.02
_MOST_THREADS = 8  # more would only wait for memory
_BYTES_A_THREAD = 1 << 20  # fewer take less time to copy than to hand over
_BLAS_LIMITED = Lock()  # Overlapping limits would restore each other's.

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def map_on_cores(
    work: Callable[[_Item], _Result], items: Iterable[_Item], check: Check = never_cancel
) -> list[_Result]:
    """Do `work` on each item, on several threads."""
    with _BLAS_LIMITED, _blas().limit(limits=1):
        futures = [_pool().submit(work, item) for item in items]
        try:
            check()
            while wait(futures, _CHECK_SECONDS).not_done:
                check()
        finally:
            wait([future for future in futures if not future.cancel()])
    return [future.result() for future in futures]


def copy_on_cores(copy: Callable[[slice], None], rows: int, size: int) -> None:
    """Call `copy` on parts of so many rows, which hold `size` bytes.

    One core takes longer to copy what a large GPU sends back than the GPU does to compute it.
    """
    parts = max(1, min(size // _BYTES_A_THREAD, _MOST_THREADS))
    own, *others = (slice(rows * at // parts, rows * (at + 1) // parts) for at in range(parts))
    futures = [_pool().submit(copy, part) for part in others]
    try:
        copy(own)
    finally:
        if futures:
            wait(futures)  # The source may not outlast this call.
    for future in futures:
        future.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "heedmap-numpy")
