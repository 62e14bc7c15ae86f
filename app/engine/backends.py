"""Choosing a back end, and loading a model onto it to run or to train."""

import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from heedmap import recovery
from heedmap.engine.engine import Engine
from heedmap.engine.memory import fit_in_memory, shrink
from heedmap.engine.trainer import AdamW, Trainer
from heedmap.errors import CannotCompile, DeviceError, InputError
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.matrix import K_QUANTS, Precision
from heedmap.model.weights import count_formats
from heedmap.ops.protocol import Backend
from heedmap.progress import SILENT, Reporter
from heedmap.reference.backend import NumpyBackend

if TYPE_CHECKING:
    from heedmap.kernels.adapters import Adapter
    from heedmap.kernels.device import Device

BackendChoice = Literal["auto", "wgsl", "cpu", "numpy"]

_LOWER_PRECISIONS = {"full": "q8 or q4", "q8": "q4"}

# Back ends are imported inside functions, so that none pays for loading another's libraries.


def uses_gpu(choice: BackendChoice, reporter: Reporter = SILENT) -> bool:
    """Whether this choice leads to a sound hardware adapter, which decides the default model."""
    if choice in ("cpu", "numpy") or not _has_gpu():
        return False
    try:
        _sound_device("full", reporter)
    except DeviceError:
        return False  # `load_engine` meets the same fault, and reports it.
    return True


def load_engine(
    tensors: Tensors,
    choice: BackendChoice = "auto",
    precision: Precision = "full",
    reporter: Reporter = SILENT,
    taken: int = 0,
) -> Engine:
    """Load a model's weights onto a back end. Other models have `taken` bytes of the host's memory.

    With `auto`, whatever is wrong with the GPU ends in a notice and the CPU.
    """
    if choice == "wgsl":
        return _load_on_wgsl(tensors, precision, reporter, taken)
    if choice == "auto":
        notice = "No GPU was found, so the model runs on the CPU."
        if _has_gpu():
            try:
                return _load_on_wgsl(tensors, precision, reporter, taken)
            except (DeviceError, _UnsupportedShape) as error:
                # The CPU loads after this block, whose traceback still holds the GPU's buffers.
                notice = f"{error} For now, the model runs on the CPU."
        reporter.notice(notice)
    backend = open_on_cpu(tensors.config, choice, reporter)
    fit_in_memory(tensors, precision, reporter, isinstance(backend, NumpyBackend), taken)
    return Engine(tensors, backend, precision, reporter)


def open_trainer(
    tensors: Tensors, choice: BackendChoice, optimiser: AdamW, reporter: Reporter = SILENT
) -> Trainer:
    """Load a model's weights for training.

    With `auto`, on the GPU if there is a sound one that can run this shape.
    """
    tensors.config.require_differentiable("Training")
    if choice == "wgsl" or (choice == "auto" and uses_gpu(choice, reporter)):
        from heedmap.kernels.backend import unsupported

        fault = unsupported(tensors.config)
        if not fault:
            return _open_on_wgsl(tensors, optimiser, reporter)
        if choice == "wgsl":
            raise InputError(f"{fault} It needs the CPU (--backend cpu).")
        reporter.notice(f"{fault} It trains on the CPU.")
    learner = open_on_cpu(tensors.config, choice, reporter).new_learner()
    return Trainer(tensors, learner, optimiser, reporter)


def _open_on_wgsl(tensors: Tensors, optimiser: AdamW, reporter: Reporter) -> Trainer:
    from heedmap.engine.first_use import require_sound
    from heedmap.kernels.backend import WgslBackend

    # A device serves one thread, and a model may be running on the shared one.
    device = open_own_device()
    require_sound(device, "full", reporter)
    return Trainer(tensors, WgslBackend(tensors.config, device).new_learner(), optimiser, reporter)


def open_on_cpu(config: Config, choice: BackendChoice, reporter: Reporter = SILENT) -> Backend:
    """The compiled kernels, unless NumPy was chosen or they cannot run here."""
    if choice != "numpy":
        try:
            return open_compiled(config, reporter)
        except CannotCompile as error:
            reporter.notice(f"The model runs with NumPy, which is slower: {error}")
    return NumpyBackend(config)


def open_compiled(config: Config, reporter: Reporter = SILENT) -> Backend:
    """The compiled CPU back end, or `CannotCompile` with the reason."""
    try:
        from heedmap.cpu.backend import CompiledBackend
        from heedmap.cpu.library import load_library

        return CompiledBackend(config, load_library(reporter))
    except (ImportError, OSError) as error:
        raise CannotCompile(f"numba cannot load ({error}).") from error


def open_device() -> "Device":
    """The best adapter, opened once so that models share its kernels, and anew if it was lost.

    HEEDMAP_PORTABLE=1 holds it to WebGPU's default limits, with no optional feature.
    """
    device = _opened_device()
    try:
        device.read(device.upload(np.zeros(4, np.float32)))
    except DeviceError:
        _opened_device.cache_clear()
        return _opened_device()
    return device


class _UnsupportedShape(InputError):
    """The model is fine, but the kernels cannot run it."""


@cache
def _opened_device() -> "Device":
    return open_own_device()


def open_own_device() -> "Device":
    """The best adapter, opened anew."""
    from heedmap.kernels.device import Device

    adapter = _best_adapter()
    if adapter is None:
        raise DeviceError(
            "No graphics adapter was found. Install a driver for Vulkan, Metal or Direct3D 12, "
            "or use the CPU (--backend cpu)."
        )
    recovery.opening_gpu(adapter.name)
    return Device(adapter, portable=os.environ.get("HEEDMAP_PORTABLE") == "1")


def _sound_device(precision: Precision, reporter: Reporter, k_quants: bool = False) -> "Device":
    from heedmap.engine.first_use import require_sound

    device = open_device()
    require_sound(device, precision, reporter, k_quants)
    return device


def _load_on_wgsl(tensors: Tensors, precision: Precision, reporter: Reporter, taken: int) -> Engine:
    from heedmap.kernels.backend import WgslBackend, unsupported
    from heedmap.kernels.device import OutOfMemoryError

    if fault := unsupported(tensors.config):
        raise _UnsupportedShape(f"{fault} It needs the CPU (--backend cpu).")
    if open_device().adapter.kind != "discrete":  # It takes the machine's own memory.
        fit_in_memory(tensors, precision, reporter, taken=taken)
    formats = count_formats(tensors, precision)
    device = _sound_device(precision, reporter, any(one in K_QUANTS for one in formats))
    with suppress(OutOfMemoryError):
        return Engine(tensors, WgslBackend(tensors.config, device), precision, reporter)
    if shrink(tensors, precision, reporter):
        return _load_on_wgsl(tensors, precision, reporter, taken)
    lower = _LOWER_PRECISIONS.get(precision)
    rounding = f", rounded weights (--precision {lower})," if lower else ""
    # Raised out here, the error holds none of the weights that did fit.
    raise OutOfMemoryError(
        f"The model does not fit on {device.adapter.name} at {precision} precision. Choose a "
        f"smaller model{rounding} or the CPU (--backend cpu)."
    )


def _has_gpu() -> bool:
    adapter = _best_adapter()
    return adapter is not None and adapter.is_hardware


def _best_adapter() -> "Adapter | None":
    from heedmap.kernels.adapters import list_adapters

    return next(iter(list_adapters()), None)
