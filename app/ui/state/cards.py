"""The wordings that the user ran or settled on, each kept as a card."""

from dataclasses import replace

from heedmap.engine.engine import common_prefix
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation
from heedmap.text.wording import shorten
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.stored import Card, CardAnswer

_MOST = 200
_MOST_PENDING = 8
_LONG_WORD = 16
_LONGEST_ANSWER = 240


class Cards:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paused_at: Conversation | None = None
        self._aside: dict[Conversation, Card] = {}  # not in the history yet, or just removed

    @property
    def all(self) -> tuple[Conversation, ...]:
        return tuple(card.wording for card in self._history)

    def card(self, wording: Conversation) -> Card:
        kept = (card for card in self._history if card.wording == wording)
        return next(kept, self._aside.get(wording, Card(wording)))

    def add(self, wording: Conversation, paused: bool = False) -> None:
        """A card made by a mere pause in typing gives way to the sentence that it grows into."""
        if not paused and wording == self._paused_at:
            self._paused_at = None
        if not any(message.content.strip() for message in wording.messages) or wording in self.all:
            return
        outgrown = self._paused_at if self._paused_at and _grew(self._paused_at, wording) else None
        self._paused_at = wording if paused else None
        others = (card for card in self._history if card.name or card.wording != outgrown)
        cards = enumerate((self.card(wording), *others))
        self._settings.update(history=tuple(card for at, card in cards if at < _MOST or card.name))

    def rename(self, wording: Conversation, name: str) -> None:
        """A named card is never dropped to make room."""
        self._put(replace(self.card(wording), name=name.strip()))

    def note_answer(self, wording: Conversation, run: Run) -> None:
        """Only the whole model's own answer speaks for a wording."""
        if run.stop != "given" and not run.request.heads_off:
            text = shorten(run.reply.strip() + ("" if run.stop == "end" else "…"), _LONGEST_ANSWER)
            self._put(replace(self.card(wording), answer=CardAnswer(text, run.model.short_name)))

    def remove(self, wording: Conversation) -> None:
        self._put(self.card(wording))  # for Undo
        self._settings.update(history=tuple(c for c in self._history if c.wording != wording))

    def other_than(self, wording: Conversation) -> Conversation | None:
        return next((card for card in self.all if card != wording), None)

    @property
    def _history(self) -> tuple[Card, ...]:
        return self._settings.values.history

    def _put(self, card: Card) -> None:
        self._aside = dict(list(self._aside.items())[-_MOST_PENDING:]) | {card.wording: card}
        history = tuple(card if old.wording == card.wording else old for old in self._history)
        self._settings.update(history=history)


def _grew(old: Conversation, new: Conversation) -> bool:
    """Whether the only change is that unfinished sentences go on."""
    return (old.raw, len(old.messages)) == (new.raw, len(new.messages)) and all(
        was == now
        or (now.content.startswith(was.content) and not was.content.rstrip().endswith((*".?!。",)))
        for was, now in zip(old.messages, new.messages, strict=True)
    )


def overwrites(old: Conversation, new: Conversation) -> bool:
    """Whether one edit pasted over some text, or deleted more than a word or two."""
    was, now = ("".join(message.content for message in side.messages) for side in (old, new))
    start = common_prefix(was, now)
    kept = start + common_prefix(was[start:][::-1], now[start:][::-1])
    removed, inserted = len(was) - kept, len(now) - kept
    return removed > _LONG_WORD or min(removed, inserted) > 1
