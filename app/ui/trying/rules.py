"""Rules down, inputs across, and under them the two answers of the cell that is chosen."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QWidget

from heedmap.text.wording import shorten
from heedmap.trial.report import rule_mark
from heedmap.trial.rules import Rating, Rule, find_rules, wording_without
from heedmap.trial.trial import Cell, Column
from heedmap.ui.state.trials import Trials
from heedmap.ui.trying.grid import CellContent, Grid, GridModel
from heedmap.ui.trying.marked import MarkedReader, marked_tip
from heedmap.ui.widgets.controls import Line, ModelIndex, boxed, button, column, row, styled
from heedmap.ui.window_state import WindowState

SENTENCE, CHECK, STATUS, FIRST_INPUT = range(4)
_HEADINGS = ("SENTENCE", "ITS CHECK", "STATUS")
_SHARES, _NARROWEST, _INPUT_WIDTH = (0.42, 0.24, 0.34), 560, 24


class RuleCells(GridModel):
    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self._trials = trials
        self.column: Column | None = None
        self.rules: list[Rule] = []
        self.ratings: list[Rating] = []

    def follow(self) -> None:
        trials = self._trials
        if self.column is not (chosen := trials.column):
            self.column, self.rules = chosen, find_rules(chosen) if chosen else []
        self.ratings = [] if trials.outdated else trials.result("rules") or []
        self.resize(len(self.rules), FIRST_INPUT + len(trials.suite.inputs))

    def answers(self, index: ModelIndex) -> tuple[Cell | None, Cell | None]:
        """With the rule and without it, judged by its check or, if it has none, by the input's."""
        assert self.column
        rule, at, shown = self.rules[index.row()], index.column() - FIRST_INPUT, self.column

        def judged(wording: str) -> Cell | None:
            reply = shown.trial.reply(wording, at)
            if reply and rule.check:
                return rule.judge(reply)
            return shown.judge(reply, shown.suite.checks_of(at)) if reply else None

        return judged(shown.wording), judged(wording_without(shown, rule))

    def editable(self, index: ModelIndex) -> str | None:
        return self.rules[index.row()].check if index.column() == CHECK else None

    def content(self, index: ModelIndex) -> CellContent:
        assert self.column
        rule, at = self.rules[index.row()], index.column() - FIRST_INPUT
        rating = self.ratings[index.row()] if self.ratings else None
        if index.column() == SENTENCE:
            return CellContent(rule.text)
        if index.column() == CHECK:
            faults = " ".join(check.fault for check in rule.checks).strip()
            return CellContent(rule.check or "Add one…", not rule.check, reason=faults)
        if index.column() == STATUS:
            if rating is None or rating.status is None:
                return CellContent("Not tested yet" if rating is None else rating.summary, True)
            status = rating.status.capitalize() + (", and recited" if rating.recited else "")
            if rating.status == "idle" and rating.changed:
                status = "No check needs it"  # "Idle" would deny what the two answers show
            good = {"works": True, "broken": False}.get(rating.status)
            return CellContent(status, rating.status == "idle", good, reason=rating.summary)
        reply = self.column.trial.reply(self.column.wording, at)
        kept = rule.judge(reply).passed if reply and not self._trials.outdated else None
        sign = rule_mark(rating, at) if rating else {True: "✓", False: "✗", None: " "}[kept]
        text = self.column.suite.inputs[at].text
        return CellContent(text, passed=kept, sign=sign, opens="Click to see both answers.")

    def setData(self, index: ModelIndex, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        self._trials.set_rule_check(self.rules[index.row()].text, value)
        return True

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        at, roles = section - FIRST_INPUT, Qt.ItemDataRole
        if role == roles.DisplayRole:
            return _HEADINGS[section] if at < 0 else str(at + 1)
        if role == roles.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignLeft if at < 0 else Qt.AlignmentFlag.AlignHCenter
        if role == roles.ToolTipRole and at >= 0 and self.column:
            return marked_tip(self.column.suite.inputs[at].text, ())
        return None


class RuleGrid(Grid):
    def __init__(self, state: WindowState) -> None:
        self.cells = RuleCells(state.trials)
        super().__init__(state, "Rules by inputs", self.cells)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setSectionsClickable(False)
        self.setSelectionMode(self.SelectionMode.SingleSelection)

    def open_cell(self, index: ModelIndex) -> None:
        """A click on the rule itself goes to the first input that tells something about it."""
        inputs = range(self.cells.columnCount() - FIRST_INPUT)
        if index.column() < FIRST_INPUT and inputs:
            places = (self.cells.index(index.row(), FIRST_INPUT + at) for at in inputs)
            telling = (each for each in places if self.cells.content(each).sign in "✗●○")
            self.setCurrentIndex(next(telling, self.cells.index(index.row(), FIRST_INPUT)))

    def updateGeometries(self) -> None:
        pixels, inputs = self.look.pixels, self.cells.columnCount() - FIRST_INPUT
        width = pixels(_INPUT_WIDTH + 7 * max(len(str(inputs)) - 2, 0))
        self.horizontalHeader().setMinimumSectionSize(width)
        if self.horizontalHeader().defaultSectionSize() != width:
            self.horizontalHeader().setDefaultSectionSize(width)
        room = self.viewport().width()
        left = max(room - inputs * width, min(pixels(_NARROWEST), 3 * room // 4), room // 2)
        for section, share in enumerate(_SHARES):
            self.setColumnWidth(section, int(share * left))
        self.set_lines(2)
        super().updateGeometries()


class RulesView(QWidget):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._trials, self.grid = state.trials, RuleGrid(state)
        self.asked, self.verdicts = Line(kind="strong"), (Line(), Line())
        self.readers = [MarkedReader(state.look, name) for name in ("With it", "Without it")]
        self.compare = button("Open in Compare", self._compare, "link")
        close = button(
            "✕", lambda: self.grid.setCurrentIndex(self.grid.rootIndex()), "quiet", "Close"
        )
        pairs = zip(self.verdicts, self.readers, strict=True)
        sides = row(*((column(verdict, reader, spacing=2), 1) for verdict, reader in pairs))
        self.both = boxed(column(row((self.asked, 1), self.compare, close), (sides, 1), spacing=0))
        self.both.layout().setContentsMargins(10, 0, 10, 0)  # type: ignore[union-attr]
        boxed(column((self.grid, 3), (self.both, 2)), self)
        self.grid.selectionModel().currentChanged.connect(self._show_both)

    def refresh(self) -> None:
        self.grid.cells.follow()
        self.grid.updateGeometries()
        self.grid.viewport().update()
        self._show_both()

    def _show_both(self) -> None:
        index, cells = self.grid.currentIndex(), self.grid.cells
        chosen = index.isValid() and index.column() >= FIRST_INPUT
        self.both.setVisible(chosen)
        if not (chosen and cells.column):
            return
        at, rule = index.column() - FIRST_INPUT, cells.rules[index.row()]
        self.asked.say(f"Input {at + 1}: {shorten(cells.column.suite.inputs[at].text, 300)}")
        names = ("With the sentence", "Without it")
        sides = zip(names, cells.answers(index), self.verdicts, self.readers, strict=True)
        for name, cell, verdict, reader in sides:
            reader.show_text(
                cell.reply.shown if cell else "Not run yet", cell.marks if cell else ()
            )
            parts = [] if cell is None or cell.passed is None else ["passes"]
            if cell and cell.passed is False:
                parts = [f"fails {cell.reason}".replace("fails no ", "has no ")]
            if cell and rule.recited(cell.reply.answer):
                parts.append("recites the rule")
            styled(verdict, "warning" if cell and cell.passed is False else "hint")
            verdict.say(f"{name}: {', '.join(parts)}" if parts else name)

    def _compare(self) -> None:
        index, cells = self.grid.currentIndex(), self.grid.cells
        if shown := cells.column:
            wordings = shown.wording, wording_without(shown, cells.rules[index.row()])
            at = index.column() - FIRST_INPUT
            self._trials.explore(*(shown.trial.prompt(wording, at) for wording in wordings))
