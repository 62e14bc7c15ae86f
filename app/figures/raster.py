"""Cells to pixels, without losing a thin column."""

from collections.abc import Iterable

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPaintEngine, QPainter

from heedmap.arrays import Bytes
from heedmap.figures.scale import Pixels

_VECTOR_DENSITY = 4.0  # pixels to a logical pixel, for images inside SVG and PDF
_OVERLAP = 0.6  # logical pixels


def resample(levels: Bytes, axis: int, start: float, stop: float, pixels: int) -> Bytes:
    """Cells `start` to `stop` over this many pixels. A pixel takes the highest of its cells."""
    edges = np.linspace(start, stop, pixels + 1)
    if stop - start <= pixels:
        firsts = lasts = np.floor((edges[:-1] + edges[1:]) / 2).astype(np.intp)
    else:
        bounds = np.floor(edges + 1e-6).astype(np.intp)
        firsts, lasts = bounds[:-1], bounds[1:] - 1
    result = levels.take(firsts, axis, mode="clip")
    for offset in range(1, int((lasts - firsts).max()) + 1):
        further = levels.take(np.minimum(firsts + offset, lasts), axis, mode="clip")
        np.maximum(result, further, out=result)
    np.moveaxis(result, axis, 0)[(lasts < 0) | (firsts >= levels.shape[axis])] = 0
    return result


def to_image(pixels: Pixels) -> QImage:
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape
    return QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_ARGB32).copy()


def is_vector(painter: QPainter) -> bool:
    return painter.paintEngine().type() in (QPaintEngine.Type.SVG, QPaintEngine.Type.Pdf)


def fill_cells(painter: QPainter, cells: Iterable[tuple[QRectF, int]], within: QRectF) -> None:
    """Rectangles with their colours, in reading order.

    Viewers smooth every edge, and the ground would show between neighbours. So each reaches a
    little under those that come after it.
    """
    for cell, colour in cells:
        grown = cell.adjusted(0, 0, _OVERLAP, _OVERLAP).intersected(within)
        if not grown.isEmpty():
            painter.fillRect(grown, QColor.fromRgba(colour))


def density(painter: QPainter) -> float:
    """Device pixels to a logical pixel."""
    return _VECTOR_DENSITY if is_vector(painter) else painter.deviceTransform().m11()
