"""From a model's name, or a folder, to its files on this machine."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from app.errors import InputError
from app.model.cache import find_snapshot
from app.model.folder import fingerprint
from app.model.unavailable import ModelUnavailable as ModelUnavailable
from app.progress import SILENT, Reporter

GPU_DEFAULT = "Qwen/Qwen2.5-0.5B-Instruct"
CPU_DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"

_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


@dataclass(frozen=True)
class Suggestion:
    name: str
    megabytes: int
    note: str


SUGGESTED = (
    Suggestion(CPU_DEFAULT, 270, "Quick on any machine; the default on a CPU"),
    Suggestion("HuggingFaceTB/SmolLM2-360M-Instruct", 730, "Better answers, still fine on a CPU"),
    Suggestion(GPU_DEFAULT, 1000, "Many languages; the default on a GPU"),
    Suggestion("Qwen/Qwen3-0.6B", 1520, "A newer Qwen, run with thinking off"),
    Suggestion("openai-community/gpt2", 550, "Completion only; the model most papers study"),
)


@dataclass(frozen=True)
class ModelFiles:
    """`revision` is the hub's commit or, for a folder, a fingerprint of its contents."""

    name: str
    folder: Path
    revision: str


def locate(
    name_or_folder: str,
    reporter: Reporter = SILENT,
    vet: Callable[[Path], object] = lambda folder: None,
) -> ModelFiles:
    """Find a model, and download it only if it is not here.

    A download first fetches the small files and calls `vet` with their folder, so that a model
    which cannot run is refused before its weights are fetched.
    """
    if path := _existing_path(name_or_folder):
        if not path.is_dir():
            raise InputError(f"{name_or_folder} is a file. Give the folder that holds the model.")
        return ModelFiles(str(path), path, fingerprint(path))
    if not _HUB_NAME.fullmatch(name_or_folder):
        raise InputError(
            f"There is no folder “{name_or_folder}”, and it is not a hub name like {CPU_DEFAULT}."
        )
    snapshot = find_snapshot(name_or_folder)
    if snapshot is None:
        from app.model.download import download  # Slow to import, and seldom needed.

        snapshot = download(name_or_folder, reporter, vet)
    return ModelFiles(name_or_folder, snapshot, snapshot.name)


def is_cached(name: str) -> bool:
    """Whether `locate` would do without the network."""
    return bool(_existing_path(name) or (_HUB_NAME.fullmatch(name) and find_snapshot(name)))


def _existing_path(name: str) -> Path | None:
    try:
        path = Path(name).expanduser()
        return path.resolve() if name and path.exists() else None
    except (OSError, RuntimeError):  # An overlong name, or the home of an unknown user.
        return None
