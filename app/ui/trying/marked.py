"""Text with good and bad parts marked: painted in a cell, in a tool tip, or to read in a box."""

import html
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QTextCharFormat, QTextCursor, QTextLayout, QTextOption
from PySide6.QtWidgets import QTextEdit

from heedmap.figures.text import drawable, font
from heedmap.figures.theme import Theme, faded
from heedmap.figures.wrapped import LEADING
from heedmap.trial.checks import Mark
from heedmap.ui.look import Look
from heedmap.ui.widgets.controls import styled

_LONGEST = 2000  # characters of a cell or a tool tip
_Piece = tuple[str, bool | None]


def verdict_colour(theme: Theme, good: bool | None) -> str:
    return theme.muted if good is None else theme.side_b if good else theme.error


def draw_marked(
    painter: QPainter,
    box: QRectF,
    text: str,
    marks: Sequence[Mark],
    ink: str,
    theme: Theme,
    size: int,
) -> None:
    """As many lines as fit, and an ellipsis if that is not all."""
    lines = max(int((box.height() + 1) // (LEADING * size)), 1)
    pieces = tuple(_pieces(text[:_LONGEST], marks))
    painter.setPen(QColor(ink))
    _laid_out(pieces, theme, size, int(box.width()), lines).draw(painter, box.topLeft())


def marked_tip(text: str, marks: Sequence[Mark], *below: str) -> str:
    tags = {True: "<b>{}</b>", False: "<u>{}</u>", None: "{}"}
    pieces = (
        tags[good].format(html.escape(part)) for part, good in _pieces(text[:_LONGEST], marks)
    )
    notes = (f"<p><i>{html.escape(note)}</i></p>" for note in below if note)
    return f"<p style='white-space:pre-wrap'>{''.join(pieces)}</p>{''.join(notes)}" if text else ""


class MarkedReader(QTextEdit):
    def __init__(self, look: Look, name: str) -> None:
        super().__init__(readOnly=True)
        self._look = look
        self._shown: object = None
        styled(self, "reply").setAccessibleName(name)
        self.setMinimumSize(60, 40)

    def show_text(self, text: str, marks: Sequence[Mark] = ()) -> None:
        theme = self._look.theme
        if self._shown != (text, marks, theme):
            self._shown = text, marks, theme
            self.clear()
            cursor = QTextCursor(self.document())
            for part, good in _pieces(text, marks):
                shown = "\n".join(map(drawable, part.split("\n")))
                cursor.insertText(shown, _format(theme, good))
            self.moveCursor(QTextCursor.MoveOperation.Start)


def _pieces(text: str, marks: Sequence[Mark]) -> Iterator[_Piece]:
    """Where marks overlap, the bad one shows."""
    edges = {0, len(text), *(min(at, len(text)) for mark in marks for at in mark[:2])}
    for start, end in pairwise(sorted(edges)):
        over = [mark.good for mark in marks if mark.start <= start < mark.end]
        yield text[start:end], all(over) if over else None


def _format(theme: Theme, good: bool | None) -> QTextCharFormat:
    style = QTextCharFormat()
    if good is not None:
        style.setBackground(faded(verdict_colour(theme, good), 0.25))
    return style


@lru_cache(maxsize=512)
def _laid_out(
    pieces: tuple[_Piece, ...], theme: Theme, size: int, width: int, lines: int
) -> QTextLayout:
    units, ranges = b"", []  # as Qt counts
    for part, good in pieces:
        own = drawable(part.replace("\n", " ")).encode("utf-16-le")
        ranges.append(marked := QTextLayout.FormatRange())
        marked.start, marked.length = len(units) // 2, len(own) // 2
        marked.format = _format(theme, good)
        units += own

    def lay_out(text: str) -> tuple[QTextLayout, int]:
        layout, option, end = QTextLayout(text, font(size)), QTextOption(), 0
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        layout.setTextOption(option)
        layout.setFormats(ranges)
        layout.beginLayout()
        while layout.lineCount() < lines and (line := layout.createLine()).isValid():
            line.setLineWidth(width)
            line.setPosition(QRectF(0, line.lineNumber() * LEADING * size, 0, 0).topLeft())
            end = 2 * (line.textStart() + line.textLength())
        layout.endLayout()
        return layout, end

    layout, end = lay_out(units.decode("utf-16-le"))
    if end < len(units):
        layout, _ = lay_out(units[: max(end - 6, 0)].decode("utf-16-le", "ignore").rstrip() + "…")
    return layout
