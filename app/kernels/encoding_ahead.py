"""Command buffers of a decoding step, made on another thread before they are needed.

A command buffer serves one submit, and encoding a step takes the host nearly as long as running it
takes a large GPU. A thread that did so in Python would lose as much to the interpreter's lock.
"""

import re
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import CFUNCTYPE, Structure, c_int64, c_uint32, c_void_p
from functools import cache
from pathlib import Path

import wgpu  # type: ignore[import-untyped]

from heedmap.kernels import native
from heedmap.kernels.records import Dispatch

_PROGRAM = Path(__file__).with_name("encoder.ll")
_AT_ONCE = 4  # The thread needs the lock once for so many buffers.
_IN_STOCK = 8
_THREAD = ThreadPoolExecutor(1, "heedmap-encode")


class _LaunchStruct(Structure):
    _fields_ = (("pipeline", c_void_p), ("bind_group", c_void_p), *((n, c_uint32) for n in "xyz"))


class CommandStock:
    """Command buffers that each hold these dispatches."""

    def __init__(self, device: wgpu.GPUDevice, dispatches: Sequence[Dispatch]) -> None:
        self._device = device
        self._dispatches = dispatches  # They keep alive what the launches point to.
        self._launches = (_LaunchStruct * len(dispatches))(
            *(_LaunchStruct(*d.launch) for d in dispatches)
        )
        self._ready: deque[wgpu.GPUCommandBuffer] = deque()
        self._filling: Future[None] | None = None

    def take(self) -> wgpu.GPUCommandBuffer | None:
        """None if there is none ready. The caller then encodes its own, and meets any error."""
        commands = self._ready.popleft() if self._ready else None
        idle = self._filling is None or self._filling.done()
        if idle and len(self._ready) <= _IN_STOCK - _AT_ONCE:
            self._filling = _THREAD.submit(self._fill)
        return commands

    def _fill(self) -> None:
        encode, device, launches = _compile(), native.address(self._device), self._launches
        while encode and len(self._ready) < _IN_STOCK:
            made = (c_void_p * _AT_ONCE)()
            encode(device, launches, len(launches), made, _AT_ONCE)
            self._ready.extend(native.adopt_commands(self._device, one) for one in made)


def prepare() -> None:
    """Load LLVM while a model does, so that its first answer need not go without."""
    _THREAD.submit(_compile)


@cache
def _compile() -> Callable[..., None] | None:
    """None on a system that cannot load LLVM, or forbids running what it makes."""
    try:
        from llvmlite import binding as llvm

        from heedmap.processor import host_target

        llvm.check_jit_execution()
    except (ImportError, OSError):
        return None
    text = _PROGRAM.read_text(encoding="utf-8")
    for name in re.findall(r"declare \w+ @(\w+)", text):
        llvm.add_symbol(name, native.function_address(name))
    jit = llvm.create_mcjit_compiler(llvm.parse_assembly(text), host_target().machine())
    jit.finalize_object()
    signature = CFUNCTYPE(None, c_void_p, c_void_p, c_int64, c_void_p, c_int64)
    encode = signature(jit.get_function_address("encode"))
    jit.detach()  # The code must last as long as the process.
    return native.raising_errors(encode)
