"""From a model's name, or its path, to its files on this machine."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from heedmap.errors import InputError
from heedmap.files import resource
from heedmap.model import folder, ollama
from heedmap.model.cache import find_snapshot, unknown_files
from heedmap.model.matrix import Format
from heedmap.model.ollama import OllamaModel
from heedmap.model.revision import Stamp, fingerprint, stamp
from heedmap.model.text_files import read_settings
from heedmap.model.unavailable import ModelUnavailable as ModelUnavailable
from heedmap.progress import SILENT, Reporter

GPU_DEFAULT = "Qwen/Qwen2.5-0.5B-Instruct"
CPU_DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILT_IN = "tiny"

_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_HUB_URL = re.compile(
    r"(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|hf://(?:models/)?)"
    r"(?P<name>[^/?#]+(?:/(?!(?:tree|blob|resolve)/)[^/?#]+)?)"
    r"(?:/(?:tree|blob|resolve)/(?P<branch>[^/?#]+))?.*",
    re.IGNORECASE,
)
Vet = Callable[[Path], object]


@dataclass(frozen=True)
class Suggestion:
    name: str
    megabytes: int  # to download
    million_weights: int
    note: str
    chats: bool = True
    format: Format = "bf16"


SUGGESTED = (
    Suggestion(CPU_DEFAULT, 270, 134, "Quick on any machine; the default on a CPU"),
    Suggestion(
        "HuggingFaceTB/SmolLM2-360M-Instruct", 730, 362, "Better answers, still fine on a CPU"
    ),
    Suggestion(GPU_DEFAULT, 1000, 494, "Many languages; the default on a GPU"),
    Suggestion("Qwen/Qwen3-0.6B", 1520, 596, "A newer Qwen, run with thinking off"),
    Suggestion(
        "openai-community/gpt2",
        550,
        124,
        "Completion only; the model most papers study",
        False,
        "f32",
    ),
    Suggestion(
        "EleutherAI/pythia-70m", 170, 70, "Completion only; made for research", False, "f16"
    ),
)


@dataclass(frozen=True)
class ModelFiles:
    """Where a model's files lie.

    `revision` is the hub's commit or, for files on this machine, a digest of them.
    """

    name: str
    folder: Path
    revision: str
    adapter: Path | None = None  # the folder of a LoRA adapter for the weights in `folder`
    gguf: Path | None = None  # the file in `folder` that holds the model, or its first part
    watched: tuple[Path, ...] = field(default=(), compare=False)
    seen: Stamp = field(default=(), compare=False)
    ollama: OllamaModel | None = None

    def changed(self) -> bool:
        """Whether a file was written, added or removed since they were found. It reads none."""
        return stamp(self.watched) != self.seen


def _accept(folder: Path) -> None:
    """Vets nothing."""


def locate(name: str, reporter: Reporter = SILENT, vet: Vet = _accept) -> ModelFiles:
    """Find a model by its path, its hub name or its page there. Download it if it is not here.

    A download first fetches the small files and calls `vet` with their folder, so that a model
    which cannot run is refused before its weights are fetched.
    """
    return _with_base(_locate_own_files(name, reporter, vet), reporter, vet)


def locate_again(name: str, reporter: Reporter = SILENT) -> ModelFiles:
    """By the name that `locate` gave it. A folder that has since taken that name is no match."""
    if Path(name).is_absolute():
        return locate(name, reporter)
    return _with_base(_locate_by_name(name, reporter, _accept), reporter, _accept)


def _with_base(files: ModelFiles, reporter: Reporter, vet: Vet) -> ModelFiles:
    if files.adapter is None or folder.has_weights(folder.file_names(files.folder)):
        return files
    base = _locate_base(files, reporter, vet)
    return replace(
        files,
        folder=base.folder,
        revision=f"{files.revision[:16]}+{base.revision[:16]}",
        watched=files.watched + base.watched,
        seen=files.seen + base.seen,
    )


def is_cached(name: str) -> bool:
    """Whether the model's own files are on this machine."""
    try:
        return bool(_existing_path(name) or _built_in(name) or _snapshot(name) or ollama.find(name))
    except InputError:
        return False


def ollama_model(name: str | None) -> OllamaModel | None:
    """The model of this name, if it is Ollama's. A path or a cached model comes first."""
    if name is None or _existing_path(name) or _built_in(name) or _snapshot(name):
        return None
    return ollama.find(name)


def _snapshot(name: str) -> Path | None:
    with suppress(InputError):
        return find_snapshot(_hub_name(name))
    return None


def is_model(path: Path) -> bool:
    """Whether `path` is meant as a model: its folder, one of its files, or a GGUF file."""
    try:
        if path.is_dir():
            return any(map(folder.is_weights_file, folder.file_names(path)))
        return folder.is_gguf(path) or (folder.is_model_file(path.name) and is_model(path.parent))
    except InputError:  # such as a Git LFS pointer, which loading explains
        return folder.is_weights_file(path.name)
    except OSError:
        return False


def is_hub_address(text: str) -> bool:
    return bool(_HUB_URL.fullmatch(text))


def built_in_folder() -> Path | None:
    return _existing_path(str(resource("models") / BUILT_IN))


def _locate_own_files(name: str, reporter: Reporter, vet: Vet) -> ModelFiles:
    if path := _existing_path(name):
        owner = ollama.owner_of(path)
        return _ollama_files(owner, reporter) if owner else _local_files(path, reporter)
    return _locate_by_name(name, reporter, vet)


