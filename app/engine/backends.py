"""Choosing a back end, and loading a model onto it."""

import os
from functools import cache
from typing import TYPE_CHECKING, Literal

from app.engine.engine import Engine
from app.errors import DeviceError
from app.model.checkpoint import Tensors
from app.model.matrix import Precision
from app.ops.numpy_backend import NumpyBackend
from app.ops.protocol import Backend
from app.progress import SILENT, Reporter

if TYPE_CHECKING:
    from app.kernels.adapters import Adapter
    from app.kernels.device import Device

BackendChoice = Literal["auto", "wgsl", "numpy"]

# app.kernels is imported inside functions: loading wgpu takes time that NumPy need not pay.


def uses_gpu(choice: BackendChoice) -> bool:
    """Whether this choice leads to a hardware adapter, which decides the default model."""
    adapter = None if choice == "numpy" else _best_adapter()
    return adapter is not None and adapter.is_hardware


def load_engine(
    tensors: Tensors,
    choice: BackendChoice = "auto",
    precision: Precision = "full",
    reporter: Reporter = SILENT,
) -> Engine:
    return Engine(tensors, _choose_backend(tensors, choice, reporter), precision, reporter)


@cache
def open_device() -> "Device":
    """The best adapter, opened once, so that every model shares its compiled kernels.

    HEEDMAP_PORTABLE=1 holds it to WebGPU's default limits, with no optional feature.
    """
    from app.kernels.device import Device

    adapter = _best_adapter()
    if adapter is None:
        raise DeviceError(
            "No graphics adapter was found. Install a driver for Vulkan, Metal or Direct3D 12, "
            "or use --backend numpy."
        )
    return Device(adapter, portable=os.environ.get("HEEDMAP_PORTABLE") == "1")


def _choose_backend(tensors: Tensors, choice: BackendChoice, reporter: Reporter) -> Backend:
    config = tensors.config
    if choice == "numpy":
        return NumpyBackend(config)
    if choice == "auto" and not uses_gpu(choice):
        reporter.notice("No GPU was found, so the model runs on the CPU with NumPy.")
        return NumpyBackend(config)

    from app.kernels.backend import WgslBackend, unsupported

    if choice == "wgsl":
        return WgslBackend(config, open_device())
    fault = unsupported(config)
    if fault is None:
        try:
            return WgslBackend(config, open_device())
        except DeviceError as error:
            fault = str(error)
    reporter.notice(f"{fault} The model runs on the CPU with NumPy.")
    return NumpyBackend(config)


def _best_adapter() -> "Adapter | None":
    from app.kernels.adapters import list_adapters

    return next(iter(list_adapters()), None)
