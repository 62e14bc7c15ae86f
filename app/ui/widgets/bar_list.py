"""Rows of bars as a list, so that they scroll, take the keyboard and can be read aloud."""

from dataclasses import replace

from PySide6.QtCore import (
    QEvent,
    QRect,
    QRectF,
    QSize,
    QStringListModel,
    Qt,
    Signal,
)
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QListView, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from heedmap.figures.bars import HEADER_HEIGHT, ROW_HEIGHT, Bars
from heedmap.ui.look import Look
from heedmap.ui.widgets.controls import ModelIndex


class BarList(QListView):
    pointed = Signal(int)  # a row, or -1
    picked = Signal(int)
    stepped = Signal(int)  # by an arrow key

    def __init__(self, look: Look, name: str) -> None:
        super().__init__()
        self.look = look
        self.bars = Bars(())
        self._texts = QStringListModel(self)
        self.header = _Header(self)
        self.header.hide()
        self.setAccessibleName(name)
        self.setModel(self._texts)
        self.setItemDelegate(_Row(self))
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        look.changed.connect(self._place_header)
        look.changed.connect(self.doItemsLayout)

    def show_bars(self, bars: Bars) -> None:
        old, self.bars = self.bars, bars
        if bars.bars is not old.bars:
            # With as many rows as before, a reset would only lay them out and paint them twice.
            self._texts.blockSignals(len(bars.bars) == len(old.bars))
            scrolled = self.verticalScrollBar().value()
            self._texts.setStringList([str(bar) for bar in bars.bars])
            self._texts.blockSignals(False)
            self.executeDelayedItemsLayout()
            self.verticalScrollBar().setValue(scrolled)
        if bool(bars.headings) != bool(old.headings):
            self._place_header()
        self.header.update()
        self.viewport().update()

    def select(self, row: int | None, reveal: bool = False) -> None:
        if row != self.bars.selected:
            self.show_bars(replace(self.bars, selected=row))
        if reveal and row is not None:
            self.scrollTo(self._texts.index(row))

    def minimumSizeHint(self) -> QSize:
        return QSize(150, self.look.pixels(HEADER_HEIGHT + ROW_HEIGHT))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.header.setGeometry(0, 0, self.viewport().width(), self.look.pixels(HEADER_HEIGHT))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointed.emit(self.indexAt(event.position().toPoint()).row())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(self.indexAt(event.position().toPoint()).row())

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(-1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Up.value: -1, Qt.Key.Key_Down.value: 1}.get(event.key())
        if step is None:
            event.ignore()
            return
        row = 0 if self.bars.selected is None else self.bars.selected + step
        if 0 <= row < len(self.bars.bars):
            self.setCurrentIndex(self._texts.index(row))
            self.stepped.emit(row)

    def enlarged(self, painter: QPainter, rect: QRect) -> QRectF:
        """Set the painter to the text's size, and give the rectangle in its new units."""
        painter.translate(rect.topLeft())
        painter.scale(self.look.scale, self.look.scale)
        return QRectF(0, 0, rect.width() / self.look.scale, rect.height() / self.look.scale)

    def _place_header(self) -> None:
        height = self.look.pixels(HEADER_HEIGHT) if self.bars.headings else 0
        self.setViewportMargins(0, height, 0, 0)
        self.header.setVisible(height > 0)


class _Row(QStyledItemDelegate):
    def __init__(self, owner: BarList) -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(100, self._owner.look.pixels(ROW_HEIGHT))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        owner = self._owner
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        owner.bars.paint_row(
            painter, owner.enlarged(painter, option.rect), index.row(), owner.look.theme
        )
        painter.restore()


class _Header(QWidget):
    def __init__(self, owner: BarList) -> None:
        super().__init__(owner)
        self._owner = owner

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            box = self._owner.enlarged(painter, self.rect())
            self._owner.bars.paint_header(painter, box, self._owner.look.theme)
