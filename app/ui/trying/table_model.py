"""The trial as Qt's table: an input a row, with one more row to type in."""

from dataclasses import replace
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt

from heedmap.runs.trial import TrialCell
from heedmap.text.inputs import Input
from heedmap.ui.state.trials import Trials
from heedmap.ui.widgets.controls import ModelIndex

INPUT, EXPECTED, FIRST_WORDING = 0, 1, 2  # columns
_ROOT = QModelIndex()
_VERDICTS = {True: "Passed: ", False: "Failed: ", None: ""}


class CellContent(NamedTuple):
    text: str = ""
    faint: bool = False  # a hint, or an answer that is unfinished or out of date
    passed: bool | None = None


class TrialModel(QAbstractTableModel):
    def __init__(self, trials: Trials, parent: QObject) -> None:
        super().__init__(parent)
        self._trials = trials
        self._rows, self._columns = self._wanted_size()
        trials.reshaped.connect(self._resize)

    def rowCount(self, parent: ModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else self._rows

    def columnCount(self, parent: ModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else self._columns

    def input_at(self, index: ModelIndex) -> Input | None:
        inputs = self._trials.trial.inputs
        return inputs[index.row()] if 0 <= index.row() < len(inputs) else None

    def cell_at(self, index: ModelIndex) -> TrialCell | None:
        given, wordings = self.input_at(index), self._trials.trial.wordings
        at = index.column() - FIRST_WORDING
        if given and 0 <= at < len(wordings) and wordings[at].strip():
            return TrialCell(wordings[at], given.text)
        return None

    def content(self, index: ModelIndex) -> CellContent:
        trials, given, cell = self._trials, self.input_at(index), self.cell_at(index)
        if given is None:
            return CellContent("Type or paste an input…" if index.column() == INPUT else "", True)
        if cell is None:
            return CellContent({INPUT: given.text, EXPECTED: given.expect}.get(index.column(), ""))
        if trials.writing and trials.writing[0] == cell:
            return CellContent(trials.writing[1].shown, faint=True)
        reply = trials.trial.replies.get(cell)
        if reply is None:
            return CellContent("Waiting…" if trials.running else "Not run yet", faint=True)
        if trials.outdated:
            return CellContent(reply.shown, faint=True)
        return CellContent(reply.shown, bool(reply.error), given.passes(reply.answer))

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.EditRole:
            return self.content(index).text if self.input_at(index) else ""
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole):
            content = self.content(index)
            return _VERDICTS[content.passed] + content.text
        return None

    def setData(self, index: ModelIndex, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        given, text = self.input_at(index) or Input(""), str(value).strip()
        edited = (
            replace(given, text=text) if index.column() == INPUT else replace(given, expect=text)
        )
        if edited != given:
            self._trials.set_input(index.row(), edited)
        return True

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        usual = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        typed = index.column() == INPUT or (index.column() == EXPECTED and self.input_at(index))
        return usual | Qt.ItemFlag.ItemIsEditable if typed else usual

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if role == Qt.ItemDataRole.AccessibleTextRole and orientation == Qt.Orientation.Horizontal:
            names = {INPUT: "Input", EXPECTED: "Expected text"}
            return names.get(section, f"Wording {section - FIRST_WORDING + 1}")
        return None

    def _wanted_size(self) -> tuple[int, int]:
        trial = self._trials.trial
        return len(trial.inputs) + 1, len(trial.wordings) + FIRST_WORDING

    def _resize(self) -> None:
        """At the ends, and with no reset, so that the view keeps its place and its editor."""
        rows, columns = self._wanted_size()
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
