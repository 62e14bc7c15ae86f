"""The standard Hugging Face cache, read without huggingface_hub, which is slow to import."""

import os
from pathlib import Path

from app.errors import InputError
from app.model.folder import REQUIRED, weight_names

# Optional, but a cache that merely lacks it would silently lose the chat template.
TEMPLATE_HOLDER = "tokenizer_config.json"


def cache_folder() -> Path:
    setting = os.environ.get
    home = setting("HF_HOME") or Path(setting("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    return Path(os.path.expandvars(folder)).expanduser()


def find_snapshot(name: str) -> Path | None:
    """A commit of the model with all its files here: `main` if that is whole, else the newest."""
    repository = cache_folder() / f"models--{name.replace('/', '--')}"
    reference = repository / "refs" / "main"
    try:
        main = reference.read_text(errors="replace").strip() if reference.exists() else None
        whole = filter(is_whole, (repository / "snapshots").iterdir())
        return max(whole, key=lambda path: (path.name == main, path.stat().st_mtime), default=None)
    except OSError:
        return None


def cached_models() -> dict[str, int]:
    """Each hub model that is here whole, with the bytes of its weights."""
    folders = sorted(cache_folder().glob("models--*"))
    names = (folder.name.removeprefix("models--").replace("--", "/") for folder in folders)
    return {
        name: sum((snapshot / file).stat().st_size for file in weight_names(snapshot))
        for name in names
        if (snapshot := find_snapshot(name))
    }


def is_whole(snapshot: Path) -> bool:
    try:
        names = [*REQUIRED, *weight_names(snapshot)]
    except InputError:
        return False
    if not (snapshot / TEMPLATE_HOLDER).is_file():
        from huggingface_hub import try_to_load_from_cache

        name = snapshot.parents[1].name.removeprefix("models--").replace("--", "/")
        if try_to_load_from_cache(name, TEMPLATE_HOLDER, cache_folder(), snapshot.name) is None:
            return False  # The library has no record that the hub lacks it.
    return all((snapshot / file).is_file() for file in names)
