"""What the window keeps between starts, and its JSON file. Fields are added, never renamed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_type_hints

import msgspec
from msgspec import UNSET, UnsetType

from heedmap.engine.sampling import GREEDY, Sampling
from heedmap.errors import HeedmapError
from heedmap.figures.paper import Colours, Paper
from heedmap.files import atomic_write
from heedmap.runs.model import ModelOptions
from heedmap.runs.results import Method, Unit
from heedmap.runs.run import DEFAULT_MAX_TOKENS
from heedmap.text.conversation import Conversation

FORMAT = 1
Mode = Literal["explore", "compare", "try", "train", "engine"]
ThemeChoice = Literal["system", "light", "dark"]
_DEFAULT_MODEL, _DEFAULT_PAPER = ModelOptions(), Paper()
_CARD_LISTS = ("compared", "wordings")
_UNREADABLE = (KeyError, msgspec.ValidationError, HeedmapError)


@dataclass(frozen=True)
class CardAnswer:
    """The start of what a card's wording was last answered, and by which model."""

    text: str
    model: str


@dataclass(frozen=True)
class Stored:
    mode: Mode = "explore"
    draft: Conversation | None = None  # None until the first start has set an example
    held_answer: str | None = None
    compared: tuple[Conversation, ...] = ()  # both wordings, while a comparison is open
    wordings: tuple[Conversation, ...] = ()  # newest first
    answers: Mapping[Conversation, CardAnswer] = field(default_factory=dict)  # saved in the cards
    model: ModelOptions = _DEFAULT_MODEL
    max_tokens: int = DEFAULT_MAX_TOKENS
    sampling: Sampling = GREEDY
    unit: Unit | None = None
    method: Method = "delete"
    live: bool = True
    steer: bool = True
    theme: ThemeChoice = "system"
    text_size: int = 100  # percent
    colours: Colours = "blue"
    toured: bool = False
    fold: bool = True
    hide_sinks: bool = True
    by_value: bool = False
    tab: int = 0
    layout: tuple[tuple[str, str], ...] = ()  # pairs of a name and Qt's own bytes, in base64
    paper: Paper = _DEFAULT_PAPER
    recent: tuple[str, ...] = ()
    folder: str = ""  # of the last file opened or written
    gpu_in_use: bool = False  # still set at a start, it tells of a crash


class _StoredCard(msgspec.Struct):
    """A conversation in the file. `whole` is there only if the other fields cannot hold it."""

    text: str
    raw: bool = False
    system: str | None = None
    whole: Conversation | UnsetType = UNSET
    answer: CardAnswer | UnsetType = UNSET

    @property
    def conversation(self) -> Conversation:
        return self.whole or Conversation.of(self.text, self.raw, self.system)


def read_stored(path: Path) -> tuple[Stored, bool]:
    """All that can be read, and whether that was all. A fault costs only its field or card."""
    try:
        # Python's own JSON keeps the lone surrogates that a paste can hold.
        found = msgspec.convert(json.loads(path.read_bytes()), dict[str, Any])
    except FileNotFoundError:
        return Stored(), True
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        return Stored(), False
    whole = found.pop("format", None) == FORMAT
    kinds = get_type_hints(Stored)
    values: dict[str, Any] = {}
    answers: dict[Conversation, CardAnswer] = {}
    for name, value in found.items():
        try:
            if name in _CARD_LISTS:
                cards = [_read_card(card) for card in msgspec.convert(value, list[Any])]
                values[name] = tuple(card.conversation for card in cards if card)
                answers |= {
                    card.conversation: card.answer for card in cards if card and card.answer
                }
                whole &= all(cards)
            elif name == "draft" and value is not None:
                draft = _read_card(value)
                values[name] = draft and draft.conversation
                whole &= draft is not None
            else:
                values[name] = msgspec.convert(value, kinds[name])
        except _UNREADABLE:
            whole = False
    values["answers"] = answers
    return Stored(**values), whole


def write_stored(stored: Stored, path: Path) -> None:
    fields: dict[str, Any] = {
        "format": FORMAT,
        **vars(stored),
        "draft": stored.draft and _to_card(stored.draft),
    }
    answers = fields.pop("answers")
    fields["compared"] = list(map(_to_card, stored.compared))
    fields["wordings"] = [_to_card(card, answers.get(card, UNSET)) for card in stored.wordings]
    write_json(fields, path)


def write_json(content: object, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HeedmapError(f"Cannot make {path.parent}: {error.strerror}.") from error
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(msgspec.to_builtins(content), indent=1), "ascii")


def _read_card(value: object) -> _StoredCard | None:
    try:
        card = msgspec.convert(value, _StoredCard)
    except _UNREADABLE:
        return None
    return card if card.conversation.messages else None


def _to_card(conversation: Conversation, answer: CardAnswer | UnsetType = UNSET) -> _StoredCard:
    plain = conversation.text, conversation.raw, conversation.system
    return _StoredCard(
        *plain, UNSET if conversation == Conversation.of(*plain) else conversation, answer
    )
