"""Which files make a model, whether a folder has them, and a fingerprint of what they hold."""

import hashlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from app.errors import InputError
from app.model.text_files import read_settings, refuse_lfs_pointer

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
REQUIRED = ("config.json", "tokenizer.json")
OPTIONAL = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
    "chat_template.jinja",
)

_PICKLES = (".bin", ".pt", ".pth", ".ckpt")
_SAMPLES = 64
_SAMPLE_BYTES = 2**14


def require_model_files(model: str, names: Collection[str]) -> None:
    """Refuse a folder or a hub repository, given its file names, if it cannot be run."""
    require_checkpoint_files(model, names)
    if "tokenizer.json" not in names:
        raise InputError(f"{model} has no tokenizer.json. Choose a model that has one.")


def require_checkpoint_files(model: str, names: Collection[str]) -> None:
    if "config.json" not in names:
        raise InputError(f"{model} has no config.json, so it is not a model that Heedmap can read.")
    if WEIGHTS not in names and SHARD_INDEX not in names:
        if pickles := sorted(name for name in names if name.endswith(_PICKLES)):
            raise InputError(
                f"{model} has no {WEIGHTS}, only {pickles[0]}. Heedmap never loads such files, "
                "since they can run code. Choose a model with safetensors weights."
            )
        raise InputError(f"{model} has no {WEIGHTS}. Choose a model with safetensors weights.")


def file_names(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir() if path.is_file()}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or folder}: {error.strerror}.") from error


def weight_files(folder: Path) -> list[Path]:
    """Those of `weight_names`, all of which must be there."""
    paths = [folder / name for name in weight_names(folder)]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(f"{folder} lacks {missing[0]}, which {SHARD_INDEX} lists.")
    return paths


def weight_names(folder: Path) -> list[str]:
    """The one weights file, or the shards that the index lists."""
    index = folder / SHARD_INDEX
    if (folder / WEIGHTS).exists() or not index.exists():
        return [WEIGHTS]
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
    return shards


def fingerprint(folder: Path) -> str:
    """Check a model folder, and tell it from others without reading its gigabytes."""
    digest = hashlib.sha256()
    names = file_names(folder)
    require_model_files(str(folder), names)
    try:
        for name in (*REQUIRED, *(name for name in OPTIONAL if name in names)):
            digest.update(name.encode() + _sample(folder / name))
        for path in weight_files(folder):
            digest.update(_sample(path))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or folder}: {error.strerror}.") from error
    return digest.hexdigest()[:16]


def _sample(path: Path) -> bytes:
    """A file's size and evenly spread blocks of it; all of a file up to 1 MiB."""
    size = path.stat().st_size
    blocks = []
    with path.open("rb") as file:
        for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(offset)
            blocks.append(file.read(_SAMPLE_BYTES))
    sample = b"".join(blocks)
    refuse_lfs_pointer(path, sample)
    return size.to_bytes(8) + sample
