"""Compiling the kernels with numba into one object file, which needs no numba to run."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from heedmap.cpu.kernels.language import KERNELS, OPTIONS
from heedmap.errors import CannotCompile
from heedmap.processor import Processor

# Each imports only from those before it, so progress can be shown file by file.
_FILES = (
    *("functions", "blocks", "panel", "multiply", "integers", "project", "rows", "rotate"),
    *("attend", "score", "attend_slots", "heads", "delta"),
    *("rows_backward", "attend_backward", "learn", "schedule"),
)
_C_LIBRARY = {"exp", "expf", "log", "logf", "sqrt", "sqrtf"}
_KINDS = {
    types.boolean: "int",
    types.int64: "int",
    types.float32: "float",
    types.CPointer(types.int64): "int64",
    types.CPointer(types.float32): "float32",
    types.CPointer(types.uint8): "uint8",
}

Parameters = dict[str, str]
"""A kernel's parameters in order, each an "int", a "float", or the dtype that it points to."""


def compile_kernels(
    on_progress: Callable[[int, int], None],
) -> tuple[llvm.ModuleRef, dict[str, Parameters]]:
    """An LLVM module that defines `work` and each kernel by name, and the kernels' parameters."""
    try:
        with _default_settings():
            return _compile_files(on_progress)
    except numba.NumbaError as error:
        raise CannotCompile(f"numba {numba.__version__} cannot compile the kernels.") from error


@contextmanager
def _default_settings() -> Iterator[None]:
    """Sets aside numba's variables, such as NUMBA_DISABLE_JIT, which would spoil the code."""
    theirs = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("NUMBA_")}
    numba.config.reload_config()
    try:
        yield
    finally:
        os.environ.update(theirs)
        numba.config.reload_config()


def _compile_files(
    on_progress: Callable[[int, int], None],
) -> tuple[llvm.ModuleRef, dict[str, Parameters]]:
    total = len(_FILES) + 2
    for done, name in enumerate(_FILES):
        on_progress(done, total)
        import_module(f"heedmap.cpu.kernels.{name}")
    on_progress(len(_FILES), total)
    work = import_module("heedmap.cpu.kernels.schedule").work
    module = _exported("work", numba.cfunc(work.nopython_signatures[0], **OPTIONS)(work.py_func))
    for name, kernel in KERNELS.items():
        module.link_in(_exported(name, _entry(kernel)))
    on_progress(total - 1, total)
    return module, {name: _parameters(kernel) for name, kernel in KERNELS.items()}


def optimise(module: llvm.ModuleRef, target: Processor) -> llvm.ModuleRef:
    """A copy for this target. numba's calls into Python, which no kernel can reach, fall away."""
    machine, module = target.machine(), module.clone()
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    # Such code would load only where numba is imported, and crash at the next start.
    needed = {
        one.name for one in (*module.functions, *module.global_variables) if one.is_declaration
    }
    if foreign := sorted(name for name in needed - _C_LIBRARY if not name.startswith("llvm.")):
        raise CannotCompile(f"a kernel can raise or allocate: it needs {', '.join(foreign)}.")
    return module


def _entry(kernel: Any) -> Any:
    """A C function (task, scratch, arguments) that calls the kernel. An argument is 8 bytes."""
    task, scratch, *kinds = kernel.signatures[0]

    def read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = []
        for index, kind in enumerate(kinds):
            word = builder.load(builder.gep(arguments[0], [ir.IntType(64)(index)]))
            if isinstance(kind, types.CPointer):
                found.append(builder.inttoptr(word, context.get_value_type(kind)))
            elif kind == types.float32:
                double = builder.bitcast(word, ir.DoubleType())
                found.append(builder.fptrunc(double, ir.FloatType()))
            else:
                found.append(context.cast(builder, word, types.int64, kind))
        return context.make_tuple(builder, signature.return_type, found)

    read_arguments = intrinsic(lambda _, words: (types.Tuple(kinds)(words), read))

    def entry(task: Any, scratch: Any, arguments: Any) -> None:
        kernel(task, scratch, *read_arguments(arguments))

    return numba.cfunc(types.void(task, scratch, types.CPointer(types.int64)), **OPTIONS)(entry)


def _exported(name: str, compiled: Any) -> llvm.ModuleRef:
    """The code of a C function, in which only that function is public, under this name."""
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = f"heedmap_{name}"
        elif not symbol.is_declaration and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    return module


def _parameters(kernel: Any) -> Parameters:
    names = inspect.signature(kernel.py_func).parameters
    pairs = list(zip(names, kernel.signatures[0], strict=True))[2:]
    return {name: _KINDS[kind] for name, kind in pairs}
