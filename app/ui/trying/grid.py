"""What the table of answers and the grid of rules share: cells that are painted, and edited."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import (
    QAbstractItemModel,
    QAbstractTableModel,
    QEvent,
    QModelIndex,
    QObject,
    QRectF,
    Qt,
)
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QKeySequence, QMouseEvent, QPainter
from PySide6.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QToolTip,
    QWidget,
)

from heedmap.figures.text import CENTRE, draw_text
from heedmap.figures.theme import faded
from heedmap.figures.wrapped import LEADING
from heedmap.trial.checks import Mark
from heedmap.ui.trying.marked import draw_marked, marked_tip, verdict_colour
from heedmap.ui.widgets.controls import ModelIndex, styled
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.window_state import WindowState

PADDING = 10  # at either side of a column
TEXT_SIZE, _MARGIN = 13, 6
_ROOT = QModelIndex()
_VERDICTS = {True: "Passed: ", False: "Failed: ", None: ""}


class CellContent(NamedTuple):
    text: str = ""
    faint: bool = False  # a hint, or an answer that is unfinished or out of date
    passed: bool | None = None
    marks: Sequence[Mark] = ()
    reason: str = ""  # why it failed, on a line of its own
    sign: str = ""  # shown alone, in a cell that has no room for its text
    opens: str = ""  # what a click does


class GridModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self._rows = self._columns = 0

    def content(self, index: ModelIndex) -> CellContent:
        raise NotImplementedError

    def editable(self, index: ModelIndex) -> str | None:
        """The text to edit, or None."""
        raise NotImplementedError

    def rowCount(self, parent: ModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else self._rows

    def columnCount(self, parent: ModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else self._columns

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.EditRole:
            return self.editable(index) or ""
        if role == Qt.ItemDataRole.AccessibleTextRole:
            content = self.content(index)
            return f"{_VERDICTS[content.passed]}{content.text} {content.reason}".strip()
        return None

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        usual = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        return usual if self.editable(index) is None else usual | Qt.ItemFlag.ItemIsEditable

    def resize(self, rows: int, columns: int) -> None:
        """At the ends, and with no reset, so that the view keeps its place and its editor."""
        if rows > self._rows:
            self.beginInsertRows(_ROOT, self._rows, rows - 1)
            self._rows = rows
            self.endInsertRows()
        elif rows < self._rows:
            self.beginRemoveRows(_ROOT, rows, self._rows - 1)
            self._rows = rows
            self.endRemoveRows()
        if columns > self._columns:
            self.beginInsertColumns(_ROOT, self._columns, columns - 1)
            self._columns = columns
            self.endInsertColumns()
        elif columns < self._columns:
            self.beginRemoveColumns(_ROOT, columns, self._columns - 1)
            self._columns = columns
            self.endRemoveColumns()


class Grid(QTableView):
    def __init__(self, state: WindowState, name: str, cells: GridModel) -> None:
        super().__init__()
        self.look, self.messages, self.trials = state.look, state.messages, state.trials
        self._cells = cells
        self.setAccessibleName(name)
        cells.setParent(self)
        self.setModel(cells)
        self.setItemDelegate(_CellPainter(self, cells))
        self.verticalHeader().hide()
        self.setShowGrid(False)
        self.setMouseTracking(True)
        self.setTabKeyNavigation(False)
        self.setEditTriggers(self.EditTrigger.AnyKeyPressed | self.EditTrigger.EditKeyPressed)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.clicked.connect(self._click)

    def open_cell(self, index: ModelIndex) -> None:
        raise NotImplementedError

    def takes_paste(self, editor: MarkedText) -> bool:
        """Whether the grid took what was pasted into a cell's editor."""
        return False

    def set_lines(self, lines: int) -> None:
        height = self.look.pixels(lines * LEADING * TEXT_SIZE + 2 * _MARGIN)
        self.verticalHeader().setDefaultSectionSize(height)

    def activate(self, index: ModelIndex) -> None:
        if self.state() == self.State.EditingState or not index.isValid():
            return
        if self._cells.editable(index) is None:
            self.open_cell(index)
        elif not self.indexWidget(index):
            self.edit(index)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        index, shapes = self.indexAt(event.position().toPoint()), Qt.CursorShape
        opens = index.isValid() and self._cells.content(index).opens
        self.viewport().setCursor(shapes.PointingHandCursor if opens else shapes.ArrowCursor)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.activate(self.currentIndex())
        elif event.matches(QKeySequence.StandardKey.Copy) and self.currentIndex().isValid():
            QApplication.clipboard().setText(self._cells.content(self.currentIndex()).text)
        else:
            super().keyPressEvent(event)

    def _click(self, index: ModelIndex) -> None:
        """With Shift or Ctrl, a click only selects."""
        if not QApplication.keyboardModifiers():
            self.activate(index)


