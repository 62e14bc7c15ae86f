"""Reading config.json and the tensors of one or several safetensors files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from app.errors import InputError
from app.model.config import Config
from app.model.families import FAMILIES, read_config
from app.model.folder import file_names, require_checkpoint_files, weight_files
from app.model.text_files import read_settings, refuse_lfs_pointer

_LARGEST_HEADER = 16 << 20
_NUMBERS_AT_ONCE = 1 << 23
_ROWS_COMPARED = 256


class Tensors(Protocol):
    """Where weights come from: files, or a seeded generator."""

    config: Config

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]: ...


def read_folder_config(folder: Path) -> Config:
    return read_config(read_settings(folder / "config.json"))


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        require_checkpoint_files(str(folder), file_names(folder))
        self._folder = folder
        self.config = read_folder_config(folder)
        self._files: dict[str, Path] = {}
        for path in weight_files(folder):
            with _open(path) as file:
                self._files |= dict.fromkeys(file.keys(), path)
        self._refuse_unread_layers()
        self._refuse_false_tie()

    def read(self, name: str, shape: tuple[int, ...], rows: int | None = None) -> NDArray[Any]:
        """With `rows`, only that many from the top."""
        stored = self._stored_name(name)
        if stored is None:
            raise InputError(
                f"The weights in {self._folder} lack the tensor {name}. Download the model again."
            )
        path = self._files[stored]
        # Opening the file for each tensor, and for each part of a large one, unmaps its pages
        # again, which keeps peak memory low.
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
                    f"but config.json implies {list(shape)}."
                )
            count = shape[0] if rows is None else min(rows, shape[0])
            step = max(1, _NUMBERS_AT_ONCE // math.prod(shape[1:]))
            top: NDArray[Any] = header[: min(step, count)]
        if count <= step:
            return top
        tensor = np.empty((count, *shape[1:]), top.dtype)
        tensor[:step] = top
        for start in range(step, count, step):
            part = slice(start, min(start + step, count))
            with _open(path) as file:
                tensor[part] = file.get_slice(stored)[part]
        return tensor

    def _stored_name(self, name: str) -> str | None:
        # A checkpoint of the bare model, without its output head, has no prefix on its names.
        return next((one for one in (name, name.partition(".")[2]) if one in self._files), None)

    def _refuse_unread_layers(self) -> None:
        names, layers = FAMILIES[self.config.family].names, self.config.layers
        above = f"{names.prefix}{names.layer.format(layers)}{names.attention_norm}.weight"
        if stored := self._stored_name(above):
            raise InputError(
                f"The weights in {self._folder} have {stored}, but config.json ends at layer "
                f"{layers - 1}. They belong to different models."
            )

    def _refuse_false_tie(self) -> None:
        """Some tied checkpoints store the head as well. If it differs, only one can be right."""
        config, names = self.config, FAMILIES[self.config.family].names
        head, shape = f"{names.head}.weight", (config.vocabulary, config.width)
        if not config.tied or head not in self._files:
            return
        rows = min(config.vocabulary, _ROWS_COMPARED)
        embedding = self.read(f"{names.prefix}{names.embedding}.weight", shape, rows)
        if (self.read(head, shape, rows) != embedding).any():
            raise InputError(
                f"config.json ties the output head to the embedding, but {head} differs from it. "
                "Set tie_word_embeddings to false there."
            )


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
