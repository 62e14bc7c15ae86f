"""A page as PNG, SVG or PDF. Nothing here needs a window or a display."""

import re
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import (
    QColor,
    QGuiApplication,
    QImage,
    QImageWriter,
    QPageSize,
    QPaintDevice,
    QPainter,
    QPdfWriter,
)
from PySide6.QtSvg import QSvgGenerator

from heedmap.attention.maps import Target
from heedmap.errors import HeedmapError, InputError
from heedmap.figures.page import Page
from heedmap.figures.pages import Figure, build_page
from heedmap.figures.paper import Paper
from heedmap.figures.theme import DARK, LIGHT
from heedmap.files import atomic_write
from heedmap.model.config import every_head
from heedmap.progress import SILENT, Reporter

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
_PIXELS_PER_INCH = 96  # logical ones
_MOST_PIXELS = 120_000_000


def layout_size(paper: Paper, page: Page) -> QSizeF:
    """The size at which a page is laid out.

    In logical pixels. A page too tall for the paper is laid out larger, and so shrinks.
    """
    width = max(page.narrowest, paper.width * _PIXELS_PER_INCH)
    if paper.height is None:
        return QSizeF(width, round(page.height(width)))
    while width * paper.height / paper.width < page.height(width, squeezed=True) and width < 9600:
        width *= 1.1
    return QSizeF(width, width * paper.height / paper.width)


def size_in_inches(paper: Paper, page: Page) -> QSizeF:
    size = layout_size(paper, page)
    return size * (paper.width / size.width())


def start_offscreen() -> None:
    """Start Qt for an export. Painting text needs an application, though no display."""
    if QGuiApplication.instance() is None:
        # On Windows the offscreen platform finds no system fonts, and the native one opens nothing.
        platform = "windows" if sys.platform == "win32" else "offscreen"
        QGuiApplication(["heedmap", "-platform", platform])


def write_image(page: Page, path: Path, paper: Paper) -> None:
    """Write a page as PNG, SVG or PDF.

    Painted into memory first: Qt's own writers say nothing when a disk is full.
    """
    encoders = {".png": _png, ".svg": _svg, ".pdf": _pdf}
    if path.suffix.lower() not in encoders:
        raise InputError(f"Cannot write {path}: an image's name ends in .png, .svg or .pdf.")
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    encoders[path.suffix.lower()](page, paper, buffer)
    data = bytes(buffer.data().data())
    if path.suffix.lower() == ".svg":
        data = re.sub(
            rb"<image (?![^>]*image-rendering)", b'<image image-rendering="optimizeSpeed" ', data
        )
    with atomic_write(path) as scratch:
        scratch.write_bytes(data)


def unused_folder(folder: Path) -> Path:
    """This one or, if it holds heads already, a new one inside it."""
    if not any(folder.glob("layer*-head*")):
        return folder
    return next(new for n in count(2) if not (new := folder / f"heads-{n}").exists())


def write_all_heads(
    figure: Figure, folder: Path, suffix: str, paper: Paper, reporter: Reporter = SILENT
) -> None:
    heads = every_head(figure.run.activations)
    with suppress(OSError):  # the first write says what is wrong
        folder.mkdir(exist_ok=True)
    for index, head in enumerate(heads):
        reporter.check()
        reporter.progress("Exporting heads", index, len(heads))
        target = Target(*head)
        name: Literal["compare", "head"] = "compare" if figure.name == "compare" else "head"
        one = replace(figure, name=name, view=replace(figure.view, target=target))
        path = folder / f"layer{target.layer:02}-head{target.head:02}{suffix}"
        write_image(build_page(one, reporter.check), path, paper)


def to_picture(page: Page, paper: Paper, width: int | None = None) -> QImage:
    """The page as an image, at the paper's DPI or, for a preview, `width` pixels wide."""
    inches = size_in_inches(paper, page)
    size = (inches * (width / inches.width() if width else paper.dpi)).toSize()
    if size.width() * size.height() > _MOST_PIXELS or max(size.width(), size.height()) > 32_000:
        raise InputError(
            f"The image would be {size.width():,} × {size.height():,} pixels, which is too large. "
            "Lower the size or the DPI, or export SVG or PDF."
        )
    image = QImage(size, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.transparent if paper.ground == "transparent" else _ground(paper))
    _paint(page, paper, image, size.width())
    image.setDotsPerMeterX(round(paper.dpi / 0.0254))
    image.setDotsPerMeterY(round(paper.dpi / 0.0254))
    return image


def _png(page: Page, paper: Paper, buffer: QBuffer) -> None:
    writer = QImageWriter(buffer, b"png")
    if not writer.write(to_picture(page, paper)):
        raise HeedmapError(f"The PNG could not be made: {writer.errorString()}.")


def _svg(page: Page, paper: Paper, buffer: QBuffer) -> None:
    size = layout_size(paper, page)
    generator = QSvgGenerator()
    generator.setOutputDevice(buffer)
    generator.setResolution(_PIXELS_PER_INCH)
    physical = size_in_inches(paper, page) * _PIXELS_PER_INCH
    generator.setSize(QSize(round(physical.width()), round(physical.height())))
    generator.setViewBox(QRectF(0, 0, size.width(), size.height()))
    generator.setTitle(page.title)
    generator.setDescription("Drawn by Heedmap")
    _paint(page, paper, generator, size.width())


def _pdf(page: Page, paper: Paper, buffer: QBuffer) -> None:
    writer = QPdfWriter(buffer)
    exact = QPageSize.SizeMatchPolicy.ExactMatch
    writer.setPageSize(QPageSize(size_in_inches(paper, page), QPageSize.Unit.Inch, "", exact))
    writer.setPageMargins(QMarginsF())
    writer.setTitle(page.title)
    writer.setCreator("Heedmap")
    _paint(page, paper, writer, writer.width())


def _ground(paper: Paper) -> QColor:
    return QColor((DARK if paper.ground == "dark" else LIGHT).panel)


def _paint(page: Page, paper: Paper, device: QPaintDevice, device_width: float) -> None:
    size = layout_size(paper, page)
    painter = QPainter()
    if not painter.begin(device):
        raise HeedmapError("The figure could not be painted. Try a smaller size.")
    try:
        hints = QPainter.RenderHint
        painter.setRenderHints(hints.Antialiasing | hints.LosslessImageRendering)
        painter.scale(device_width / size.width(), device_width / size.width())
        if paper.ground != "transparent":
            painter.fillRect(QRectF(0, 0, size.width(), size.height() + 1), _ground(paper))
        theme = DARK if paper.ground == "dark" else LIGHT
        page.paint(
            painter, QRectF(QPointF(), size), replace(theme, viridis=paper.colours == "viridis")
        )
    finally:
        painter.end()
