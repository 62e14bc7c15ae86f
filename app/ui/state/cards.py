"""The wordings that the user ran or settled on, each kept as a card."""

from app.engine.engine import common_prefix
from app.text.conversation import Conversation
from app.ui.state.settings import Settings

_MOST = 200
_LONG_WORD = 16


class Cards:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paused_at: Conversation | None = None

    @property
    def all(self) -> tuple[Conversation, ...]:
        return self._settings.values.wordings

    def add(self, wording: Conversation, paused: bool = False) -> None:
        """A card made by a mere pause in typing gives way to the sentence that it grows into."""
        if not paused and wording == self._paused_at:
            self._paused_at = None
        if not any(message.content.strip() for message in wording.messages) or wording in self.all:
            return
        outgrown = self._paused_at if self._paused_at and _grew(self._paused_at, wording) else None
        self._paused_at = wording if paused else None
        others = [card for card in self.all if card != outgrown]
        self._settings.update(wordings=(wording, *others)[:_MOST])

    def remove(self, wording: Conversation) -> None:
        self._settings.update(wordings=tuple(card for card in self.all if card != wording))

    def other_than(self, wording: Conversation) -> Conversation | None:
        return next((card for card in self.all if card != wording), None)


def _grew(old: Conversation, new: Conversation) -> bool:
    """Whether the only change is that unfinished sentences go on."""
    return (old.raw, len(old.messages)) == (new.raw, len(new.messages)) and all(
        was == now
        or (now.content.startswith(was.content) and not was.content.rstrip().endswith((*".?!。",)))
        for was, now in zip(old.messages, new.messages, strict=True)
    )


def overwrites(old: Conversation, new: Conversation) -> bool:
    """Whether one edit pasted over some text, or deleted more than a word or two."""
    was, now = ([ord(c) for m in side.messages for c in m.content] for side in (old, new))
    start = common_prefix(was, now)
    kept = start + common_prefix(was[start:][::-1], now[start:][::-1])
    removed, inserted = len(was) - kept, len(now) - kept
    return removed > _LONG_WORD or min(removed, inserted) > 1
