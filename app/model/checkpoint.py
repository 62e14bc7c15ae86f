"""Reading config.json and the tensors of one or several safetensors files."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from heedmap.errors import InputError
from heedmap.files import reading_file
from heedmap.model.config import Config
from heedmap.model.families import FAMILIES, read_config
from heedmap.model.families.family import TensorNames
from heedmap.model.folder import ADAPTER_WEIGHTS, file_names, require_checkpoint_files, weight_files
from heedmap.model.table_rows import FileRows, RowReader
from heedmap.model.text_files import read_settings, refuse_lfs_pointer

_LARGEST_HEADER = 16 << 20
_NUMBERS_AT_ONCE = 1 << 21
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


class SafetensorsFiles:
    """Tensors by the names that their family publishes, however they were saved."""

    def __init__(self, paths: Iterable[Path], names: TensorNames) -> None:
        self._places: dict[str, tuple[Path, str]] = {}
        for path in paths:
            self._path = path
            with _open(path) as file:
                stored = file.keys()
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
        with _open(path) as file:
            return list(file.get_slice(stored).get_shape())

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        parts = self.read_parts(name, shape)
        top = next(parts)
        if len(top) == shape[0]:
            return top
        tensor = np.empty(shape, top.dtype)
        tensor[: len(top)] = top
        for index, part in enumerate(parts, 1):
            tensor[index * len(top) :][: len(part)] = part
        return tensor

    def open_rows(self, name: str, shape: tuple[int, int]) -> RowReader:
        dtype = next(self.read_parts(name, shape)).dtype  # This checks the header too.
        path, stored = self._places[name]
        # The library does not say where a tensor lies, and would map the whole file.
        with reading_file(path), path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            offset = file.tell() + header[stored]["data_offsets"][0]
        return FileRows(path, offset, shape[1] * dtype.itemsize, lambda rows: rows.view(dtype))

    def read_parts(self, name: str, shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
        """Some rows at a time. Opening the file for each part unmaps its pages again."""
        if name not in self:
            raise InputError(
                f"The weights in {self._path.parent} lack the tensor {name}. "
                "Download the model again."
            )
        path, stored = self._places[name]
        step = max(1, _NUMBERS_AT_ONCE // math.prod(shape[1:]))
        for start in range(0, shape[0], step):
            with _open(path) as file:
                header = file.get_slice(stored)
                if header.get_dtype() not in ("F32", "F16", "BF16"):
                    raise InputError(
                        f"{path.name}: {stored} is {header.get_dtype()}; "
                        "Heedmap reads bf16, f16 and f32 weights."
                    )
                if tuple(header.get_shape()) != shape:
                    raise InputError(
                        f"{path.name}: {stored} has the shape {header.get_shape()}, "
                        f"but the model's settings imply {list(shape)}."
                    )
                part = header[start : min(start + step, shape[0])]
            yield part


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
        pairs = zip(self.read_parts(head, shape), self.read_parts(embedding, shape), strict=True)
        if any((one.astype(np.float32) != other.astype(np.float32)).any() for one, other in pairs):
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


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    """The header's size is checked before anything large is read."""
    try:
        with path.open("rb") as raw:
            start = raw.read(64)
        refuse_lfs_pointer(path, start)
        if int.from_bytes(start[:8], "little") > _LARGEST_HEADER:
            raise InputError(
                f"{path} is not a safetensors file: its header is too large. Download it again."
            )
        with safe_open(path, framework="np") as file:
            yield file
    except SafetensorError as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Download it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
