"""The header of a GGUF file, read with the gguf package, and the bytes of its tensors."""

import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFReader, GGUFValueType, ReaderField
from numpy.typing import NDArray

from heedmap.errors import InputError
from heedmap.files import reading_file
from heedmap.model.folder import gguf_parts

MOST_SETTINGS = 1 << 12
MOST_TENSORS = 1 << 14
MOST_ITEMS = 1 << 21  # in all lists together: tokens, their scores and types, and merges
LARGEST_HEADER = 64 << 20
_OLLAMA_ONLY = (
    *("gemma3.mm.", "gemma3.vision.", "gemma3.rope.global.", "gemma3.rope.local."),
    *("tokenizer.ggml.add_padding_token", "tokenizer.ggml.add_unknown_token"),
)


@dataclass(frozen=True)
class StoredTensor:
    type: GGMLQuantizationType
    shape: tuple[int, ...]  # [outputs, inputs], as NumPy orders it
    path: Path  # a large model may come in several files
    offset: int
    size: int

    def rows(self, rows: slice) -> "StoredTensor":
        """Some neighbouring rows of a matrix."""
        count, size = rows.stop - rows.start, self.size // self.shape[0]
        offset = self.offset + rows.start * size
        return replace(self, shape=(count, *self.shape[1:]), offset=offset, size=count * size)


class GgufFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings, self.tensors = _read_header(path)
        parts = gguf_parts(path)
        if (count := self.settings.get("split.count") or 1) != len(parts):
            raise InputError(
                f"{path} is one of {str(count)[:20]} parts of a model, and its name does not lead "
                "to the others. Keep them in one folder, named like NAME-00001-of-00002.gguf."
            )
        for part in parts[1:]:
            self.tensors |= _read_header(part)[1]

    @property
    def is_gemma_of_ollama(self) -> bool:
        """Ollama's converter leaves out what its own code knows of Gemma 3."""
        settings = self.settings
        return settings.get("general.architecture") == "gemma3" and (
            any(name.startswith(_OLLAMA_ONLY) for name in settings)
            or "gemma3.attention.layer_norm_rms_epsilon" not in settings
            or any(name.startswith(("v.", "mm.")) for name in self.tensors)
        )

    def read_rows(self, tensor: StoredTensor) -> NDArray[np.uint8]:
        """[row, byte]. Reading, and not mapping, keeps the file's pages out of our memory."""
        with reading_file(tensor.path):
            data = np.fromfile(tensor.path, np.uint8, tensor.size, offset=tensor.offset)
        if len(data) < tensor.size:
            raise self.damaged("it ends within a tensor")
        return data.reshape(*tensor.shape[:-1], -1)

    def damaged(self, cause: str) -> InputError:
        return _damaged(self.path, cause)


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is cut off or damaged ({cause[:200]}). Download it again.")


def _read_header(path: Path) -> tuple[dict[str, Any], dict[str, StoredTensor]]:
    try:
        with reading_file(path), np.errstate(over="raise"):
            reader = _BoundedReader(path)
        settings = {name: reader.value(field) for name, field in reader.fields.items()}
    except (ValueError, LookupError, ArithmeticError, struct.error) as error:
        raise _damaged(path, str(error)) from error
    if reader.byte_order != "I":
        raise InputError(f"{path} was written for a machine of the other byte order.")
    return settings, {
        one.name: StoredTensor(
            one.tensor_type, tuple(one.shape.tolist()[::-1]), path, one.data_offset, one.n_bytes
        )
        for one in reader.tensors
    }


class _BoundedReader(GGUFReader):
    """The library's reader, held to limits, and reading each list in one go.

    By itself it believes every count, and makes two arrays for each token of the vocabulary,
    which takes seconds.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lists: dict[int, list[Any]] = {}  # by the identity of the part that stands for each
        self._items = 0
        super().__init__(path)

    def value(self, field: ReaderField) -> Any:
        is_list = field.types[0] == GGUFValueType.ARRAY
        return self._lists[id(field.parts[-1])] if is_list else field.contents()

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if offset + int(count) * np.dtype(dtype).itemsize > len(self.data):
            raise ValueError("it ends too early")
        return super()._get(offset, dtype, count, override_order)

    def _get_str(self, offset: int) -> Any:
        length, text = super()._get_str(offset)
        self._require(offset + len(text), LARGEST_HEADER, "bytes of header")
        return length, text

    def _build_fields(self, offs: int, count: int) -> int:
        self._require(count, MOST_SETTINGS, "settings")
        return super()._build_fields(offs, count)

    def _build_tensor_info(self, offs: int, count: int) -> tuple[int, list[ReaderField]]:
        self._require(count, MOST_TENSORS, "tensors")
        end, tensors = super()._build_tensor_info(offs, count)
        for tensor in tensors:
            if (kind := int(tensor.parts[-2][0])) not in GGML_QUANT_SIZES:
                raise InputError(
                    f"{self._path} holds {tensor.name[:80]} in tensor type {kind}, which Heedmap "
                    "does not know: it is new, withdrawn, or that of a fork of llama.cpp. Choose "
                    "another file of this model, such as Q4_K_M or Q8_0."
                )
        return end, tensors

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        kind = GGUFValueType(self._get(orig_offs, np.uint32)[0])
        length = self._get(orig_offs + 4, np.uint64)
        count, start = int(length[0]), orig_offs + 12
        self._items += count
        self._require(self._items, MOST_ITEMS, "items in its lists")
        if kind == GGUFValueType.STRING:
            self._lists[id(length)], end = self._read_strings(start, count)
        else:
            numbers = self._get(start, self.gguf_scalar_to_np[kind], count)
            self._lists[id(length)], end = numbers.tolist(), start + numbers.nbytes
        return end - orig_offs, [length], [], [GGUFValueType.ARRAY, kind]

    def _read_strings(self, at: int, count: int) -> tuple[list[str], int]:
        header, strings = self.data[:LARGEST_HEADER].data, []
        length_at = struct.Struct("<Q" if self.byte_order == "I" else ">Q").unpack_from
        for _ in range(count):
            start = at + 8
            at = start + length_at(header, at)[0]
            strings.append(str(header[start:at], "utf-8"))
        return strings, at

    def _require(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise InputError(
                f"{self._path} declares {count:,} {what}, and the limit is {limit:,}. It is "
                "damaged, or is no model that Heedmap reads."
            )
