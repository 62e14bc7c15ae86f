"""The standard Hugging Face cache, read without huggingface_hub, which is slow to import."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from heedmap import files
from heedmap.errors import InputError
from heedmap.model import folder
from heedmap.model.text_files import read_settings


def hub_cache_folder() -> Path:
    setting = os.environ.get
    home = setting("HF_HOME") or Path(setting("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    path = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    return Path(os.path.expandvars(path)).expanduser()


def repository_folder(name: str) -> Path:
    return hub_cache_folder() / f"models--{name.replace('/', '--')}"


def find_snapshot(name: str) -> Path | None:
    """A commit of the model that can run: `main` if that can, else the newest."""
    repository = repository_folder(name)
    reference = repository / "refs" / "main"
    try:
        main = reference.read_text(errors="replace").strip() if reference.exists() else None
        whole = filter(can_run, (repository / "snapshots").iterdir())
        return max(whole, key=lambda path: (path.name == main, path.stat().st_mtime), default=None)
    except OSError:
        return None


def cached_models() -> dict[str, int]:
    """Each hub model that is here whole, with the bytes of its weights."""
    paths = sorted(hub_cache_folder().glob("models--*"))
    names = (path.name.removeprefix("models--").replace("--", "/") for path in paths)
    return {
        name: sum(path.stat().st_size for path in folder.weight_files(snapshot))
        for name in names
        if (snapshot := find_snapshot(name))
    }


def can_run(snapshot: Path) -> bool:
    try:
        folder.require_model_files(str(snapshot), folder.file_names(snapshot))
        folder.weight_files(snapshot)
    except InputError:
        return False
    return True


def may_lack_files(snapshot: Path) -> bool:
    """Whether the hub may have an optional file, such as the chat template, that is not here.

    Other programs fill the same cache, each with only the files that it needs.
    """
    wanted = ["tokenizer_config.json", "generation_config.json"]
    if not has_template(snapshot):
        wanted.append("chat_template.jinja")
    return not all((snapshot / name).is_file() or is_absent(snapshot, name) for name in wanted)


def has_template(snapshot: Path) -> bool:
    in_config = read_settings(snapshot / "tokenizer_config.json").get("chat_template")
    return bool(in_config) or (snapshot / "chat_template.jinja").exists()


def is_absent(snapshot: Path, name: str) -> bool:
    """Whether the hub is known to lack this file."""
    return (_absent_folder(snapshot) / name).exists()


def note_absent(snapshot: Path, listed: Collection[str]) -> None:
    """Record which optional files the hub lacks.

    In the cache's own way. The library does so only after a 404, and not from every mirror.
    """
    with suppress(OSError):
        for name in set(folder.OPTIONAL) - set(listed):
            _absent_folder(snapshot).mkdir(parents=True, exist_ok=True)
            (_absent_folder(snapshot) / name).touch()


def clear_abandoned_downloads() -> None:
    """A killed download leaves a part, with a random name, that the library never uses again."""
    for part in hub_cache_folder().glob("models--*/blobs/*.????????.incomplete"):
        with suppress(OSError):
            finished = part.with_name(part.name.partition(".")[0]).exists()
            if finished or time.time() - part.stat().st_mtime > files.ABANDONED_SECONDS:
                part.unlink()


def _absent_folder(snapshot: Path) -> Path:
    return snapshot.parents[1] / ".no_exist" / snapshot.name
