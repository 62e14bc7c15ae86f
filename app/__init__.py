"""See what a small language model reads, and which words of a prompt steer its answer.

    model = heedmap.load("tiny")
    print(model.run("What colour is a banana?").why().headline)

The names in `__all__` are the public interface. The modules below this one are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from heedmap.errors import DeviceError, HeedmapError, InputError

if TYPE_CHECKING:
    from heedmap.api.model import Model, load, open
    from heedmap.api.results import Cause, Comparison, Finding, Run, Study, Trial

__version__ = "0.2.0"
__all__ = [
    "Cause",
    "Comparison",
    "DeviceError",
    "Finding",
    "HeedmapError",
    "InputError",
    "Model",
    "Run",
    "Study",
    "Trial",
    "load",
    "open",
]


def __getattr__(name: str) -> object:
    """NumPy and the engine are imported on first use, so that `heedmap --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'heedmap' has no attribute {name!r}")
    module = "model" if name in ("Model", "load", "open") else "results"
    return getattr(import_module(f"heedmap.api.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
