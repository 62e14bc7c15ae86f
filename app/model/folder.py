"""Which files make a model, and whether a folder has them."""

import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from heedmap.errors import InputError
from heedmap.files import reading_file
from heedmap.model.text_files import read_settings, refuse_lfs_pointer

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
REQUIRED = ("config.json", "tokenizer.json")
OPTIONAL = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
    "chat_template.jinja",
)
OLDER_TOKENIZER = ("vocab.json", "merges.txt", "added_tokens.json")  # the last is optional
SMALL_FILES = (*REQUIRED, *OPTIONAL, *OLDER_TOKENIZER, ADAPTER_CONFIG)

_GGUF_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf", re.DOTALL)
_PICKLES = (".bin", ".pt", ".pth", ".ckpt")


def small_names(names: Collection[str]) -> list[str]:
    """Of a model's files, those that are read beside its weights."""
    unread = OLDER_TOKENIZER if "tokenizer.json" in names else ()
    return [name for name in SMALL_FILES if name in names and name not in unread]


def has_weights(names: Collection[str]) -> bool:
    return "config.json" in names and (WEIGHTS in names or SHARD_INDEX in names)


def has_tokenizer(names: Collection[str]) -> bool:
    return "tokenizer.json" in names or all(name in names for name in OLDER_TOKENIZER[:2])


def is_weights_file(name: str) -> bool:
    pickled = name.startswith(("pytorch_model", "adapter_model")) and name.endswith(".bin")
    return pickled or name.lower().endswith((".safetensors", ".gguf"))


def is_model_file(name: str) -> bool:
    return name in (*REQUIRED, ADAPTER_CONFIG, SHARD_INDEX) or is_weights_file(name)


def require_model_files(model: str, names: Collection[str]) -> None:
    """Refuse a folder or a hub repository, given its file names, if it cannot be run."""
    if ADAPTER_CONFIG in names or ADAPTER_WEIGHTS in names:
        if ADAPTER_CONFIG not in names:
            raise InputError(f"{model} has {ADAPTER_WEIGHTS}, but no {ADAPTER_CONFIG}. Add it.")
        _require_safetensors(model, names, ADAPTER_WEIGHTS)
        if not has_weights(names):
            return
    require_checkpoint_files(model, names)
    require_tokenizer_files(model, names)


def require_checkpoint_files(model: str, names: Collection[str]) -> None:
    gguf = gguf_models(names)
    if gguf and not has_weights(names):
        raise InputError(
            f"{model} has its weights in GGUF files, such as {gguf[0]}. Give the path of one "
            "such file on this machine."
        )
    if "config.json" not in names:
        raise InputError(f"{model} has no config.json, so it is not a model that Heedmap can read.")
    if SHARD_INDEX not in names:
        _require_safetensors(model, names, WEIGHTS)


def require_tokenizer_files(model: str, names: Collection[str]) -> None:
    if has_tokenizer(names):
        return
    if others := [name for name in ("tokenizer.model", "vocab.txt") if name in names]:
        raise InputError(
            f"{model} has no tokenizer.json, only {others[0]}. With transformers and sentencepiece "
            "installed, this writes one into the model's folder: "
            "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"
        )
    raise InputError(
        f"{model} has no tokenizer.json. Copy it into the folder, with tokenizer_config.json and "
        "any chat_template.jinja, from the model that this one was trained from; or call "
        "tokenizer.save_pretrained on the folder."
    )


def _require_safetensors(model: str, names: Collection[str], wanted: str) -> None:
    if wanted in names:
        return
    if pickles := sorted(name for name in names if name.endswith(_PICKLES)):
        pickle = max(pickles, key=lambda name: "model" in name)
        raise InputError(
            f"{model} has no {wanted}, only {pickle}. Heedmap never loads such files, "
            "since they can run code. Choose a model with safetensors weights."
        )
    raise InputError(f"{model} has no {wanted}. Choose a model with safetensors weights.")


def file_names(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir() if path.is_file()}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or folder}: {error.strerror}.") from error


def is_gguf(path: Path) -> bool:
    """Whether this is a GGUF file. By its first bytes, since Ollama's files have no suffix."""
    if not path.is_file():
        return False
    with reading_file(path), path.open("rb") as file:
        start = file.read(64)
    if path.suffix.lower() == ".gguf":
        refuse_lfs_pointer(path, start)
        return True
    return start.startswith(b"GGUF") and b"\0" in start[4:8]  # its version; no text starts so


def find_gguf(path: Path) -> Path | None:
    """`path` itself, or the only GGUF model in a folder that holds no other."""
    if not path.is_dir():
        return gguf_parts(path)[0] if is_gguf(path) else None
    names = file_names(path)
    found = gguf_models(names)
    if len(found) != 1 or has_weights(names) or ADAPTER_CONFIG in names:
        return None
    return gguf_parts(path / found[0])[0]


def gguf_parts(path: Path) -> list[Path]:
    """All the files of its model, in order, as llama-gguf-split names them."""
    if not (part := _GGUF_PART.fullmatch(path.name)) or not int(part[3]):
        return [path]
    numbers = range(1, int(part[3]) + 1)
    parts = [path.with_name(f"{part[1]}-{number:05}-of-{part[3]}.gguf") for number in numbers]
    if missing := [one.name for one in parts if not one.is_file()]:
        raise InputError(
            f"{path} is one of {len(parts):,} parts of a model, and {missing[0]} is not beside "
            "it. Download every part into one folder."
        )
    return parts


def gguf_models(names: Collection[str]) -> list[str]:
    """One name for each model. Its part for images, named mmproj, is no model."""
    models: dict[str, str] = {}
    for name in sorted(names):
        if name.lower().endswith(".gguf") and "mmproj" not in name:
            models.setdefault(_GGUF_PART.sub(r"\1", name), name)
    return list(models.values())


def weight_files(folder: Path) -> list[Path]:
    """Those of `weight_names`, all of which must be there."""
    paths = [folder / name for name in weight_names(folder, file_names(folder))]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(f"{folder} lacks {missing[0]}, which {SHARD_INDEX} lists.")
    return paths


def weight_names(folder: Path, names: Collection[str]) -> list[str]:
    """Among `names`: the one weights file or the shards that the index lists, then an adapter's."""
    adapter = [ADAPTER_WEIGHTS] if ADAPTER_CONFIG in names else []
    if not has_weights(names):
        return adapter
    if WEIGHTS in names:
        return [WEIGHTS, *adapter]
    index = folder / SHARD_INDEX
    weight_map = read_settings(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise InputError(f"{index} has no weight_map. Download the model again.")
    shards = sorted({str(shard) for shard in weight_map.values()})
    for shard in shards:
        if (
            PurePosixPath(shard).name != shard
            or "\\" in shard
            or not shard.endswith(".safetensors")
        ):
            raise InputError(f"{index} lists {shard}, which is not a safetensors file beside it.")
    return shards + adapter
