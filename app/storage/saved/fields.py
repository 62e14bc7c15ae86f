"""Reading a JSON object that nobody vouches for, with errors that name the field."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from app.arrays import Floats

Tensors = dict[str, NDArray[Any]]
Shape = tuple[int | None, ...]  # None: any length
_Value = TypeVar("_Value")


class Inconsistent(Exception):
    """A field is missing, or contradicts another."""


class Fields:
    """Fields that are not asked for are ignored, so that a later version may add some."""

    def __init__(self, values: object, tensors: Tensors, path: str = "") -> None:
        self._tensors, self._path = tensors, path
        if not isinstance(values, dict):
            raise Inconsistent(f"{path} must be an object")
        self._values: dict[str, Any] = values

    def require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise Inconsistent(f"{self._path or 'the document'} {fault}")

    def has(self, name: str) -> bool:
        return self._values.get(name) is not None

    def text(self, name: str) -> str:
        return str(self._get(name, "text", lambda value: isinstance(value, str)))

    def texts(self, name: str) -> list[str]:
        return list(self._get(name, "a list of texts", _each(lambda item: isinstance(item, str))))

    def flag(self, name: str) -> bool:
        return bool(self._get(name, "true or false", lambda value: isinstance(value, bool)))

    def number(self, name: str) -> float:
        return float(self._get(name, "a finite number", _is_number))

    def integer(self, name: str, within: range | None = None) -> int:
        return int(self._get(name, f"a whole number{_bounds(within)}", _is_integer(within)))

    def integers(self, name: str, within: range | None = None) -> tuple[int, ...]:
        expected = f"a list of whole numbers{_bounds(within)}"
        return tuple(self._get(name, expected, _each(_is_integer(within))))

    def pairs(self, name: str) -> tuple[tuple[int, int], ...]:
        whole = _each(_is_integer(None))
        listed = self._get(name, "a list of pairs", _each(lambda p: whole(p) and len(p) == 2))
        return tuple((first, second) for first, second in listed)

    def one_of(self, name: str, choices: Sequence[_Value]) -> _Value:
        value = self._get(name, f"one of {', '.join(map(str, choices))}", choices.__contains__)
        return choices[choices.index(value)]

    def typed(self, name: str, kind: type[_Value]) -> _Value:
        try:
            return msgspec.convert(self._values.get(name), kind)
        except msgspec.ValidationError as error:
            raise Inconsistent(f"{self._named(name)}: {error}") from error

    def section(self, name: str) -> "Fields":
        return Fields(self._values.get(name), self._tensors, self._named(name))

    def sections(self, name: str) -> list["Fields"]:
        listed = self._get(name, "a list", lambda value: isinstance(value, list))
        path = self._named(name)
        return [Fields(item, self._tensors, f"{path}[{at}]") for at, item in enumerate(listed)]

    def floats(self, name: str, shape: Shape, gaps: bool = False) -> Floats:
        """The tensor that this field names. With `gaps`, it may hold NaN."""
        tensor = self._tensor(name, "float32", shape)
        # The extremes show any NaN or infinity, with no mask as large as the tensor.
        checked = np.where(np.isnan(tensor), 0, tensor) if gaps else tensor
        if not np.isfinite([checked.min(), checked.max()]).all():
            raise Inconsistent(f"{self._named(name)} holds a NaN or an infinity")
        return tensor

    def ids(self, name: str, shape: Shape) -> NDArray[np.int32]:
        return self._tensor(name, "int32", shape)

    def _tensor(self, name: str, dtype: str, shape: Shape) -> NDArray[Any]:
        tensor = self._tensors.get(self.text(name))
        if (
            tensor is None
            or (tensor.dtype.name, tensor.ndim) != (dtype, len(shape))
            or any(wanted not in (None, n) for wanted, n in zip(shape, tensor.shape, strict=True))
        ):
            axes = ", ".join("any" if length is None else str(length) for length in shape)
            raise Inconsistent(f"{self._named(name)} must name a tensor of {dtype} [{axes}]")
        return tensor

    def _get(self, name: str, expected: str, fits: Callable[[Any], bool]) -> Any:
        value = self._values.get(name)
        if not fits(value):
            raise Inconsistent(f"{self._named(name)} must be {expected}")
        return value

    def _named(self, name: str) -> str:
        shown = ascii(name[:60])[1:-1]  # a tensor's name comes from the file
        return f"{self._path}.{shown}" if self._path else shown


def _each(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(fits, value))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _is_integer(within: range | None) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and (value >= 0 if within is None else value in within)


def _bounds(within: range | None) -> str:
    return " from 0" if within is None else f" from {within.start:,} to {within.stop - 1:,}"
