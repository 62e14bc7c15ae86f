"""Rows of bars as a list, so that they scroll, take the keyboard and can be read aloud."""

from dataclasses import replace

from PySide6.QtCore import (
    QEvent,
    QModelIndex,
    QPersistentModelIndex,
    QRectF,
    QSize,
    QStringListModel,
    Qt,
    Signal,
)
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QListView, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from app.figures.bars import HEADER_HEIGHT, ROW_HEIGHT, Bars
from app.ui.look import Look

Index = QModelIndex | QPersistentModelIndex


class BarList(QListView):
    pointed = Signal(int)  # a row, or -1
    picked = Signal(int)

    def __init__(self, look: Look, name: str) -> None:
        super().__init__()
        self.look = look
        self.bars = Bars(())
        self._texts = QStringListModel(self)
        self._header = _Header(self)
        self._header.hide()
        self.setAccessibleName(name)
        self.setModel(self._texts)
        self.setItemDelegate(_Row(self))
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def show_bars(self, bars: Bars) -> None:
        old, self.bars = self.bars, bars
        if bars.bars is not old.bars:
            # With as many rows as before, a reset would only lay them out and paint them twice.
            self._texts.blockSignals(len(bars.bars) == len(old.bars))
            self._texts.setStringList([str(bar) for bar in bars.bars])
            self._texts.blockSignals(False)
        if bars.headings != old.headings:
            self.setViewportMargins(0, HEADER_HEIGHT if bars.headings else 0, 0, 0)
            self._header.setVisible(bool(bars.headings))
        self._header.update()
        self.viewport().update()

    def select(self, row: int | None, reveal: bool = False) -> None:
        if row != self.bars.selected:
            self.show_bars(replace(self.bars, selected=row))
        if reveal and row is not None:
            self.scrollTo(self._texts.index(row))

    def minimumSizeHint(self) -> QSize:
        return QSize(150, HEADER_HEIGHT + ROW_HEIGHT)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._header.setGeometry(0, 0, self.viewport().width(), HEADER_HEIGHT)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointed.emit(self.indexAt(event.position().toPoint()).row())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(self.indexAt(event.position().toPoint()).row())

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(-1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Up.value: -1, Qt.Key.Key_Down.value: 1}.get(event.key())
        row = 0 if self.bars.selected is None else self.bars.selected + (step or 0)
        if step is None:
            event.ignore()
        elif 0 <= row < len(self.bars.bars):
            self.setCurrentIndex(self._texts.index(row))
            self.picked.emit(row)


class _Row(QStyledItemDelegate):
    def __init__(self, owner: BarList) -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._owner.bars.paint_row(
            painter, QRectF(option.rect), index.row(), self._owner.look.theme
        )


class _Header(QWidget):
    def __init__(self, owner: BarList) -> None:
        super().__init__(owner)
        self._owner = owner

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._owner.bars.paint_header(painter, QRectF(self.rect()), self._owner.look.theme)
