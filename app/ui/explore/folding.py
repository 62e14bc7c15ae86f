"""Long messages, folded to the parts that matter."""

from collections.abc import Sequence
from functools import lru_cache

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence

from heedmap.figures.text_lines import utf16_offsets
from heedmap.text.conversation import Message
from heedmap.text.words import find_sentences
from heedmap.ui.explore.sections import MessageText
from heedmap.ui.look import Look
from heedmap.ui.widgets.text_places import Stretch, TextPlaces

_FOLDS_FROM, _ASIDE_FOLDS_FROM = 400, 60  # characters
_Key = QKeySequence.StandardKey
_EDITING_KEYS = _Key.SelectAll, _Key.Paste, _Key.Cut, _Key.Undo, _Key.Redo


def folds(message: Message, cramped: bool) -> bool:
    """Tools and reasoning always fold, and other messages only when room is short."""
    if message.role in ("tool_definition", "reasoning"):
        return len(message.content) >= _ASIDE_FOLDS_FROM
    return cramped and len(message.content) >= _FOLDS_FROM


def stretches_to_keep(message: Message, sources: Sequence[Stretch], asks: bool) -> list[Stretch]:
    """The sentences that hold the sources, and the last one of a message that `asks`.

    A tool's definition keeps its name and description, which come first.
    """
    is_tool = message.role == "tool_definition"
    parts = list(message.text_spans()) if is_tool else _sentences(message.content)
    kept = [(a, b) for a, b in parts if any(a < end and start < b for start, end in sources)]
    always = parts[:2] if is_tool else parts[-1:] if asks else [] if kept else parts[:1]
    return sorted({*kept, *always})


@lru_cache(maxsize=16)
def _sentences(text: str) -> list[Stretch]:
    return [(sentence.start, sentence.end) for sentence in find_sentences(text)]


class Excerpt(MessageText):
    """Some stretches of a long message. Marks and the pointer still count in the whole text."""

    typed_at = Signal(QKeyEvent)

    def __init__(self, look: Look, name: str, size: int) -> None:
        super().__init__(look, name, size)
        self._made_of: object = None
        self.setReadOnly(True)

    def show_stretches(self, whole: str, kept: Sequence[Stretch]) -> None:
        if self._made_of == (whole, kept):
            return
        self._made_of = whole, kept
        shown, offsets = "", list[int]()
        for start, end in (*sorted(kept), (len(whole), len(whole))):
            start = max(start, len(offsets))
            skipped = whole[len(offsets) : start]
            offsets += [len(shown)] * len(skipped)
            gap = " ⋯" if skipped.strip() else ""
            gap += "\n" if "\n" in skipped and shown and start < len(whole) else " " * bool(skipped)
            shown += gap if shown else gap.lstrip()
            offsets += range(len(shown), len(shown) + max(end - start, 0))
            shown += whole[start:end]
        offsets.append(len(shown))
        self.set_text(shown)
        units = utf16_offsets(shown)
        self._places = TextPlaces(self, whole, [units[at] for at in offsets] if units else offsets)

    def event(self, event: QEvent) -> bool:
        """The Edit menu would take these keys, and apply them to the excerpt alone."""
        if event.type() == QEvent.Type.ShortcutOverride and _is_editing_key(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if _is_editing_key(event) or (event.text() and not event.matches(_Key.Copy)):
            self.typed_at.emit(event)
        else:
            super().keyPressEvent(event)


def _is_editing_key(event: QEvent) -> bool:
    return isinstance(event, QKeyEvent) and any(map(event.matches, _EDITING_KEYS))
