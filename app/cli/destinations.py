"""The files that a command will write: each must be possible, and none may be one that it reads."""

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from heedmap.errors import InputError
from heedmap.model.folder import SHARD_INDEX, SMALL_FILES
from heedmap.text.wording import shorten

_WRITTEN = ("save", "export", "out")
_MODELS = ("model", "against")
_READ = (
    "prompt_file",
    "messages",
    "prompts",
    "pairs",
    "tools",
    "inputs",
    "wording_file",
    "run",
    *_MODELS,
)
_MODEL_FILES = (*SMALL_FILES, SHARD_INDEX, "*.safetensors", "*.gguf")


def destinations(args: Namespace) -> list[Path]:
    return list(_paths(args, _WRITTEN))


def check_destinations(args: Namespace, also_read: Iterable[Path] = ()) -> None:
    if not destinations(args):
        return
    sources = list(_identities([*_paths(args, _READ), *_model_files(args), *also_read]))
    seen: set[str] = set()
    for path in destinations(args):
        try:
            found = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            found = None
        except OSError as error:
            raise InputError(f"Cannot write {shorten(str(path))}: {error.strerror}.") from error
        if found and path.is_file() and any(os.path.samestat(found, each) for each in sources):
            raise InputError(f"{path} is also an input, and would be lost. Choose another name.")
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} would be written twice. Give each output a name of its own.")
        seen.add(real)


def _model_files(args: Namespace) -> Iterator[Path]:
    """A model may be named by its folder, or by any one file in it."""
    for path in _paths(args, _MODELS):
        with suppress(OSError):
            folder = path.parent if path.is_file() else path
            yield from (file for names in _MODEL_FILES for file in folder.glob(names))


def _identities(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    """So that a link or another spelling of the path is no disguise."""
    for path in paths:
        with suppress(OSError):  # Whoever reads it says what is wrong.
            yield os.fstat(0) if str(path) == "-" else path.stat()


def _paths(args: Namespace, names: tuple[str, ...]) -> Iterator[Path]:
    for name in names:
        value = getattr(args, name, None) or []
        yield from map(Path, value if isinstance(value, list) else [value])
