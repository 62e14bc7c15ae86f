"""The kernels' machine code: compiled at the first start, kept in a cache, and loaded.

numba's own cache needs numba to load it, which costs half a second and 55 MB at every start, and
it misses a change in a file that a kernel only calls. So the cache holds a plain object file.
"""

import ctypes
import hashlib
import json
import os
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import llvmlite
from filelock import FileLock, Timeout
from llvmlite import binding as llvm

from heedmap.errors import CannotCompile, HeedmapError
from heedmap.files import atomic_write, cache_folder
from heedmap.processor import host_target
from heedmap.progress import SILENT, Reporter

_HERE = Path(__file__).parent
_COMPILING = "Compiling the CPU kernels"
_WAIT_SECONDS = 0.2
_MOST_WAITS = 600


@dataclass(frozen=True)
class MachineCode:
    object_file: bytes
    parameters: dict[str, dict[str, str]]  # by kernel, as `compiler.Parameters`


class Library:
    """Loaded machine code. Calling `work` releases Python's interpreter lock."""

    def __init__(self, code: MachineCode) -> None:
        llvm.check_jit_execution()  # Some systems forbid it, and LLVM would then abort.
        self._jit = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_target().machine())
        self._jit.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
        self._jit.finalize_object()
        self.parameters = code.parameters
        self.addresses = {name: self._address(name) for name in code.parameters}
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        parameters = pointer, pointer, count, count, pointer, count, ctypes.c_bool, count
        kind = ctypes.CFUNCTYPE(None, *parameters)
        self.work = kind(self._address("work"))

    def _address(self, name: str) -> int:
        return int(self._jit.get_function_address(f"heedmap_{name}"))


_lock = threading.Lock()
_loaded: list[Library] = []


def load_library(reporter: Reporter = SILENT) -> Library:
    """Load the compiled kernels: once for the process, from any thread."""
    with _lock:
        if not _loaded:
            if not host_target().has_vectors:
                raise CannotCompile("the compiled kernels need AVX2 or a 64-bit Arm processor.")
            _loaded.append(Library(machine_code(reporter)))
        return _loaded[0]


def machine_code(reporter: Reporter) -> MachineCode:
    """The kernels' machine code.

    From the cache, or else compiled and put there. Of several processes, one compiles.
    """
    path = cached_code_path()
    if code := _read(path):
        return code
    reporter.notice(f"{_COMPILING} for this machine. Later starts are quicker.")
    with _turn_to_compile(path, reporter):
        if not (code := _read(path)):
            _keep(code := _compile(reporter), path, reporter)
    return code


def cached_code_path() -> Path:
    """Where the machine code is cached. Another processor, LLVM or kernel gives another name."""
    digest = hashlib.sha256(repr((host_target(), llvmlite.__version__)).encode())
    shaping = ("compiler.py", "layout.py", "../processor.py")
    for path in (*(_HERE / name for name in shaping), *sorted(_HERE.glob("kernels/*.py"))):
        digest.update(path.read_bytes())
    folder = os.environ.get("HEEDMAP_COMPILED_DIR") or cache_folder() / "compiled"
    return Path(folder) / f"{digest.hexdigest()[:24]}.zip"


def _read(path: Path) -> MachineCode | None:
    """None if it is missing or damaged; a zip file has checksums."""
    with suppress(OSError, zipfile.BadZipFile, KeyError, EOFError), zipfile.ZipFile(path) as file:
        return MachineCode(file.read("kernels.o"), json.loads(file.read("parameters.json")))
    return None


@contextmanager
def _turn_to_compile(path: Path, reporter: Reporter) -> Iterator[None]:
    """Where the folder holds no lock, or its holder takes too long, this process goes ahead."""
    lock = FileLock(path.with_suffix(".lock"))
    with suppress(OSError, NotImplementedError):
        for _ in range(_MOST_WAITS):
            reporter.check()
            with suppress(Timeout):
                lock.acquire(_WAIT_SECONDS)
                break
    try:
        yield
    finally:
        lock.release()


def _compile(reporter: Reporter) -> MachineCode:
    def on_progress(done: int, total: int) -> None:
        reporter.check()
        reporter.progress(_COMPILING, done, total)

    from heedmap.cpu.compiler import compile_kernels, optimise  # Loads numba.

    module, parameters = compile_kernels(on_progress)
    target = host_target()
    code = MachineCode(target.machine().emit_object(optimise(module, target)), parameters)
    reporter.progress(_COMPILING, 1, 1)
    return code


def _keep(code: MachineCode, path: Path, reporter: Reporter) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as scratch, zipfile.ZipFile(scratch, "w") as file:
            file.writestr("kernels.o", code.object_file)
            file.writestr("parameters.json", json.dumps(code.parameters))
    except (OSError, HeedmapError):
        reporter.notice(
            f"{path.parent} cannot be written, so the CPU kernels are compiled at every start. "
            "Set HEEDMAP_CACHE_DIR to a folder that can."
        )
