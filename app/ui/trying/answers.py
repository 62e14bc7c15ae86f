"""Wordings across, inputs down, and answers in the cells."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QStyledItemDelegate

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.text.conversation import Conversation
from heedmap.text.wording import counted
from heedmap.trial.checks import parse_expected
from heedmap.trial.inputs import Input, pasted_inputs, read_inputs
from heedmap.trial.trial import Column
from heedmap.trial.wordings import wanted_columns
from heedmap.ui.state.trials import Trials
from heedmap.ui.trying.grid import CellContent, Grid, GridModel
from heedmap.ui.trying.header import TableHeader
from heedmap.ui.widgets.controls import ModelIndex
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.window_state import WindowState

_INPUT_SHARE, _NARROWEST_INPUT, _EXPECTED_WIDTH, _NARROWEST_WORDING = 0.22, 150, 170, 225


class AnswerCells(GridModel):
    """A column for each variable, one for what to expect, and one for each wording."""

    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self._trials = trials

    @property
    def expected(self) -> int:
        return len(self._trials.suite.names)

    def input_at(self, index: ModelIndex) -> Input | None:
        inputs = self._trials.suite.inputs
        return inputs[index.row()] if 0 <= index.row() < len(inputs) else None

    def column_at(self, index: ModelIndex) -> Column | None:
        trial, at = self._trials.trial, index.column() - self.expected - 1
        known = self.input_at(index) and 0 <= at < len(trial.suite.wordings)
        return trial.columns.get(trial.suite.wordings[at]) if known else None

    def prompt_at(self, index: ModelIndex) -> Conversation | None:
        column = self.column_at(index)
        return self._trials.trial.prompt(column.wording, index.row()) if column else None

    def editable(self, index: ModelIndex) -> str | None:
        given, at = self.input_at(index), index.column()
        if 0 <= at < self.expected:
            return dict(given.values).get(self._trials.suite.names[at], "") if given else ""
        return given.expect if given and at == self.expected else None

    def content(self, index: ModelIndex) -> CellContent:
        trials, given, column = self._trials, self.input_at(index), self.column_at(index)
        if given is None:
            return CellContent("" if index.column() else "Type or paste an input…", True)
        if column is None:
            text = self.editable(index) or ""
            if index.column() == self.expected:
                return CellContent(
                    text, reason=" ".join(c.fault for c in parse_expected(text)).strip()
                )
            earlier = given.turns and not index.column()
            note = f"after {counted(len(given.turns), 'message')}" if earlier else ""
            return CellContent(text, reason=note)
        opens = "Click to see why in Explore."
        if (cell := column.cell(index.row())) is None:
            growing = trials.growing.get(trials.trial.prompt(column.wording, index.row()))
            waiting = "Waiting…" if trials.running == "answers" else "Not run yet"
            return CellContent(growing.shown if growing else waiting, True, opens=opens)
        if trials.outdated:
            return CellContent(cell.reply.shown, True, opens=opens)
        shown, faint = cell.reply.shown, bool(cell.reply.error)
        return CellContent(shown, faint, cell.passed, cell.marks, cell.reason, opens=opens)

    def setData(self, index: ModelIndex, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        names = self._trials.suite.names
        given = self.input_at(index) or Input(tuple((name, "") for name in names))
        if index.column() == self.expected:
            self._trials.set_input(index.row(), replace(given, expect=value))
        else:
            self._trials.set_input(index.row(), given.with_value(names[index.column()], value))
        return True

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if role == Qt.ItemDataRole.AccessibleTextRole and orientation == Qt.Orientation.Horizontal:
            names = (*self._trials.suite.names, "Expected")
            return names[section] if section < len(names) else f"Wording {section - self.expected}"
        return None


class AnswerTable(Grid):
    def __init__(self, state: WindowState) -> None:
        self.cells = AnswerCells(state.trials)
        super().__init__(state, "Answers", self.cells)
        self._documents, self.header = state.documents, TableHeader(state, self)
        self.setAccessibleDescription("Enter edits an input, or opens an answer in Explore.")
        self.setHorizontalHeader(self.header)
        self.header.setSectionsClickable(False)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._open_menu)
        # At once, not soon: a keystroke that came in between would be overwritten.
        state.trials.reshaped.connect(self._reshape)
        state.look.changed.connect(self._reshape)
        self._reshape()

    def refresh(self) -> None:
        self.header.show_counts()
        self.viewport().update()

    def open_cell(self, index: ModelIndex) -> None:
        if prompt := self.cells.prompt_at(index):
            self.trials.explore(prompt)

    def take_text(self, text: str) -> None:
        reporter, wanted = Reporter(notice=self.messages.notice), self._wanted
        try:
            self._take(pasted_inputs(text, reporter, wanted))
        except InputError as error:
            self.messages.error(str(error))

    def take_file(self, path: Path) -> None:
        read = partial(read_inputs, path.absolute(), wanted=self._wanted)
        self._documents.do(f"Reading {path.name}", read, self._take)

    def paste(self) -> None:
        """Into the expected texts, a column is laid beside the inputs that are there."""
        text, index = QApplication.clipboard().text(), self.currentIndex()
        if (
            index.column() == self.cells.expected
            and self.cells.input_at(index)
            and "\t" not in text
        ):
            self.trials.set_expected(
                dict(enumerate(map(str.strip, text.splitlines()), index.row()))
            )
        else:
            self.take_text(text)

    def takes_paste(self, editor: MarkedText) -> bool:
        """Several lines or cells that are pasted into an empty row become several inputs."""
        index = self.currentIndex()
        several = {"\n", "\t"} & set(QApplication.clipboard().text().strip())
        if not several or (self.cells.input_at(index) and index.column() != self.cells.expected):
            return False
        self.closeEditor(editor, QStyledItemDelegate.EndEditHint.NoHint)
        self.paste()
        return True

    def updateGeometries(self) -> None:
        if hasattr(self, "header"):
            pixels, room, names = self.look.pixels, self.viewport().width(), self.cells.expected
            widths = [max(round(_INPUT_SHARE * room / names), pixels(_NARROWEST_INPUT))] * names
            widths.append(pixels(_EXPECTED_WIDTH))
            count = max(self.cells.columnCount() - len(widths), 1)
            widths += [max((room - sum(widths)) // count, pixels(_NARROWEST_WORDING))] * count
            for column, width in enumerate(widths):
                self.setColumnWidth(column, width)
            self.set_lines(4 if self.height() > pixels(520) else 3)
            super().updateGeometries()
            self.header.place_editors()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        self.header.place_editors()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Paste):
            self.paste()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._delete()
        else:
            super().keyPressEvent(event)

    @property
    def _wanted(self) -> set[str]:
        return wanted_columns(self.trials.suite.wordings)

    def _take(self, inputs: Sequence[Input]) -> None:
        if not inputs:
            self.messages.notice("Copy some lines, or some cells of a spreadsheet, first.")
            return
        before = len(self.trials.suite.inputs)
        self.trials.add_inputs(inputs)
        self.trials.choose("answers")
        self.scrollTo(self.cells.index(before, 0))

    def _delete(self) -> None:
        chosen = self.selectedIndexes() or [self.currentIndex()]
        if all(index.column() == self.cells.expected for index in chosen):
            self.trials.set_expected({index.row(): "" for index in chosen})
        else:
            self.clearSelection()
            self.trials.remove_inputs(index.row() for index in chosen)

    def _reshape(self) -> None:
        suite = self.trials.suite
        self.cells.resize(len(suite.inputs) + 1, len(suite.names) + 1 + len(suite.wordings))
        self.header.show_texts()
        self.updateGeometries()

    def _open_menu(self, position: QPoint) -> None:
        index, menu = self.indexAt(position), QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if prompt := self.cells.prompt_at(index):
            menu.addAction("Open in Explore\tEnter", lambda: self.trials.explore(prompt))
        menu.addAction("Paste\tCtrl+V", self.paste)
        if self.cells.input_at(index):
            row = index.row()
            menu.addAction("Remove this input\tDelete", lambda: self.trials.remove_inputs([row]))
        menu.popup(self.viewport().mapToGlobal(position))
