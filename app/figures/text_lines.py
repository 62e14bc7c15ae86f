"""Where a stretch of text lies in the lines that Qt has laid out, in any writing direction."""

from collections.abc import Iterator
from itertools import accumulate
from typing import cast

import regex
from PySide6.QtCore import QRectF
from PySide6.QtGui import QTextLayout, QTextLine

from heedmap.figures.text import drawable

_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_UNBROKEN = regex.compile(r"(?<!\S)\S{2000}")
_NARROWEST = 4  # so that a line end can be seen and pointed at


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and _RIGHT_TO_LEFT.search(text) is not None


def has_endless_word(text: str) -> bool:
    """Whether a word is too long for Qt to wrap quickly.

    Qt looks for such a word's end again at every line, which takes quadratic time.
    """
    return _UNBROKEN.search(text) is not None


def spelled_out(text: str) -> tuple[str, list[int]]:
    """The text with line ends and missing glyphs made visible, and where each character went."""
    pieces = ["↵\n" if character == "\n" else drawable(character) for character in text]
    return "".join(pieces), [0, *accumulate(map(len, pieces))]


def utf16_offsets(text: str) -> list[int] | None:
    """Qt's offset of each code point; None if they are the same."""
    if text.isascii() or max(text) <= "\uffff":
        return None
    return [0, *accumulate(2 if character > "\uffff" else 1 for character in text)]


def line_boxes(layout: QTextLayout, start: int, end: int, bidirectional: bool) -> Iterator[QRectF]:
    """The boxes of a stretch, given in UTF-16 units: one for each line and direction."""
    while start < end and (line := layout.lineForTextPosition(start)).isValid():
        stop = min(end, line.textStart() + line.textLength())
        if stop > start or end == start + 1:
            for left, right in _extents(line, start, stop, bidirectional):
                yield QRectF(left, line.y(), max(right - left, _NARROWEST), line.height())
        if stop <= start and line.lineNumber() == layout.lineCount() - 1:
            return
        start = max(stop, start + 1)


def _extents(line: QTextLine, start: int, stop: int, bidirectional: bool) -> list[list[float]]:
    # Where two directions meet, a caret has two places, so the glyphs themselves are asked.
    runs = line.glyphRuns(start, stop - start) if bidirectional and stop > start else []
    if not runs:
        return [sorted(cast(tuple[float, int], line.cursorToX(at))[0] for at in (start, stop))]
    extents: list[list[float]] = []
    for box in sorted((run.boundingRect() for run in runs), key=QRectF.left):
        if extents and box.left() <= extents[-1][1] + 1:
            extents[-1][1] = max(extents[-1][1], box.right())
        else:
            extents.append([box.left(), box.right()])
    return extents
