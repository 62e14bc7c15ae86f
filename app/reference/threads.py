"""Sharing NumPy's work among the cores: a batch's branches, or any list of parts.

BLAS spreads only the multiplies over the cores, and waits for the slowest at each. A whole pass on
each core spreads attention and the activations too, and never waits until the end.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import fields, replace
from functools import cache
from itertools import pairwise
from threading import Event, Lock
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from heedmap.errors import Cancelled, Check, never_cancel
from heedmap.ops.batch import Batch, Outputs, Scores

_LEAST_ROWS = 64  # for each core; fewer would not repay reading every weight
_MOST_UNEVEN = 1.2  # the largest part, as a multiple of the mean
_CHECK_SECONDS = 0.02
_MOST_THREADS = 8  # more would only wait for memory
_BYTES_A_THREAD = 1 << 20  # fewer take less time to copy than to hand over
_BLAS_LIMITED = Lock()  # Overlapping limits would restore each other's.

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def blas_threads() -> int:
    """How many threads BLAS uses, or 1 if it cannot be told to use fewer."""
    return max((int(library["num_threads"]) for library in _blas().info()), default=1)


def map_on_cores(
    work: Callable[[_Item], _Result], items: Iterable[_Item], check: Check = never_cancel
) -> list[_Result]:
    """Do `work` on each item, on several threads.

    For NumPy's work on large arrays, which lets go of the interpreter's lock.
    """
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


def share_out(batch: Batch, threads: int) -> list[Batch]:
    """A part for each thread, or the whole batch if it does not divide well."""
    keeps_more = batch.store or batch.keep_residual or batch.keep_logits or batch.reads
    if keeps_more or not batch.targets or threads == 1 or batch.rows < threads * _LEAST_ROWS:
        return [batch]
    edges = np.array([0, *(rows.stop for _, rows in batch.spans())])
    cuts = np.abs(edges - np.linspace(0, batch.rows, threads + 1)[:, None]).argmin(axis=1)
    if np.diff(edges[cuts]).max() > _MOST_UNEVEN * batch.rows / threads:
        return [batch]
    return [
        replace(
            batch,
            branches=batch.branches[first:end],
            residual=None if batch.residual is None else batch.residual[edges[first] : edges[end]],
        )
        for first, end in pairwise(cuts)
        if first < end
    ]


def run_together(
    run: Callable[[Batch, Check], Outputs], parts: Sequence[Batch], check: Check
) -> Outputs:
    if len(parts) == 1:
        return run(parts[0], check)
    abandoned = Event()

    def follow() -> None:
        if abandoned.is_set():
            raise Cancelled

    # Only this thread calls `check`. Whatever ends it, Ctrl+C included, ends the others too.
    with _BLAS_LIMITED, _blas().limit(limits=1), ThreadPoolExecutor(len(parts) - 1) as pool:
        try:
            others = [pool.submit(run, part, follow) for part in parts[1:]]
            scores = [run(parts[0], check).scores]
            while wait(others, _CHECK_SECONDS).not_done:
                check()
        finally:
            abandoned.set()
    scores += [other.result().scores for other in others]
    joined = (np.concatenate([getattr(one, f.name) for one in scores]) for f in fields(Scores))
    return Outputs(Scores(*joined))
