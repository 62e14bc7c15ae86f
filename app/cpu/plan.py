"""A list of kernels to run in order, written once and run often, and the threads that run it."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.cpu.layout import COUNTER_WORDS, SCRATCH_FLOATS, STEP_WORDS
from heedmap.cpu.library import Library
from heedmap.cpu.memory import floats
from heedmap.errors import Check

_WORK_FOR_HELPERS = 1 << 21  # multiplications; for less, waking a thread takes too long
_WORK_BETWEEN_CHECKS = 1 << 29  # for each thread: about 15 ms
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

    def run(self, steps: Ints, check: Check, checks: list[int], helped: bool) -> None:
        """Calls `check` before each step of `checks`, while the helpers go on."""
        counters = np.zeros((len(steps) + 1, COUNTER_WORDS), np.int64)
        counters[1:, :2] = steps[:, -1:]  # The tasks before a step's first count as done.
        own, *others = self._scratch
        helpers = [
            self._helpers.submit(self._work, steps, counters, 0, len(steps), scratch, True)
            for scratch in (others if helped else ())
        ]
        try:
            for first, end in pairwise([*checks, len(steps)]):
                check()
                self._work(steps, counters, first, end, own, False)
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


@dataclass
class _Steps:
    words: bytearray = field(default_factory=bytearray)
    checks: list[int] = field(default_factory=lambda: [0])  # steps that a check precedes
    unchecked: int = 0  # the work since the last of those


class CompiledPlan:
    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self._parts: list[_Steps | Callable[[], None]] = []  # steps, or work for the host
        self._arrays: list[Any] = []  # Steps hold their addresses, so they must stay alive.
        self._work = 0
        self._between_checks = _WORK_BETWEEN_CHECKS * threads.count
        self._temporary = floats(0)

    def temporary(self, size: int) -> Floats:
        """Memory for one step to hand to the next. A later call may give the same again."""
        if size > len(self._temporary):
            self._temporary = floats(size)
        return self._temporary

    def add(self, kernel: str, tasks: int, work: int = 0, /, **arguments: Any) -> None:
        """A step that calls the kernel for each task. `work` is about its multiplications."""
        library = self.threads.library
        words, layout = [library.addresses[kernel], tasks], "=qq"
        for name, kind in library.parameters[kernel].items():
            value = arguments.pop(name)
            if kind not in ("int", "float"):
                assert value.dtype == kind and value.strides[-1] in (0, value.itemsize), name
                self._arrays.append(value)
                value = value.ctypes.data
            words.append(value)
            layout += "d" if kind == "float" else "q"
        assert not arguments and len(words) < STEP_WORDS
        if not self._parts or not isinstance(steps := self._parts[-1], _Steps):
            self._parts.append(steps := _Steps())
        pieces = max(1, min(-(-work // self._between_checks), tasks // (4 * self.threads.count)))
        for piece in range(pieces):
            words[1] = tasks * (piece + 1) // pieces
            steps.words += struct.pack(layout, *words).ljust(8 * STEP_WORDS - 8, b"\0")
            steps.words += struct.pack("=q", tasks * piece // pieces)
            if steps.unchecked + work // pieces > self._between_checks:
                steps.checks.append(len(steps.words) // (8 * STEP_WORDS) - 1)
                steps.unchecked = 0
            steps.unchecked += work // pieces
        self._work += work

    def add_host_work(self, action: Callable[[], None]) -> None:
        """It runs in Python, after the steps so far and before the next."""
        self._parts.append(action)

    def run(self, check: Check) -> None:
        helped = self._work >= _WORK_FOR_HELPERS * sum(map(_is_steps, self._parts))
        for part in self._parts:
            if isinstance(part, _Steps):
                steps = np.frombuffer(part.words, np.int64).reshape(-1, STEP_WORDS)
                self.threads.run(steps, check, part.checks, helped)
            else:
                part()

    def clear(self) -> None:
        self._parts, self._arrays, self._work = [], [], 0


def _is_steps(part: object) -> bool:
    return isinstance(part, _Steps)
