"""How much of this machine's memory a model takes, and what is done when that is too much."""

import ctypes
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from heedmap.errors import HeedmapError
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.hub import CPU_DEFAULT
from heedmap.model.matrix import BITS, K_QUANTS, PRECISIONS, Format, Precision
from heedmap.model.weights import StoredMatrices, count_formats
from heedmap.progress import Reporter

PROGRAM_BYTES = 200_000_000  # Python, the libraries and a tokenizer
_USUAL_TOKENS = 512
_COMFORTABLE = 0.75  # of the machine's memory; other programs need the rest
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def installed_memory() -> int | None:
    """This machine's memory in bytes, or its container's."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_uint64()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value or None
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        return min(installed, int(_CONTAINER_LIMIT.read_bytes()))
    return installed


def weight_bytes(formats: Mapping[Format, int], numpy: bool = False) -> int:
    """Of so many weights in each format. NumPy unpacks all but the K-quants to float32."""
    bits = {format: 32 if numpy and format not in K_QUANTS else BITS[format] for format in formats}
    return round(sum(bits[format] * count for format, count in formats.items()) / 8)


def working_bytes(config: Config) -> int:
    """Beside the weights, for a prompt of usual length: both caches, and a pass's activations."""
    cached = config.cached_floats + len(config.attention) * (config.query_width + config.key_width)
    passing = 4 * config.width + config.qkv_width + config.query_width + config.mlp_width
    return PROGRAM_BYTES + 4 * _USUAL_TOKENS * (cached + 2 * passing)


def memory_needed(tensors: Tensors, precision: Precision, numpy: bool = False) -> int:
    return weight_bytes(count_formats(tensors, precision), numpy) + working_bytes(tensors.config)


def is_tight(tensors: Tensors, precision: Precision) -> bool:
    return memory_needed(tensors, precision) > _COMFORTABLE * (installed_memory() or sys.maxsize)


def fit_in_memory(
    tensors: Tensors, precision: Precision, reporter: Reporter, numpy: bool = False, taken: int = 0
) -> None:
    """For the CPU, or a GPU that shares its memory: shrink the model if need be, or refuse it.

    Linux grants any allocation, and kills the process later without a word. Other models that stay
    loaded have `taken` some bytes.
    """
    if not numpy and is_tight(tensors, precision):
        shrink(tensors, precision, reporter)
    installed, needed = installed_memory(), memory_needed(tensors, precision, numpy)
    if installed and needed + taken > installed:
        lower = (
            one for one in PRECISIONS if memory_needed(tensors, one, numpy) + taken <= installed
        )
        fitting = next(lower, None)
        rounding = f"Round it (--precision {fitting}), or choose" if fitting else "Choose"
        beside = f" beside the {taken / 1e9:,.1f} GB of those that are loaded" if taken else ""
        raise HeedmapError(
            f"This model needs {needed / 1e9:,.1f} GB{beside}, and this machine has "
            f"{installed / 1e9:,.1f} GB. {rounding} a smaller model, such as {CPU_DEFAULT}."
        )


def shrink(tensors: Tensors, precision: Precision, reporter: Reporter) -> bool:
    """Have a GGUF file give q8 in place of float32. False if that would change nothing."""
    if precision != "full" or not isinstance(tensors, StoredMatrices):
        return False
    if types := tensors.round_unpacked():
        reporter.notice(
            f"This model's {types} weights would not fit in memory as float32, so they are "
            "rounded to q8, which changes them slightly."
        )
    return bool(types)
