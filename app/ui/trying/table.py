"""Wordings across, inputs down, and answers in the cells."""

import html

from PySide6.QtCore import QAbstractItemModel, QEvent, QObject, QPoint, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QKeySequence, QMouseEvent, QPainter
from PySide6.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QMenu,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QToolTip,
    QWidget,
)

from heedmap.figures.text import draw_text
from heedmap.figures.theme import faded
from heedmap.figures.wrapped import LEADING, draw_wrapped
from heedmap.text.wording import shorten
from heedmap.ui.trying.table_model import EXPECTED, FIRST_WORDING, INPUT, TrialModel
from heedmap.ui.trying.wording_header import PADDING, WordingHeader
from heedmap.ui.widgets.controls import ModelIndex, styled
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.window_state import WindowState

_TEXT_SIZE, _LINES, _MARGIN = 13, 3, 7
_INPUT_SHARE, _EXPECTED_WIDTH, _NARROWEST_WORDING = 0.24, 140, 250


class TrialTable(QTableView):
    pasted = Signal(str)

    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self.look, self.messages, self._trials = state.look, state.messages, state.trials
        self.cells, self.header = TrialModel(state.trials, self), WordingHeader(state, self)
        self.setAccessibleName("Answers")
        self.setAccessibleDescription("Enter edits an input, or opens an answer in Explore.")
        self.setModel(self.cells)
        self.setHorizontalHeader(self.header)
        self.header.setSectionsClickable(False)
        self.setItemDelegate(_CellPainter(self))
        self.verticalHeader().hide()
        self.setShowGrid(False)
        self.setMouseTracking(True)
        self.setTabKeyNavigation(False)
        self.setEditTriggers(self.EditTrigger.AnyKeyPressed | self.EditTrigger.EditKeyPressed)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._open_menu)
        self.clicked.connect(self._click)
        # At once, not soon: a keystroke that came in between would be overwritten.
        state.trials.reshaped.connect(self._reshape)
        state.look.changed.connect(self._reshape)
        self._reshape()

    def refresh(self) -> None:
        for editor in self.header.editors:
            editor.show_count()
        self.viewport().update()

    def activate(self, index: ModelIndex) -> None:
        if self.state() == self.State.EditingState:
            return
        if cell := self.cells.cell_at(index):
            self._trials.explore(cell)
        elif index.flags() & Qt.ItemFlag.ItemIsEditable and not self.indexWidget(index):
            self.edit(index)

    def paste(self) -> None:
        """Into the expected texts, a column is laid beside the inputs that are there."""
        text, index = QApplication.clipboard().text(), self.currentIndex()
        if index.column() == EXPECTED and self.cells.input_at(index) and "\t" not in text:
            self._trials.set_expected(index.row(), [line.strip() for line in text.splitlines()])
        else:
            self.pasted.emit(text)

    def updateGeometries(self) -> None:
        pixels, room = self.look.pixels, self.viewport().width()
        widths = [max(round(_INPUT_SHARE * room), pixels(160)), pixels(_EXPECTED_WIDTH)]
        count = max(self.cells.columnCount() - FIRST_WORDING, 1)
        widths += [max((room - sum(widths)) // count, pixels(_NARROWEST_WORDING))] * count
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)
        super().updateGeometries()
        self.header.place_editors()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        self.header.place_editors()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        opens = self.cells.cell_at(self.indexAt(event.position().toPoint()))
        shapes = Qt.CursorShape
        self.viewport().setCursor(shapes.PointingHandCursor if opens else shapes.ArrowCursor)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Paste):
            self.paste()
        elif event.matches(QKeySequence.StandardKey.Copy):
            QApplication.clipboard().setText(self.cells.content(self.currentIndex()).text)
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._delete()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.activate(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _click(self, index: ModelIndex) -> None:
        """With Shift or Ctrl, a click only selects."""
        if not QApplication.keyboardModifiers():
            self.activate(index)

    def _delete(self) -> None:
        chosen = self.selectedIndexes() or [self.currentIndex()]
        if all(index.column() == EXPECTED for index in chosen):
            for index in chosen:
                self._trials.set_expected(index.row(), [""])
        else:
            self.clearSelection()
            self._trials.remove_inputs(index.row() for index in chosen)

    def _reshape(self) -> None:
        self.header.show_wordings()
        height = self.look.pixels(_LINES * LEADING * _TEXT_SIZE + 2 * _MARGIN)
        self.verticalHeader().setDefaultSectionSize(height)
        self.updateGeometries()

    def _open_menu(self, position: QPoint) -> None:
        index, menu = self.indexAt(position), QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if cell := self.cells.cell_at(index):
            menu.addAction("Open in Explore\tEnter", lambda: self._trials.explore(cell))
        menu.addAction("Paste\tCtrl+V", self.paste)
        if self.cells.input_at(index):
            row = index.row()
            menu.addAction("Remove this input\tDelete", lambda: self._trials.remove_inputs([row]))
        menu.popup(self.viewport().mapToGlobal(position))


class _CellPainter(QStyledItemDelegate):
    def __init__(self, table: TrialTable) -> None:
        super().__init__(table)
        self._table, self._look = table, table.look

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        theme, pixels, content = (
            self._look.theme,
            self._look.pixels,
            self._table.cells.content(index),
        )
        whole, states = QRectF(option.rect), QStyle.StateFlag
        painter.save()
        painter.fillRect(whole, QColor(theme.panel))  # over the style's own mark of a selection
        painter.fillRect(whole.adjusted(0, whole.height() - 1, 0, 0), QColor(theme.chip))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        colour = theme.side_b if content.passed else theme.error
        lit = option.state & states.State_MouseOver or (
            option.state & states.State_Selected and option.state & states.State_Active
        )
        if content.passed is not None or lit:
            judged = faded(colour, 0.18 if lit else 0.09)
            painter.setBrush(QColor(theme.chip) if content.passed is None else judged)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.drawRoundedRect(whole.adjusted(3, 2, -3, -3), 7, 7)
        box = whole.adjusted(PADDING, pixels(_MARGIN) - 1, -PADDING, -pixels(_MARGIN) + 1)
        if content.passed is not None:
            mark = QRectF(box.left(), box.top(), pixels(19), LEADING * pixels(_TEXT_SIZE))
            draw_text(painter, mark, "✓" if content.passed else "✗", colour, pixels(14), bold=True)
            box.setLeft(mark.right())
        ink = theme.muted if content.faint else theme.text
        draw_wrapped(painter, box, content.text, ink, pixels(_TEXT_SIZE))
        painter.restore()

    def helpEvent(
        self,
        event: QHelpEvent,
        view: QAbstractItemView,
        option: QStyleOptionViewItem,
        index: ModelIndex,
    ) -> bool:
        cells = self._table.cells
        text = (
            html.escape(shorten(cells.content(index).text, 1500)) if cells.input_at(index) else ""
        )
        more = "<p><i>Click to see why in Explore.</i></p>" if cells.cell_at(index) else ""
        tip = f"<p style='white-space:pre-wrap'>{text}</p>{more}" if text else ""
        QToolTip.showText(event.globalPos(), tip, view)
        return True

    def createEditor(
        self, parent: QWidget, option: QStyleOptionViewItem, index: ModelIndex
    ) -> QWidget:
        is_new = self._table.cells.input_at(index) is None
        editor = _CellEditor(
            self._table, "Input" if index.column() == INPUT else "Expected", is_new
        )
        editor.setParent(parent)
        editor.entered.connect(lambda: self._finish(editor))
        return editor

    def setEditorData(self, editor: QWidget, index: ModelIndex) -> None:
        assert isinstance(editor, _CellEditor)
        editor.set_text(index.data(Qt.ItemDataRole.EditRole))
        editor.selectAll()

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: ModelIndex) -> None:
        assert isinstance(editor, _CellEditor)
        model.setData(index, editor.text())

    def updateEditorGeometry(
        self, editor: QWidget, option: QStyleOptionViewItem, index: ModelIndex
    ) -> None:
        editor.setGeometry(option.rect)

    def eventFilter(self, editor: QObject, event: QEvent) -> bool:
        """Esc leaves the cell as it was, and is not the window's to take."""
        if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:
            event.accept()
        return super().eventFilter(editor, event)

    def _finish(self, editor: QWidget) -> None:
        """Enter goes on to the cell below, as in a spreadsheet."""
        table, index = self._table, self._table.currentIndex()
        self.commitData.emit(editor)
        self.closeEditor.emit(editor)
        if (below := table.cells.index(index.row() + 1, index.column())).isValid():
            table.setCurrentIndex(below)


class _CellEditor(MarkedText):
    """Several lines or cells that are pasted into an empty one become several inputs."""

    def __init__(self, table: TrialTable, name: str, is_new: bool) -> None:
        super().__init__(table.look, name, _TEXT_SIZE, spaced=False)
        self._table, self._takes_rows = table, is_new or name != "Input"
        self.refused.connect(table.messages.error)
        styled(self, "cell")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        several = {"\n", "\t"} & set(QApplication.clipboard().text().strip())
        if event.matches(QKeySequence.StandardKey.Paste) and self._takes_rows and several:
            table = self._table
            table.closeEditor(self, QStyledItemDelegate.EndEditHint.NoHint)
            table.paste()
        else:
            super().keyPressEvent(event)
