"""The threads that run a table of steps: the caller's own, and a helper for each other core."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.cpu.layout import COUNTER_WORDS, SCRATCH_FLOATS
from heedmap.cpu.library import Library
from heedmap.cpu.memory import floats
from heedmap.errors import Check

_MOST_THREADS = 16  # A small model's matrices have too few panels for more.


def count_threads() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS, which BLAS obeys too."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked) if asked.isdecimal() else min(cores, _MOST_THREADS))


class Threads:
    """Runs tables of steps on several cores.

    Not for two callers at once, since it holds each thread's scratch memory.
    """

    def __init__(self, library: Library, count: int) -> None:
        self.library = library
        self.count = count
        self._scratch = [floats(SCRATCH_FLOATS) for _ in range(count)]
        self._helpers = ThreadPoolExecutor(max(1, count - 1), "heedmap-cpu")

    def reserve(self, scratch_floats: int) -> None:
        if scratch_floats > len(self._scratch[0]):
            self._scratch = [floats(scratch_floats) for _ in range(self.count)]

    def run(self, steps: Ints, check: Check, stride: int, helped: bool) -> None:
        """Calls `check` after every `stride` steps, while the helpers go on."""
        counters = np.zeros((len(steps) + 1, COUNTER_WORDS), np.int64)
        own, *others = self._scratch
        helpers = [
            self._helpers.submit(self._work, steps, counters, 0, len(steps), scratch, True)
            for scratch in (others if helped else ())
        ]
        try:
            for first in range(0, len(steps), stride):
                check()
                self._work(steps, counters, first, min(first + stride, len(steps)), own, False)
        except BaseException:
            # No helper may still be writing when the next pass starts, or its arrays are freed.
            counters[0, 0] = 1
            wait(helpers)
            raise
        # A helper that comes late finds every task taken, and touches only steps and counters.

    def _work(
        self, steps: Ints, counters: Ints, first: int, end: int, scratch: Floats, helping: bool
    ) -> None:
        tables = steps.ctypes.data, counters.ctypes.data
        own = scratch.ctypes.data, self.count, helping
        self.library.work(*tables, first, end, *own, _offer_core())


@cache
def _offer_core() -> int:
    """The address of the system's call that lets another thread run."""
    if sys.platform == "win32":
        call = ctypes.windll.kernel32.SwitchToThread
    else:
        call = ctypes.CDLL(None).sched_yield
    return ctypes.cast(call, ctypes.c_void_p).value or 0
