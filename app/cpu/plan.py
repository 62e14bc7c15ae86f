"""A list of kernels to run in order, which is written once and can run many times."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from heedmap.cpu.layout import STEP_WORDS
from heedmap.cpu.threads import Threads
from heedmap.errors import Check

_WORK_FOR_HELPERS = 1 << 21  # multiplications; for less, waking a thread takes too long
_WORK_BETWEEN_CHECKS = 1 << 31


class CompiledPlan:
    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self._parts: list[bytearray | Callable[[], None]] = []  # steps, or work for the host
        self._arrays: list[Any] = []  # Steps hold their addresses, so they must stay alive.
        self._work = 0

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
        assert not arguments and len(words) <= STEP_WORDS
        if not self._parts or not isinstance(steps := self._parts[-1], bytearray):
            self._parts.append(steps := bytearray())
        steps += struct.pack(layout, *words).ljust(8 * STEP_WORDS, b"\0")
        self._work += work

    def add_host_work(self, action: Callable[[], None]) -> None:
        """It runs in Python, after the steps so far and before the next."""
        self._parts.append(action)

    def run(self, check: Check) -> None:
        helped = self._work >= _WORK_FOR_HELPERS * sum(map(_is_steps, self._parts))
        for part in self._parts:
            if isinstance(part, bytearray):
                steps = np.frombuffer(part, np.int64).reshape(-1, STEP_WORDS)
                stride = max(1, len(steps) * _WORK_BETWEEN_CHECKS // max(1, self._work))
                self.threads.run(steps, check, stride, helped)
            else:
                part()

    def clear(self) -> None:
        self._parts, self._arrays, self._work = [], [], 0


def _is_steps(part: object) -> bool:
    return isinstance(part, bytearray)
