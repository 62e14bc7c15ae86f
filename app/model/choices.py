"""The models to offer: the suggested ones, and others that are on this machine already."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from heedmap.errors import InputError
from heedmap.model import cache, folder, hub, ollama
from heedmap.model.checkpoint import read_folder_config


@dataclass(frozen=True)
class ModelChoice:
    name: str  # as --model takes it
    megabytes: float
    note: str
    path: Path | None  # its folder or its GGUF file; None if it is yet to be downloaded


def suggested_models() -> list[ModelChoice]:
    choices = [
        ModelChoice(one.name, one.megabytes, one.note, cache.find_snapshot(one.name))
        for one in hub.SUGGESTED
    ]
    if tiny := hub.built_in_folder():
        note = "Built in; tells simple stories, and knows little else"
        choices.append(ModelChoice(hub.BUILT_IN, _megabytes(*tiny.iterdir()), note, tiny))
    return choices


def other_models() -> list[ModelChoice]:
    """A GGUF file is listed unread, so its family may yet be refused."""
    suggested = {one.name for one in hub.SUGGESTED}
    choices = [
        ModelChoice(name, size / 1e6, "In the Hugging Face cache", cache.find_snapshot(name))
        for name, size in cache.cached_models().items()
        if name not in suggested and _is_supported(name)
    ]
    for model in ollama.models():
        choices.append(
            ModelChoice(model.name, _megabytes(model.weights), "From Ollama", model.weights)
        )
    for store in (".lmstudio/models", ".cache/lm-studio/models"):
        with suppress(OSError):
            for place in sorted(Path.home().glob(f"{store}/*/*/")):
                choices += _gguf_choices(place, "From LM Studio")
    return choices


def _gguf_choices(place: Path, note: str) -> list[ModelChoice]:
    choices = []
    for name in folder.gguf_models([path.name for path in place.iterdir() if path.is_file()]):
        with suppress(InputError):  # Some of its parts are yet to come.
            parts = folder.gguf_parts(place / name)
            choices.append(ModelChoice(str(parts[0]), _megabytes(*parts), note, parts[0]))
    return choices


def _is_supported(name: str) -> bool:
    with suppress(InputError):
        snapshot = cache.find_snapshot(name)
        return bool(snapshot and read_folder_config(snapshot))
    return False


def _megabytes(*paths: Path) -> float:
    return sum(path.stat().st_size for path in paths) / 1e6
