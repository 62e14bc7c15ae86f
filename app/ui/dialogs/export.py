"""The export dialog: a live preview of the figure, its size and its ground."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QBrush, QColor, QGuiApplication, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QWidget

from heedmap.errors import HeedmapError
from heedmap.explain.steering import steering_of
from heedmap.figures.output import (
    IMAGE_SUFFIXES,
    size_in_inches,
    to_picture,
    unused_folder,
    write_all_heads,
    write_image,
)
from heedmap.figures.page import Page
from heedmap.figures.pages import Figure, build_page
from heedmap.figures.paper import Ground, Paper
from heedmap.figures.view import ComparisonPage, PageName
from heedmap.progress import Reporter
from heedmap.runs.run import Run
from heedmap.ui.dialogs.files import ask_for_folder, ask_to_write
from heedmap.ui.state.jobs import Job, JobThread
from heedmap.ui.widgets.controls import (
    STRETCH,
    boxed,
    button,
    column,
    label,
    number_box,
    row,
    switch,
)
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.window_state import WindowState

_PAGES: dict[PageName, str] = {
    "compare": "The comparison",
    "patch": "Patching",
    "patch:residual": "Patching: positions",
    "patch:heads": "Patching: heads",
    "patch:mlps": "Patching: MLPs",
    "why": "The conversation and its finding",
    "head": "The large map",
    "heads": "The atlas",
    "cell": "Why it looks there",
    "steering": "Steering",
    "layers": "Layers: the margin",
    "lens": "Layers: the guesses",
}
_PREVIEW_PIXELS = 1400


def copy_figure(state: WindowState, figure: Figure, paper: Paper) -> None:
    def copy(image: QImage) -> None:
        QGuiApplication.clipboard().setImage(image)
        state.messages.notice("The figure is on the clipboard.")

    state.documents.do("Drawing", lambda r: to_picture(build_page(figure, r.check), paper), copy)


class ExportDialog(QDialog):
    def __init__(self, state: WindowState, figure: Figure, parent: QWidget) -> None:
        super().__init__(parent)
        self._state, self._figure = state, figure
        self._pages: dict[tuple[object, ...], Page] = {}  # the thread's own
        self.preview_thread = JobThread(state.loop, "preview")
        self.setWindowTitle("Export image")
        others = get_args(ComparisonPage) if isinstance(figure.subject, Run) else ("why",)
        others = (*others, *(() if steering_of(figure.run) else ("steering",)))
        paper, self._names = state.settings.values.paper, [n for n in _PAGES if n not in others]
        self.view = self._combo("View", [_PAGES[name] for name in self._names], _PAGES[figure.name])
        self.format = self._combo(
            "Format", [suffix[1:].upper() for suffix in IMAGE_SUFFIXES], "PNG"
        )
        self.ground = self._combo(
            "Ground", [g.title() for g in get_args(Ground)], paper.ground.title()
        )
        self.wide, self.tall = (
            number_box(f"{n} in inches", 1, 100, 1, " in") for n in ("Width", "Height")
        )
        self.dpi = number_box("DPI", 30, 2400, 0)
        for box, value in (
            (self.wide, paper.width),
            (self.tall, paper.height or 6),
            (self.dpi, paper.dpi),
        ):
            box.setValue(value)
            box.valueChanged.connect(self._redraw)
        self.fit = switch("Fit", lambda _: self._redraw(), "As tall as the figure needs")
        self.fit.setChecked(paper.height is None)
        self.bare = switch("Bare", lambda _: self._redraw(), "With no title, prompt or caption")
        self.top = number_box("The top of the colour scale; 1 is 100%", 0, 1000, 2)
        self.top.setSpecialValueText("automatic")
        self.top.valueChanged.connect(self._redraw)
        self.pixels = label(kind="hint")
        form = QFormLayout(verticalSpacing=8, horizontalSpacing=12)
        for name, field in (
            ("View", self.view),
            ("Format", self.format),
            ("Ground", self.ground),
            ("Width", self.wide),
        ):
            form.addRow(name, field)
        form.addRow("Height", row(self.tall, self.fit))
        form.addRow("DPI", self.dpi)
        form.addRow("Colours up to", self.top)
        form.addRow("For a paper", self.bare)
        self.preview = _Preview()
        self.placeholder = Placeholder(self.preview)
        self.placeholder.explain(EmptyState("Drawing…", busy=True))
        self.save = button("Export…", self._ask_for_file, "primary")
        self.save.setDefault(True)
        self.copy = button("Copy to clipboard", self._copy)
        self.every = button(
            "All heads into a folder…", lambda: ask_for_folder(state, self, self.export_all)
        )
        side = column(
            form,
            self.pixels,
            STRETCH,
            self.every,
            self.copy,
            row(button("Cancel", self.reject), self.save),
            spacing=8,
        )
        boxed(row((self.placeholder, 1), side, spacing=16), self, 14)
        self.resize(1000, 620)
        self._redraw()

    @property
    def figure(self) -> Figure:
        name, top = self._names[self.view.currentIndex()], self.top.value() or None
        return replace(self._figure, name=name, bare=self.bare.isChecked(), colour_top=top)

    @property
    def paper(self) -> Paper:
        height = None if self.fit.isChecked() else self.tall.value()
        ground = get_args(Ground)[self.ground.currentIndex()]
        colours = self._state.settings.values.colours
        return Paper(self.wide.value(), height, round(self.dpi.value()), ground, colours)

    @property
    def suffix(self) -> str:
        return IMAGE_SUFFIXES[self.format.currentIndex()]

    def export(self, path: Path) -> None:
        figure, paper = self.figure, self.paper
        self._state.documents.write(
            path, lambda r: write_image(build_page(figure, r.check), path, paper)
        )
        self.accept()

    def export_all(self, folder: Path) -> None:
        folder = unused_folder(folder)
        self._state.documents.write(
            folder, partial(write_all_heads, self.figure, folder, self.suffix, self.paper)
        )
        self.accept()

    def done(self, result: int) -> None:
        self._state.settings.update(paper=self.paper)
        self.preview_thread.close(patience=0.1)
        super().done(result)

    def _combo(self, name: str, options: list[str], current: str) -> QComboBox:
        combo = QComboBox()
        combo.setAccessibleName(name)
        combo.addItems(options)
        combo.setCurrentText(current)
        combo.currentIndexChanged.connect(self._redraw)
        return combo

    def _redraw(self) -> None:
        figure, paper = self.figure, self.paper
        self.tall.setEnabled(paper.height is not None)
        self.dpi.setEnabled(self.suffix == ".png")

        def draw(reporter: Reporter) -> Iterator[tuple[QImage, QSizeF]]:
            if (key := (figure.name, figure.bare, figure.colour_top)) not in self._pages:
                self._pages[key] = build_page(figure, reporter.check)
            page = self._pages[key]
            inches = size_in_inches(paper, page)
            width = _PREVIEW_PIXELS * min(1, inches.width() / inches.height())
            yield to_picture(page, paper, max(round(width), 16)), inches

        self.preview_thread.start(Job(draw, self._show, self._end))

    def _show(self, drawn: tuple[QImage, QSizeF]) -> None:
        image, inches = drawn
        self.preview.show_image(image)
        size = (inches * self.dpi.value()).toSize()
        pixels = f", {size.width():,} × {size.height():,} pixels" if self.suffix == ".png" else ""
        self.pixels.setText(f"{inches.width():.1f} × {inches.height():.1f} in{pixels}")

    def _end(self, error: HeedmapError | None) -> None:
        self.placeholder.explain(EmptyState(str(error), failed=True) if error else None)
        for entry in (self.save, self.copy):
            entry.setEnabled(error is None)

    def _ask_for_file(self) -> None:
        name = f"heedmap-{self.figure.name.replace(':', '-')}{self.suffix}"
        ask_to_write(self._state, self, name, f"{self.format.currentText()} image", self.export)

    def _copy(self) -> None:
        copy_figure(self._state, self.figure, self.paper)
        self.accept()


class _Preview(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.setAccessibleName("Preview")

    def show_image(self, image: QImage) -> None:
        self.image = image
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.image.isNull():
            return
        ratio = self.devicePixelRatioF()
        scaled = self.image.scaled(
            self.size() * ratio,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        box = QRectF(0, 0, scaled.width() / ratio, scaled.height() / ratio)
        box.moveCenter(QRectF(self.rect()).center())
        box.moveTo(round(box.left()), round(box.top()))
        with QPainter(self) as painter:
            # A pattern under the figure, to show where it is transparent.
            painter.fillRect(box, QColor("#f4f4f4"))
            painter.fillRect(box, QBrush(QColor("#d4d4d4"), Qt.BrushStyle.DiagCrossPattern))
            painter.drawImage(box, scaled)
