"""What the window keeps between starts, and its JSON file. Fields are added, never renamed."""

import json
import types
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from app.engine.sampling import GREEDY, Sampling
from app.errors import HeedmapError
from app.figures.output import Paper
from app.files import atomic_write
from app.runs.model import ModelOptions
from app.runs.results import Method, Unit
from app.runs.run import DEFAULT_MAX_TOKENS
from app.text.conversation import Conversation

FORMAT = 1
ThemeChoice = Literal["system", "light", "dark"]
_DEFAULT_MODEL, _DEFAULT_PAPER = ModelOptions(), Paper()


@dataclass(frozen=True)
class Stored:
    draft: Conversation | None = None  # None until the first start has set an example
    held_answer: str | None = None
    compared: tuple[Conversation, ...] = ()  # both wordings, while a comparison is open
    wordings: tuple[Conversation, ...] = ()  # newest first
    model: ModelOptions = _DEFAULT_MODEL
    max_tokens: int = DEFAULT_MAX_TOKENS
    sampling: Sampling = GREEDY
    unit: Unit | None = None
    method: Method = "delete"
    live: bool = True
    steer: bool = True
    theme: ThemeChoice = "system"
    fold: bool = True
    hide_sinks: bool = True
    by_value: bool = False
    tab: int = 0
    layout: tuple[tuple[str, ...], ...] = ()  # pairs of a name and Qt's own bytes, in base64
    paper: Paper = _DEFAULT_PAPER
    recent: tuple[str, ...] = ()
    folder: str = ""  # of the last file opened or written
    gpu_in_use: bool = False  # still set at a start, it tells of a crash


def read_stored(path: Path) -> tuple[Stored, bool]:
    """All that can be read, and whether that was the whole file."""
    try:
        found = json.loads(path.read_bytes())
    except FileNotFoundError:
        return Stored(), True
    except (OSError, ValueError, RecursionError):
        return Stored(), False
    if not isinstance(found, dict):
        return Stored(), False
    whole = found.pop("format", None) == FORMAT
    kinds, values = get_type_hints(Stored), {}
    for name, value in found.items():
        try:
            values[name] = _typed(value, kinds[name])
        except (KeyError, TypeError, HeedmapError):
            whole = False
    return Stored(**values), whole


def write_stored(stored: Stored, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HeedmapError(f"Cannot make {path.parent}: {error.strerror}.") from error
    written = asdict(stored) | {"draft": stored.draft and _wording(stored.draft)}
    written |= {
        name: list(map(_wording, getattr(stored, name))) for name in ("compared", "wordings")
    }
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **written}, indent=1), "ascii")


def _wording(conversation: Conversation) -> dict[str, Any]:
    return {"text": conversation.text, "system": conversation.system, **asdict(conversation)}


def _typed(value: Any, kind: Any) -> Any:
    """A JSON value as this type, or a TypeError."""
    origin, options = get_origin(kind), get_args(kind)
    if kind is Conversation and isinstance(value, dict) and "messages" not in value:
        return Conversation.of(
            _typed(value.get("text"), str),
            _typed(value.get("raw", False), bool),
            _typed(value.get("system"), str | None),
        )
    if origin in (Union, types.UnionType):
        return None if value is None else _typed(value, options[0])
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(item, options[0]) for item in value)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        kinds, names = get_type_hints(kind), [field.name for field in fields(kind)]
        return kind(**{name: _typed(value[name], kinds[name]) for name in names if name in value})
    if value in options if origin is Literal else type(value) is kind:
        return value
    if kind is float and type(value) is int:
        return float(value)
    raise TypeError(f"{value!r} is not {kind}")
