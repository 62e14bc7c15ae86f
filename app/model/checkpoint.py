"""Reading config.json and the tensors of one or several safetensors files."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from heedmap.errors import InputError
from heedmap.files import reading_file
from heedmap.model.config import Config
from heedmap.model.families import FAMILIES, read_config
from heedmap.model.families.family import TensorNames
from heedmap.model.folder import ADAPTER_WEIGHTS, file_names, require_checkpoint_files, weight_files
from heedmap.model.matrix import FLOATS, Matrix, Part, Rows, format_of
from heedmap.model.table_rows import FileRows, RowReader
from heedmap.model.text_files import read_settings, refuse_lfs_pointer

_LARGEST_HEADER = 16 << 20
# What torch.compile, peft and data-parallel training add to the names of a model that they wrap.
_WRAPPERS = re.compile(r"_orig_mod\.|^(?:_orig_mod\.|module\.|base_model\.model\.)+")
# Where a model that also reads images keeps its language model, in transformers 4 and 5.
_LANGUAGE_MODEL = re.compile(r"^(?:model\.)?language_model\.")


class Tensors(Protocol):
    """Where weights come from: files, or a seeded generator."""

    @property
    def config(self) -> Config: ...

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]: ...


def read_folder_config(folder: Path) -> Config:
    return read_config(read_settings(folder / "config.json"))


@dataclass(frozen=True)
class _Stored:
    path: Path
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def read(self, rows: slice) -> NDArray[Any]:
        """Reading, and not mapping as the library does, keeps the file out of our memory."""
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        count, offset = (rows.stop - rows.start) * size, self.offset + rows.start * size
        with reading_file(self.path):
            data = np.fromfile(self.path, np.uint8, count, offset=offset)
        if len(data) < count:
            raise InputError(f"{self.path} is cut off. Download it again.")
        return data.view(self.dtype).reshape(-1, *self.shape[1:])


class SafetensorsFiles:
    """Tensors by the names that their family publishes, however they were saved."""

    def __init__(self, paths: Iterable[Path], names: TensorNames) -> None:
        self._places: dict[str, tuple[Path, str]] = {}
        self._headers: dict[Path, tuple[int, dict[str, Any]]] = {}
        for path in paths:
            self._path, self._headers[path] = path, _read_header(path)
            stored = sorted(self._headers[path][1].keys() - {"__metadata__"})
            self._places |= {_published_name(name, names): (path, name) for name in stored}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    @property
    def stored_names(self) -> list[str]:
        return list(self._places)

    def module_name(self, name: str) -> str:
        """What the model that saved this tensor called it, without the wrappers of training."""
        return _WRAPPERS.sub("", self._places[name][1])

    def shape(self, name: str) -> list[int]:
        path, stored = self._places[name]
        return list(self._headers[path][1][stored]["shape"])

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        return self._find(name, shape).read(slice(0, shape[0]))

    def open_rows(self, name: str, shape: tuple[int, int]) -> RowReader:
        stored = self._find(name, shape)
        size = shape[1] * stored.dtype.itemsize
        return FileRows(stored.path, stored.offset, size, lambda rows: rows.view(stored.dtype))

    def open_matrix(self, name: str, outputs: int, inputs: int) -> Matrix:
        """Its rows stay in the file until they are asked for."""
        stored = self._find(name, (outputs, inputs))
        part = Part(format_of(stored.dtype), outputs, lambda rows: Rows.of(stored.read(rows)))
        return Matrix(inputs, (part,))

    def _find(self, name: str, shape: tuple[int, ...]) -> _Stored:
        if name not in self:
            raise InputError(
                f"The weights in {self._path.parent} lack the tensor {name}. "
                "Download the model again."
            )
        path, stored = self._places[name]
        start, header = self._headers[path]
        kind, found = header[stored]["dtype"], header[stored]["shape"]
        if kind not in ("F32", "F16", "BF16"):
            raise InputError(
                f"{path.name}: {stored} is {kind}; Heedmap reads bf16, f16 and f32 weights."
            )
        if tuple(found) != shape:
            raise InputError(
                f"{path.name}: {stored} has the shape {found}, "
                f"but the model's settings imply {list(shape)}."
            )
        offset = start + header[stored]["data_offsets"][0]
        return _Stored(path, offset, np.dtype(FLOATS[kind.lower()]), shape)


class Checkpoint(SafetensorsFiles):
    def __init__(self, folder: Path) -> None:
        require_checkpoint_files(str(folder), file_names(folder))
        self._folder = folder
        self.config = read_folder_config(folder)
        self.names = FAMILIES[self.config.family].names
        own = [path for path in weight_files(folder) if path.name != ADAPTER_WEIGHTS]
        super().__init__(own, self.names)
        self._refuse_unread()
        if self.config.tied:
            self._tie()

    def _refuse_unread(self) -> None:
        names, layers = self.names, self.config.layers
        above = f"{names.prefix}{names.layer.format(layers)}{names.attention_norm}.weight"
        if above in self:
            raise InputError(
                f"The weights in {self._folder} have {above}, but config.json ends at layer "
                f"{layers - 1}. They belong to different models."
            )
        if any(".lora_" in name for name in self._places):
            raise InputError(
                f"The weights in {self._folder} have LoRA tensors among them. Save the adapter "
                "with peft's save_pretrained, or merge it first with merge_and_unload."
            )

    def _tie(self) -> None:
        """A tied tensor may be stored under either name, or both. Then they must be equal."""
        head, shape = f"{self.names.head}.weight", (self.config.vocabulary, self.config.width)
        embedding = f"{self.names.prefix}{self.names.embedding}.weight"
        if head not in self:
            return
        if embedding not in self:
            self._places[embedding] = self._places[head]
            return
        both = (self.open_matrix(name, *shape).unpacked_pieces() for name in (head, embedding))
        if any((one != other).any() for (_, one), (_, other) in zip(*both, strict=True)):
            raise InputError(
                f"config.json ties the output head to the embedding, but {head} differs from it. "
                "Set tie_word_embeddings to false there."
            )


def _published_name(stored: str, names: TensorNames) -> str:
    name = _LANGUAGE_MODEL.sub("", _WRAPPERS.sub("", stored))
    module, _, rest = name.partition(".")
    if module in (names.head, "lm_head"):  # transformers 5 calls every head lm_head.
        return f"{names.head}.{rest}"
    # A checkpoint of the bare model, without its output head, has no prefix on its names.
    return names.prefix + name.removeprefix(names.prefix)


def _read_header(path: Path) -> tuple[int, dict[str, Any]]:
    """Where the data begins, and the header. The library checks it, but gives no offsets."""
    try:
        with path.open("rb") as raw:
            start = raw.read(64)
        refuse_lfs_pointer(path, start)
        size = int.from_bytes(start[:8], "little")
        if size > _LARGEST_HEADER:
            raise InputError(
                f"{path} is not a safetensors file: its header is too large. Download it again."
            )
        with safe_open(path, framework="np"), path.open("rb") as raw:
            return 8 + size, json.loads(raw.read(8 + size)[8:])
    except SafetensorError as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Download it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
