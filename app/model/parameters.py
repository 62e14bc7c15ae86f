"""A model's parameters as a back end keeps them, and the published tensors that each one joins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Floats, Ints
from heedmap.errors import InputError
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.families import FAMILIES
from heedmap.model.matrix import Matrix
from heedmap.model.weights import Linear, Norm, Store, Weights, load_weights, rows_by_role
from heedmap.progress import SILENT, Reporter


@dataclass(frozen=True)
class NamedTensors:
    """Tensors in memory, under the names and in the layout that their family publishes."""

    config: Config
    tensors: Mapping[str, NDArray[Any]]

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if name not in self.tensors or self.tensors[name].shape != shape:
            raise InputError(f"The weights lack a tensor {name} of the shape {list(shape)}.")
        return self.tensors[name]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A matrix [outputs, inputs], a gain or a bias."""

    shapes: Mapping[str, tuple[int, ...]]  # of the published tensors, whose rows it holds in turn
    transposed: bool = False  # they are published as [inputs, outputs]
    order: Ints | None = None  # the published row of each of its rows, if they were moved
    offset: float = 0  # what was added to the published weights

    def join(self, tensors: Tensors) -> Floats:
        """From tensors in the published layout, such as moments. The offset is not added."""
        parts = [tensors.read(name, shape) for name, shape in self.shapes.items()]
        values = np.concatenate([part.T if self.transposed else part for part in parts])
        return np.asarray(values if self.order is None else values[self.order], np.float32)

    def split(self, values: Floats) -> dict[str, Floats]:
        """The reverse of `join`."""
        if self.order is not None:
            values = values[np.argsort(self.order)]
        ends = np.cumsum([shape[-1 if self.transposed else 0] for shape in self.shapes.values()])
        return {
            name: np.ascontiguousarray(part.T if self.transposed else part)
            for name, part in zip(self.shapes, np.split(values, ends[:-1]), strict=True)
        }


def load_parameters(
    tensors: Tensors, store: Store[Linear, Norm], reporter: Reporter = SILENT
) -> tuple[Weights[Linear, Norm], list[Parameter]]:
    """Hand `store` the weights as float32. Each bias is listed after its matrix or gain."""
    recorder = _ParameterRecorder(tensors, store)
    return load_weights(recorder, recorder, "full", reporter), recorder.parameters


class _ParameterRecorder(Generic[Linear, Norm]):
    """Notes which tensors the loader reads before it keeps each matrix or norm."""

    def __init__(self, tensors: Tensors, store: Store[Linear, Norm]) -> None:
        self.config = tensors.config
        self.parameters: list[Parameter] = []
        self._names = FAMILIES[self.config.family].names
        self._tensors = tensors
        self._store = store
        self._read: dict[str, tuple[int, ...]] = {}

    def read(self, name: str, shape: tuple[int, ...]) -> Floats:
        self._read[name] = shape
        values = self._tensors.read(name, shape)
        return values.to_float32() if isinstance(values, Matrix) else np.asarray(values, np.float32)

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> Linear:
        names, first = self._names, next(iter(self._read))
        in_layer = first.startswith(names.prefix + names.layer.partition("{")[0])
        order = None
        if names.qkv_by_head and first.endswith(f"{names.qkv[0]}.weight"):
            order = rows_by_role(self.config)
        self._note(transposed=names.transposed and in_layer, order=order)
        return self._store.keep_linear(matrix, bias, gated)

    def keep_norm(self, gain: Floats, bias: Floats | None) -> Norm:
        self._note(offset=self._names.gain_offset)
        return self._store.keep_norm(gain, bias)

    def _note(self, transposed: bool = False, order: Ints | None = None, offset: float = 0) -> None:
        biases = {name: shape for name, shape in self._read.items() if name.endswith(".bias")}
        weights = {name: shape for name, shape in self._read.items() if name not in biases}
        self.parameters.append(Parameter(weights, transposed, order, offset))
        if biases:
            self.parameters.append(Parameter(biases, order=order))
        self._read = {}
