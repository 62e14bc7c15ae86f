"""The models that Ollama keeps on this machine, with what their Modelfiles set."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from heedmap.errors import InputError
from heedmap.model.text_files import read_text

TAGGED_NAME = re.compile(r"\w[\w./:-]+:\w[\w.-]*")  # The tag tells it from a hub name.

_OWN_HOST = re.compile(r"^(?:registry\.ollama\.ai/|ollama\.com/)?(?:library/)?", re.IGNORECASE)
_LAYER = "application/vnd.ollama.image."
_Digest = Annotated[str, msgspec.Meta(pattern=r"^(sha256[:-][0-9a-fA-F]{64})?$")]
_Value = TypeVar("_Value")


class Turn(msgspec.Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str = ""


@dataclass(frozen=True)
class OllamaModel:
    name: str  # as `ollama list` shows it
    manifest: Path
    weights: Path
    system: str = ""
    messages: tuple[Turn, ...] = ()  # these come before the user's own
    template: str = ""  # in Go's template language
    stops: tuple[str, ...] = ()
    renderer: str = ""  # names a format in Ollama's code, which then replaces the template


class _Layer(msgspec.Struct, rename="camel"):
    media_type: str = ""
    digest: _Digest = ""


class _Manifest(msgspec.Struct):
    """A model's layers or, since Ollama 0.40, a list of one manifest for each of its runners."""

    layers: list[_Layer] | None = None
    config: _Layer | None = None
    manifests: list["_Manifest"] = []
    digest: _Digest = ""  # in a list: the blob that holds this manifest
    runner: str = ""


class _Config(msgspec.Struct):
    renderer: str = ""


class _Parameters(msgspec.Struct):
    stop: tuple[str, ...] = ()


def stores() -> list[Path]:
    """On Linux, Ollama's service has a home of its own."""
    own = os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'")
    places = [own] if own else ["~/.ollama/models", "/usr/share/ollama/.ollama/models"]
    return [Path(os.path.expanduser(place)) for place in places]  # noqa: PTH111 (never raises)


def models() -> list[OllamaModel]:
    """Those that can be read."""
    found = []
    for name, manifest in _manifests().items():
        with suppress(InputError):
            found.append(_read(name, manifest))
    return found


def find(name: str) -> OllamaModel | None:
    """As Ollama does: in any case of letters, and with :latest where there is no tag."""
    wanted = _OWN_HOST.sub("", name).casefold()
    for own, manifest in _manifests().items():
        if own.casefold() in (wanted, f"{wanted}:latest"):
            return _read(own, manifest)
    return None


def owner_of(blob: Path) -> OllamaModel | None:
    """The model whose weights these are, leaving out those that build on it with a prompt."""
    for model in models() if blob.name.startswith("sha256-") else ():
        if model.weights.samefile(blob) and not (model.system or model.messages):
            return model
    return None


def not_found(name: str) -> InputError:
    for store in stores():
        try:
            os.listdir(store)  # noqa: PTH208 (Path's reads nothing until it is iterated)
        except PermissionError:
            return InputError(
                f"Cannot look for “{name}” in {store}: permission is denied. Join the group that "
                "owns that folder, which is usually “ollama”."
            )
        except OSError:
            continue
    return InputError(
        f"There is no folder “{name}”, and Ollama has no such model in "
        f"{' or '.join(map(str, stores()))}. `ollama list` shows the names of those that it has; "
        "if it keeps them elsewhere, set OLLAMA_MODELS."
    )


def _manifests() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for store in stores():
        for layout in ("manifests-v2", "manifests"):  # Where both have a name, the first counts.
            with suppress(OSError):
                for path in sorted(filter(Path.is_file, store.glob(f"{layout}/*/*/*/*"))):
                    found.setdefault(
                        _OWN_HOST.sub("", "{}/{}/{}:{}".format(*path.parts[-4:])), path
                    )
    return found


def _read(name: str, path: Path) -> OllamaModel:
    def blob(digest: str) -> Path:
        return path.parents[4] / "blobs" / digest.replace(":", "-")

    manifest = _decode(path, _Manifest)
    for child in sorted(manifest.manifests, key=lambda child: child.runner != "llamacpp"):
        if child.runner != "mlx" and (child.layers or blob(child.digest).is_file()):
            manifest = child if child.layers else _decode(blob(child.digest), _Manifest)
            break
    kinds = [layer.media_type.removeprefix(_LAYER) for layer in manifest.layers or ()]
    blobs = dict(zip(kinds, (blob(layer.digest) for layer in manifest.layers or ()), strict=True))
    if obstacle := _obstacle(kinds, bool(manifest.manifests)):
        raise InputError(f"Ollama's {name} {obstacle}")
    if not blobs["model"].is_file():
        raise InputError(f"Ollama's {name} lacks its weights. Run `ollama pull {name}`.")
    config = blob(manifest.config.digest) if manifest.config else None
    template = blobs.get("template", blobs.get("prompt"))
    return OllamaModel(
        name,
        path,
        blobs["model"],
        read_text(blobs["system"]) if "system" in blobs else "",
        _decode(blobs["messages"], tuple[Turn, ...]) if "messages" in blobs else (),
        read_text(template) if template else "",
        _decode(blobs["params"], _Parameters).stop if "params" in blobs else (),
        _decode(config, _Config).renderer if config and config.is_file() else "",
    )


def _obstacle(kinds: list[str], is_list: bool) -> str | None:
    if "adapter" in kinds:
        return (
            "has an ADAPTER, which Heedmap cannot apply to a GGUF file. Give the adapter's own "
            "folder, as peft saved it."
        )
    if "tensor" in kinds or is_list:
        return "is here only in the form for MLX. Pull one of its GGUF tags, or give its hub name."
    if "model" not in kinds:
        return "has no weights on this machine, as is so for a cloud model. Choose a local one."
    if kinds.count("model") > 1:
        return "is stored in several parts. Give its hub name, or a GGUF file of it."
    return None


def _decode(path: Path, kind: type[_Value]) -> _Value:
    try:
        return msgspec.json.decode(read_text(path), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"Ollama's {path} cannot be read ({error}). Pull or create the model again."
        ) from error
