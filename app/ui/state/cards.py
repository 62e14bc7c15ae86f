"""The wordings that the user ran or settled on, each kept as a card."""

from heedmap.engine.engine import common_prefix
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation
from heedmap.text.wording import shorten
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.stored import CardAnswer

_MOST = 200
_MOST_PENDING = 8
_LONG_WORD = 16
_LONGEST_ANSWER = 240


class Cards:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paused_at: Conversation | None = None
        self._latest: dict[Conversation, CardAnswer] = {}  # of wordings that may yet become cards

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
        self._keep((wording, *others)[:_MOST])

    def answer(self, wording: Conversation) -> CardAnswer | None:
        return self._settings.values.answers.get(wording)

    def note_answer(self, wording: Conversation, run: Run) -> None:
        """Only the whole model's own answer speaks for a wording."""
        if run.stop != "given" and not run.request.heads_off:
            text = shorten(run.answer.strip() + ("" if run.stop == "end" else "…"), _LONGEST_ANSWER)
            self._note(wording, CardAnswer(text, run.model.short_name))

    def remove(self, wording: Conversation) -> None:
        if answer := self.answer(wording):
            self._note(wording, answer)  # for Undo
        self._keep(tuple(card for card in self.all if card != wording))

    def other_than(self, wording: Conversation) -> Conversation | None:
        return next((card for card in self.all if card != wording), None)

    def _note(self, wording: Conversation, answer: CardAnswer) -> None:
        if self._latest.get(wording) != answer:
            self._latest = dict(list(self._latest.items())[-_MOST_PENDING:]) | {wording: answer}
            self._keep(self.all)

    def _keep(self, wordings: tuple[Conversation, ...]) -> None:
        known = {**self._settings.values.answers, **self._latest}
        answers = {wording: known[wording] for wording in wordings if wording in known}
        self._settings.update(wordings=wordings, answers=answers)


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