def _locate_by_name(name: str, reporter: Reporter, vet: Vet) -> ModelFiles:
    if path := _built_in(name):
        return replace(_local_files(path, reporter), name=name)
    if not _snapshot(name) and (model := ollama.find(name)):
        return _ollama_files(model, reporter)
    name = _hub_name(name)
    snapshot = find_snapshot(name)
    only_continues = any(one.name == name and not one.chats for one in SUGGESTED)
    if snapshot is None or (not only_continues and unknown_files(snapshot)):
        from heedmap.model import download  # Slow to import, and seldom needed.

        if snapshot is None:
            snapshot = download.download(name, reporter, vet)
        else:
            download.complete(name, snapshot, reporter)
    adapter = snapshot if (snapshot / folder.ADAPTER_CONFIG).exists() else None
    return ModelFiles(name, snapshot, snapshot.name, adapter)


def _ollama_files(model: OllamaModel, reporter: Reporter) -> ModelFiles:
    files = _local_files(model.weights, reporter)
    watched = (*files.watched, model.manifest)
    return replace(files, name=model.name, ollama=model, watched=watched, seen=stamp(watched))


def _local_files(path: Path, reporter: Reporter) -> ModelFiles:
    gguf = folder.find_gguf(path)
    if gguf:
        parts = tuple(folder.gguf_parts(gguf))
        seen, revision = stamp(parts), fingerprint([], parts, reporter)
        return ModelFiles(str(gguf), gguf.parent, revision, None, gguf, parts, seen)
    given = path
    if not path.is_dir():
        if not folder.is_model_file(path.name):
            raise InputError(f"{path} is a file. Give a GGUF file, or a model's folder.")
        path = path.parent
    names = folder.file_names(path)
    folder.require_model_files(str(path), names)
    small, weights = folder.small_names(names), folder.weight_files(path)
    if given.suffix == ".safetensors" and given not in (path, *weights):
        raise InputError(
            f"The model in {path} has its weights in {weights[0].name}, and not in {given.name}. "
            f"Put that file in a copy of the folder, as {folder.WEIGHTS}."
        )
    possible = (*folder.SMALL_FILES, folder.WEIGHTS, folder.SHARD_INDEX)
    watched = (*(path / name for name in possible), *weights)
    seen = stamp(watched)
    revision = fingerprint([path / name for name in small], weights, reporter)
    adapter = path if folder.ADAPTER_CONFIG in names else None
    return ModelFiles(str(path), path, revision, adapter, None, watched, seen)


def _locate_base(adapter: ModelFiles, reporter: Reporter, vet: Vet) -> ModelFiles:
    from heedmap.model.adapter import read_adapter_settings

    named = read_adapter_settings(adapter.folder).base_model_name_or_path
    advice = (
        f"The base is named by base_model_name_or_path in {adapter.folder / folder.ADAPTER_CONFIG}."
    )
    if not named:
        raise InputError(f"{adapter.name} is a LoRA adapter that names no base model. {advice}")
    # A relative path was written from where training ran, which is often the folder above.
    places = (Path(), adapter.folder, adapter.folder.parent)
    near = (_existing_path(str(place / named)) for place in places)

    def vet_base(base: Path) -> None:
        _refuse_rounded_base(base, named)
        vet(base)

    try:
        found = next((path for path in near if path not in (None, adapter.folder)), named)
        base = _locate_own_files(str(found), reporter, vet_base)
        if base.adapter or base.gguf:
            raise InputError("It is not a folder of plain safetensors weights.")
        _refuse_rounded_base(base.folder, named)
    except InputError as error:
        raise InputError(
            f"{adapter.name} is a LoRA adapter for {named[:200]}. {error} {advice}"
        ) from error
    return base


def _refuse_rounded_base(base: Path, name: str) -> None:
    """QLoRA trains on a rounded copy, and its adapter is meant for the original too."""
    if read_settings(base / "config.json").get("quantization_config"):
        original = re.sub(r"(?i)(-unsloth)?-(bnb-[48]bit|awq|gptq(-int[48])?|fp8)$", "", name)
        example = f", such as {original[:200]}" if original != name else ""
        raise InputError(
            "That is a quantised copy (its config.json has quantization_config), which Heedmap "
            f"cannot read. Name the model that it was made from as the base{example}."
        )


def _hub_name(given: str) -> str:
    name = given
    if url := _HUB_URL.fullmatch(given.strip()):
        name = url["name"].removesuffix(".git")
        if url["branch"] not in (None, "main"):
            raise InputError(
                f"Heedmap downloads only a model's main branch. Fetch this one with `hf download "
                f"{name} --revision {url['branch']}`, and give the folder that it prints."
            )
    elif folder.is_model_file(Path(name).name):
        raise InputError(f"There is no file “{given}”. Check its name, and the folder you are in.")
    if ollama.TAGGED_NAME.fullmatch(name):
        raise ollama.not_found(given)
    if not _HUB_NAME.fullmatch(name):
        raise InputError(
            f"There is no folder “{given}”, and it is not a hub name like {CPU_DEFAULT}."
        )
    return name


def _built_in(name: str) -> Path | None:
    return built_in_folder() if name == BUILT_IN else None


def _existing_path(name: str) -> Path | None:
    try:
        path = Path(name).expanduser()
        if not (name and path.exists()):
            return None
        # A file in the hub's cache is a link, whose target has neither its name nor its siblings.
        return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    except (OSError, RuntimeError, ValueError):  # An overlong name, or an unknown user's home.
        return None
