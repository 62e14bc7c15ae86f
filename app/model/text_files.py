"""Reading the JSON and template files of a model folder, with errors that name them."""

import json
from pathlib import Path
from typing import Any

from heedmap.errors import InputError
from heedmap.files import reading_file

_LFS_POINTER = b"version https://git-lfs"
_LARGEST_BYTES = 64 * 2**20


def refuse_lfs_pointer(path: Path, first_bytes: bytes) -> None:
    """A clone made without Git LFS holds a few lines of text in place of each large file."""
    if first_bytes.startswith(_LFS_POINTER):
        raise InputError(f"{path} is only a Git LFS pointer. Run `git lfs pull` in its folder.")


def read_text(path: Path) -> str:
    """A model's text file, or an error that names it and says what is wrong with it."""
    with reading_file(path):
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"{path} is too large to be a model's {path.name}.")
        data = path.read_bytes()
    refuse_lfs_pointer(path, data)
    try:
        return data.decode(json.detect_encoding(data))  # as `json.loads` does, for any BOM
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is cut off, or is not UTF-8 text. Download the model again."
        ) from error


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object; an empty one where the model has no such file."""
    if not path.exists():
        return {}
    try:
        settings = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is cut off or damaged ({error}). Correct its JSON, or download it again."
        ) from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} does not hold a JSON object. Download the model again.")
    return settings
