"""Values as a JSON document and back, with each array kept beside it as a named tensor."""

from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

NamedArrays = dict[str, NDArray[Any]]
_ARRAY = "\0array"


def to_document(value: object) -> tuple[Any, NamedArrays]:
    """Split a value into a JSON document and named tensors.

    A tensor is named after its first place in the document. One that is shared is kept once.
    """
    arrays: NamedArrays = {}
    names: dict[int, str] = {}
    found: dict[int, NDArray[Any]] = {}

    def mark(array: NDArray[Any]) -> object:
        found[id(array)] = array
        # A tensor cannot be empty, so its shape stands in.
        return {_ARRAY: id(array)} if array.size else list(array.shape)

    def name(part: Any, place: str) -> Any:
        if isinstance(part, list | tuple):
            return [name(item, f"{place}.{at}") for at, item in enumerate(part)]
        if not isinstance(part, dict):
            return part
        if _ARRAY not in part:
            return {key: name(item, f"{place}.{key}") for key, item in part.items()}
        array, own = found[part[_ARRAY]], names.setdefault(part[_ARRAY], place[1:])
        arrays[own] = array.astype(_stored_as(array.dtype), copy=False)
        return own

    return name(msgspec.to_builtins(value, enc_hook=mark, str_keys=True), ""), arrays


def from_document(document: object, kind: Any, tensors: NamedArrays) -> Any:
    """Turn a document and its tensors back into a value of this type.

    Raises ValueError, naming the field, unless the document has this type.
    """

    def array(wanted: Any, name: object) -> NDArray[Any]:
        dtype = np.dtype(get_args(get_args(wanted)[1])[0])
        if isinstance(name, list) and 0 in name:
            return np.empty(name, dtype)
        tensor = tensors.get(name) if isinstance(name, str) else None
        if tensor is None or tensor.dtype != _stored_as(dtype):
            raise ValueError(f"it must name a tensor of {_stored_as(dtype).__name__}")
        return tensor.astype(dtype, copy=False)

    return msgspec.convert(document, kind, dec_hook=array, str_keys=True)


def _stored_as(dtype: np.dtype[Any]) -> type[np.generic]:
    return np.float32 if dtype.kind == "f" else np.int32