class _CellPainter(QStyledItemDelegate):
    def __init__(self, grid: Grid, cells: GridModel) -> None:
        super().__init__(grid)
        self._grid, self._cells = grid, cells

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        theme, pixels = self._grid.look.theme, self._grid.look.pixels
        content, whole, states = self._cells.content(index), QRectF(option.rect), QStyle.StateFlag
        painter.save()
        painter.fillRect(whole, QColor(theme.panel))  # over the style's own mark of a selection
        painter.fillRect(whole.adjusted(0, whole.height() - 1, 0, 0), QColor(theme.chip))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        colour, selected = (
            verdict_colour(theme, content.passed),
            option.state & states.State_Selected,
        )
        lit = option.state & states.State_MouseOver or (
            selected and (content.sign or option.state & states.State_Active)
        )
        if content.passed is not None or lit:
            painter.setBrush(faded(colour, 0.16 if lit else 0.07))
            painter.setPen(QColor(colour) if selected and content.sign else Qt.PenStyle.NoPen)
            painter.drawRoundedRect(whole.adjusted(2, 2, -2, -3), 7, 7)
        if content.sign:
            draw_text(painter, whole, content.sign, colour, pixels(14), CENTRE, bold=True)
        else:
            margin = pixels(_MARGIN) - 1
            self._paint_text(painter, whole.adjusted(PADDING, margin, -PADDING, -margin), content)
        painter.restore()

    def _paint_text(self, painter: QPainter, box: QRectF, content: CellContent) -> None:
        theme, pixels = self._grid.look.theme, self._grid.look.pixels
        colour, line = verdict_colour(theme, content.passed), LEADING * pixels(TEXT_SIZE)
        if content.passed is not None:
            mark = QRectF(box.left(), box.top(), pixels(19), line)
            draw_text(painter, mark, "✓" if content.passed else "✗", colour, pixels(14), bold=True)
            box.setLeft(mark.right())
        if content.reason:
            below = QRectF(box.left(), box.bottom() - line, box.width(), line)
            draw_text(painter, below, content.reason, colour, pixels(11))
            box.setBottom(below.top())
        ink = theme.muted if content.faint else theme.text
        draw_marked(painter, box, content.text, content.marks, ink, theme, pixels(TEXT_SIZE))

    def helpEvent(
        self,
        event: QHelpEvent,
        view: QAbstractItemView,
        option: QStyleOptionViewItem,
        index: ModelIndex,
    ) -> bool:
        content = self._cells.content(index) if index.isValid() else CellContent()
        tip = marked_tip(content.text, content.marks, content.reason, content.opens)
        QToolTip.showText(event.globalPos(), tip, view)
        return True

    def createEditor(
        self, parent: QWidget, option: QStyleOptionViewItem, index: ModelIndex
    ) -> QWidget:
        editor = _CellEditor(self._grid)
        editor.setParent(parent)
        editor.entered.connect(lambda: self._finish(editor))
        return editor

    def setEditorData(self, editor: QWidget, index: ModelIndex) -> None:
        assert isinstance(editor, _CellEditor)
        editor.set_text(index.data(Qt.ItemDataRole.EditRole))
        editor.selectAll()

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: ModelIndex) -> None:
        assert isinstance(editor, _CellEditor)
        if editor.text() != index.data(Qt.ItemDataRole.EditRole):
            model.setData(index, editor.text().strip())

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
        index = self._grid.currentIndex()
        self.commitData.emit(editor)
        self.closeEditor.emit(editor)
        if (below := self._cells.index(index.row() + 1, index.column())).isValid():
            self._grid.setCurrentIndex(below)


class _CellEditor(MarkedText):
    def __init__(self, grid: Grid) -> None:
        super().__init__(grid.look, "Cell", TEXT_SIZE, spaced=False)
        self._grid = grid
        self.refused.connect(grid.messages.error)
        styled(self, "cell")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not (event.matches(QKeySequence.StandardKey.Paste) and self._grid.takes_paste(self)):
            super().keyPressEvent(event)
