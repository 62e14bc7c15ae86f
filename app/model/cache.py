"""What the standard Hugging Face cache holds, found without the hub's slow-to-import client."""

from pathlib import Path

from huggingface_hub import constants

from heedmap.errors import InputError
from heedmap.model import folder
from heedmap.model.text_files import read_settings


def hub_cache_folder() -> Path:
    return Path(constants.HF_HUB_CACHE)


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


def unknown_files(snapshot: Path) -> list[str]:
    """The optional files, such as the chat template, that are not here and that the hub may have.

    Other programs fill the same cache, each with only the files that it needs.
    """
    wanted = ["tokenizer_config.json", "generation_config.json"]
    if not read_settings(snapshot / "tokenizer_config.json").get("chat_template"):
        wanted.append("chat_template.jinja")
    # The library keeps a commit's list of files, or a mark for each file that it did not find.
    listed = read_settings(snapshot.parents[1] / "trees" / f"{snapshot.name}.json").get("files")
    absent = snapshot.parents[1] / ".no_exist" / snapshot.name
    return [
        name
        for name in wanted
        if name in (listed or wanted)
        and not ((snapshot / name).exists() or (absent / name).exists())
    ]
