"""How a card looks: its prompt, how it differs from the wording before it, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from operator import eq

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from heedmap.explain.differences import differences, framing_differences
from heedmap.figures.text import RIGHT, draw_text, text_width
from heedmap.figures.theme import Theme
from heedmap.text.conversation import Conversation
from heedmap.text.wording import shorten

CARD_HEIGHT, NARROWEST_CARD = 74, 260
_LINE = 19
_LOOKS_BACK = 6  # cards, for one that this was edited from
_LONGEST_COMPARED = 20_000  # characters; more would hold up a repaint
_MOST_NAMED = 3
_LEAD_IN = 2  # words


@dataclass(frozen=True)
class CardFace:
    prompt: str
    change: str  # from an earlier card; empty if there is none like it
    context: str  # shown where there is no change
    answer: str
    side: int | None = None  # in a comparison
    name: str = ""
    lit: bool = False
    outlined: bool = False

    @property
    def lines(self) -> tuple[str, ...]:
        if self.name:
            return self.name, self.change or self.prompt, self.answer
        return self.prompt, self.change or self.context, self.answer

    def paint(self, painter: QPainter, box: QRectF, theme: Theme) -> None:
        edge = theme.muted if self.outlined else self.side is not None and theme.side(self.side)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(QColor(theme.control if self.lit else theme.chip))
        painter.setPen(QColor(edge) if edge else Qt.PenStyle.NoPen)
        painter.drawRoundedRect(box.adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)
        top = box.top() + (box.height() - 3 * _LINE) / 2
        line = QRectF(box.left() + 10, top, box.width() - 20, _LINE)
        name = "" if self.side is None else "AB"[self.side]
        draw_text(painter, line, name, theme.side(self.side or 0), 12, RIGHT, bold=True)
        first = line.adjusted(0, 0, -text_width(name, 12) - 6 if name else 0, 0)
        draw_text(painter, first, self.lines[0], theme.text, 13, bold=bool(self.name))
        second, ink = line.translated(0, _LINE), theme.text if self.change else theme.muted
        draw_text(painter, second, self.lines[1], ink, 12, bold=bool(self.change) and not self.name)
        draw_text(painter, line.translated(0, 2 * _LINE), self.answer, theme.muted, 12)


def one_line(text: str) -> str:
    return shorten(" ".join(text[:400].split()), 200)


def context_of(wording: Conversation) -> str:
    """What goes with the last message."""
    if wording.raw:
        return "Plain text"
    if wording.has_turns:
        return f"After {len(wording.with_system(None).messages) - 1} earlier messages"
    return f"Instructions: {one_line(wording.system)}" if wording.system else "No instructions"


def origin_of(wordings: Sequence[Conversation], index: int) -> Conversation | None:
    """Among the few cards before this one, the most like it."""
    card, older = wordings[index], wordings[index + 1 : index + 1 + _LOOKS_BACK]
    alike = (each for each in older if _changes(each, card))
    return min(alike, key=lambda each: len(_changes(each, card)), default=None)


def change_from(origin: Conversation, wording: Conversation) -> str:
    named = _changes(origin, wording)
    listed = ", ".join(named[:_MOST_NAMED])
    return f"{len(named):,} changes: {listed}" if len(named) > 2 else listed


def answer_beside(answer: str, earlier: str | None) -> str:
    """A card has room for one line, so a long opening that both share is left out."""
    words, others = answer.split(), (earlier or "").split()
    if words and words == others and one_line(answer) == " ".join(words):
        return f"Same answer: {one_line(answer)}"
    shared = sum(takewhile(bool, map(eq, words, others)))
    skipped = shared - _LEAD_IN if shared > 2 * _LEAD_IN else 0
    return f"Answer: {'…' if skipped else ''}{one_line(' '.join(words[skipped:])) or '(empty)'}"


@lru_cache(maxsize=256)
def _changes(old: Conversation, new: Conversation) -> list[str]:
    """There are none between wordings that have little in common."""
    texts = [" ".join(message.content for message in each.messages) for each in (old, new)]
    before, after = (set(text.casefold().split()) for text in texts)
    alike = old.text == new.text or 2 * len(before & after) >= min(len(before), len(after))
    if not alike or max(map(len, texts)) > _LONGEST_COMPARED:
        return []
    return [*framing_differences(old, new), *(each.brief(28) for each in differences(old, new))]
