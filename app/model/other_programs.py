"""The GGUF models that Ollama and LM Studio keep on this machine."""

import os
import re
from pathlib import Path

from heedmap.errors import InputError
from heedmap.model.text_files import read_settings

OLLAMA_NAME = re.compile(r"\w[\w./-]+:\w[\w.-]*")  # the tag tells it from a hub name

_OLLAMA_WEIGHTS = "application/vnd.ollama.image.model"
_OLLAMA_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def ollama_models() -> dict[str, Path]:
    """The file of each, by the name that `ollama list` shows."""
    own = os.environ.get("OLLAMA_MODELS")
    # On Linux, Ollama's service has a home of its own.
    stores = [own] if own else ["~/.ollama/models", "/usr/share/ollama/.ollama/models"]
    found: dict[str, Path] = {}
    for store in (Path(store).expanduser() for store in stores):
        for manifest in _matching(store, "manifests/*/*/*/*"):
            host, owner, model, tag = manifest.parts[-4:]
            name = f"{host}/{owner}/{model}:{tag}".removeprefix("registry.ollama.ai/")
            if blob := _weights_blob(store, manifest):
                found.setdefault(name.removeprefix("library/"), blob)
    return found


def ollama_file(name: str) -> Path | None:
    return ollama_models().get(name) if OLLAMA_NAME.fullmatch(name) else None


def ollama_name(blob: Path) -> str | None:
    if not blob.name.startswith("sha256-"):
        return None
    return next((name for name, path in ollama_models().items() if path.samefile(blob)), None)


def lm_studio_models() -> list[Path]:
    stores = (Path.home() / ".lmstudio/models", Path.home() / ".cache/lm-studio/models")
    found = (path for store in stores for path in _matching(store, "*/*/*.gguf"))
    return [path for path in found if "mmproj" not in path.name]


def _matching(store: Path, pattern: str) -> list[Path]:
    try:
        return sorted(path for path in store.glob(pattern) if path.is_file())
    except OSError:
        return []


def _weights_blob(store: Path, manifest: Path) -> Path | None:
    """None also where the model has an adapter, without which it would be another model."""
    try:
        digests = {
            layer["mediaType"]: layer["digest"] for layer in read_settings(manifest)["layers"]
        }
        digest = digests[_OLLAMA_WEIGHTS]
        blob = store / "blobs" / digest.replace(":", "-")
        plain = not any(kind.endswith(".adapter") for kind in digests)
        return blob if plain and _OLLAMA_DIGEST.fullmatch(digest) and blob.is_file() else None
    except (InputError, OSError, LookupError, TypeError, AttributeError):
        return None
