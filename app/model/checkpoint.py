"""Reading config.json and the tensors of one or several safetensors files."""

import json
from pathlib import Path
from typing import Any, Protocol

import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, bfloat16)
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from app.errors import InputError
from app.model.config import Config
from app.model.families import read_config

_HEADER_LIMIT = 16 << 20
_JSON_LIMIT = 16 << 20
_LFS_POINTER = b"version https://git-lfs"


class Tensors(Protocol):
    """Where weights come from: files, or a seeded generator."""

    config: Config

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]: ...


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.config = read_config(_read_json(folder / "config.json"))
        self._files = {name: path for path in _weight_files(folder) for name in tensor_names(path)}

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        # A checkpoint of the bare model, without its output head, has no prefix on its names.
        stored = name if name in self._files else name.partition(".")[2]
        if stored not in self._files:
            raise InputError(
                f"The weights in {self._folder} lack the tensor {name}. Fetch the model again."
            )
        path = self._files[stored]
        # Opening the file for each tensor unmaps its pages again, which keeps peak memory low.
        with safe_open(path, framework="np") as file:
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
            tensor: NDArray[Any] = file.get_tensor(stored)
        return tensor


def tensor_names(path: Path) -> list[str]:
    """Check a safetensors file's header, before anything large is read, and list its tensors."""
    start = _read_start(path, len(_LFS_POINTER))
    if int.from_bytes(start[:8], "little") > _HEADER_LIMIT:
        raise InputError(f"{path} is not a safetensors file: its header is too large.")
    try:
        with safe_open(path, framework="np") as file:
            return list(file.keys())
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Fetch it again.") from error


def _weight_files(folder: Path) -> list[Path]:
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists():
        return [single]
    if index.exists():
        weight_map = _read_json(index).get("weight_map")
        if not isinstance(weight_map, dict):
            raise InputError(f"{index} has no weight_map.")
        return [folder / name for name in sorted({Path(str(n)).name for n in weight_map.values()})]
    if pickled := next(folder.glob("*.bin"), None):
        raise InputError(
            f"{folder} has {pickled.name} but no model.safetensors. Heedmap never opens pickled "
            "weights, which can run code. Convert them to safetensors."
        )
    raise InputError(f"{folder} has no model.safetensors.")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(_read_start(path, _JSON_LIMIT))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold a JSON object.")
    return fields


def _read_start(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if start.startswith(_LFS_POINTER):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return start
