"""Choosing a back end, and loading a model onto it."""

from typing import Literal

from app.engine.engine import Engine
from app.model.checkpoint import Tensors
from app.model.matrix import Precision
from app.ops.numpy_backend import NumpyBackend
from app.progress import SILENT, Reporter

BackendChoice = Literal["auto", "wgsl", "numpy"]


def uses_gpu(choice: BackendChoice) -> bool:
    """Whether this choice leads to a hardware adapter, which decides the default model."""
    return False


def load_engine(
    tensors: Tensors,
    choice: BackendChoice = "auto",
    precision: Precision = "full",
    reporter: Reporter = SILENT,
) -> Engine:
    return Engine(tensors, NumpyBackend(tensors.config), precision, reporter)
