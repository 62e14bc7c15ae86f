"""The memory that a model on offer would take on this machine. Only its headers are read."""

from typing import NamedTuple

from heedmap.engine.memory import (
    PROGRAM_BYTES,
    is_tight,
    memory_needed,
    shrink,
    weight_bytes,
)
from heedmap.errors import InputError
from heedmap.model.checkpoint import Checkpoint, Tensors
from heedmap.model.choices import ModelChoice
from heedmap.model.hub import SUGGESTED
from heedmap.model.matrix import Precision, format_at
from heedmap.progress import SILENT


class Footprint(NamedTuple):
    """In bytes, with a prompt of usual length."""

    on_kernels: int
    on_numpy: int


def footprint(choice: ModelChoice, precision: Precision) -> Footprint | None:
    """None for a model that cannot be opened. Loading it says why."""
    if choice.path is None:
        (one,) = (one for one in SUGGESTED if one.name == choice.name)
        formats = {format_at(one.format, precision): one.million_weights * 1_000_000}
        return Footprint(*(PROGRAM_BYTES + weight_bytes(formats, numpy) for numpy in (False, True)))
    from heedmap.model.gguf.tensors import GgufTensors  # Late: most models never need it.

    try:
        tensors: Tensors = (Checkpoint if choice.path.is_dir() else GgufTensors)(choice.path)
        on_numpy = memory_needed(tensors, precision, numpy=True)
        if is_tight(tensors, precision):
            shrink(tensors, precision, SILENT)
        return Footprint(memory_needed(tensors, precision), on_numpy)
    except InputError:
        return None
