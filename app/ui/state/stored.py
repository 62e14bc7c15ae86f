"""What the window keeps between starts, and its JSON file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_type_hints

import msgspec

from heedmap.engine.sampling import GREEDY, Sampling
from heedmap.errors import HeedmapError
from heedmap.explain.edits import Method
from heedmap.figures.paper import Colours, Paper
from heedmap.files import atomic_write, make_private
from heedmap.runs.model import ModelOptions
from heedmap.text.conversation import Conversation

FORMAT = 2
Mode = Literal["explore", "compare", "try", "train", "engine"]
ThemeChoice = Literal["system", "light", "dark"]
_DEFAULT_MODEL, _DEFAULT_PAPER = ModelOptions(), Paper()
_UNREADABLE = (KeyError, msgspec.ValidationError, HeedmapError)


@dataclass(frozen=True)
class CardAnswer:
    """The start of what a card's wording was last answered, and by which model."""

    text: str
    model: str


@dataclass(frozen=True)
class Card:
    """One entry of the history."""

    wording: Conversation
    answer: CardAnswer | None = None
    name: str = ""


@dataclass(frozen=True)
class Stored:
    mode: Mode = "explore"
    draft: Conversation | None = None  # None until the first start has set an example
    held_answer: str | None = None
    compared: tuple[Conversation, ...] = ()  # both wordings, while a comparison is open
    history: tuple[Card, ...] = ()  # newest first
    model: ModelOptions = _DEFAULT_MODEL
    max_tokens: int = 0  # 0 suits the length to the prompt: see `scheduler.with_length`
    sampling: Sampling = GREEDY
    method: Method = "delete"
    live: bool = True
    steer: bool = True  # causes are found without being asked for
    ask_first: bool = True  # long work waits for a click
    theme: ThemeChoice = "system"
    text_size: int = 100  # percent
    colours: Colours = "blue"
    toured: bool = False
    fold: bool = True
    hide_sinks: bool = True
    by_value: bool = False
    tab: str = "Heads"
    layout: tuple[tuple[str, str], ...] = ()  # pairs of a name and Qt's own bytes, in base64
    paper: Paper = _DEFAULT_PAPER
    recent: tuple[str, ...] = ()
    folder: str = ""  # of the last file opened or written
    gpu_in_use: bool = False  # still set at a start, it tells of a crash


def read_stored(path: Path) -> tuple[Stored, bool]:
    """All that can be read, and whether that was all. A fault costs only its field or card."""
    make_private(path)
    try:
        # Python's own JSON keeps the lone surrogates that a paste can hold.
        found = msgspec.convert(json.loads(path.read_bytes()), dict[str, Any])
    except FileNotFoundError:
        return Stored(), True
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        return Stored(), False
    version = found.pop("format", None)
    whole = version in (1, FORMAT)
    if version == 1:
        found = _from_format_1(found)
    kinds = get_type_hints(Stored)
    values: dict[str, Any] = {}
    for name, value in found.items():
        try:
            if name == "history":
                cards = [_read_card(card) for card in msgspec.convert(value, list[Any])]
                values[name] = tuple(filter(None, cards))
                whole &= all(cards)
            else:
                values[name] = _convert(value, kinds[name])
        except _UNREADABLE:
            whole = False
    return Stored(**values), whole


def write_stored(stored: Stored, path: Path) -> None:
    write_json({"format": FORMAT, **vars(stored)}, path)


def write_json(content: object, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HeedmapError(f"Cannot make {path.parent}: {error.strerror}.") from error
    with atomic_write(path, private=True) as scratch:
        scratch.write_text(json.dumps(msgspec.to_builtins(content), indent=1), "ascii")


def _convert(value: object, kind: Any) -> Any:
    converted = msgspec.convert(value, kind)
    parts = converted if isinstance(converted, tuple) else (converted,)
    wordings = (part.wording if isinstance(part, Card) else part for part in parts)
    if any(isinstance(each, Conversation) and not each.messages for each in wordings):
        raise msgspec.ValidationError("A conversation has no messages.")
    return converted


def _read_card(value: object) -> Card | None:
    try:
        card: Card = _convert(value, Card)
    except _UNREADABLE:
        return None
    return card


def _from_format_1(found: dict[str, Any]) -> dict[str, Any]:
    """What is malformed passes through, for the reader to refuse."""

    def wording(card: Any) -> Any:
        if not isinstance(card, dict):
            return card
        texts = {"user": card.get("text")}
        if card.get("system") is not None:
            texts = {"system": card["system"]} | texts
        messages = [{"role": role, "content": text} for role, text in texts.items()]
        return card.get("whole", {"messages": messages, "raw": card.get("raw", False)})

    def card(old: Any) -> Any:
        return isinstance(old, dict) and {"wording": wording(old), "answer": old.get("answer")}

    new = {name: value for name, value in found.items() if name not in ("wordings", "unit")}
    new["draft"] = wording(found.get("draft"))
    for name, old_name, read in (("compared", "compared", wording), ("history", "wordings", card)):
        listed = found.get(old_name, [])
        new[name] = list(map(read, listed)) if isinstance(listed, list) else listed
    new["tab"] = {"2": "Layers", "4": "History"}.get(str(found.get("tab")), "Heads")
    if found.get("max_tokens") == 48:  # the default, which every file spelt out
        del new["max_tokens"]
    return new
