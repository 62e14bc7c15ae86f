"""Try inputs."""

import csv
import json

import pytest
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtWidgets import QApplication, QTextEdit

from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from heedmap.text.inputs import Input

WORDS = "red", "green", "blue", "black", "white"


class Sheet:
    def __init__(self, app):
        self.app, self.card, self.trials = app, app.mode("try").card, app.state.trials
        self.table = self.card.table

    def place(self, row, column):
        return self.table.visualRect(self.table.cells.index(row, column)).center()

    def column(self, column):
        rows = range(len(self.trials.trial.inputs))
        return [self.table.cells.content(self.table.cells.index(row, column)) for row in rows]

    def counts(self):
        return [editor.count.text() for editor in self.table.header.editors]

    def paste(self, text):
        QApplication.clipboard().setText(text)
        self.app.qtbot.keyClick(self.table, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)

    def type(self, row, column, text, key=Qt.Key.Key_Return):
        self.app.click(self.table, self.place(row, column))
        editor = next(e for e in self.table.viewport().findChildren(QTextEdit) if e.isVisible())
        self.app.qtbot.keyClicks(editor, text)
        self.app.qtbot.keyClick(editor, key)
        self.app.settle()

    def run(self):
        self.app.settle()
        self.app.click(self.card.run)
        self.app.settle()


@pytest.fixture(scope="module")
def expected(tiny):
    """[wording][input]"""
    asked = (
        [Conversation.of(f"Name a {word} fruit.") for word in WORDS],
        [Conversation.of(word, system="Be brief.") for word in WORDS],
    )
    return [[answer(tiny, Request(each, 3)).answer.strip() for each in row] for row in asked]


@pytest.fixture
def sheet(start, expected):
    """Three inputs expect the first wording's answer, one what nobody says, and one nothing."""
    sheet = Sheet(start(max_tokens=3, steer=False))
    for editor, text in zip(
        sheet.table.header.editors, ("Name a {input} fruit.", "Be brief."), strict=True
    ):
        sheet.app.type(text, editor.text)
    expects = [text.upper() for text in expected[0][:3]] + ["no such text", ""]
    sheet.trials.add_inputs(map(Input, WORDS, expects))
    return sheet


def shown(sheet):
    return [[cell.text.removesuffix("…") for cell in sheet.column(at)] for at in (2, 3)]


def test_two_wordings_on_five_inputs_survive_a_restart_and_export(start, sheet, expected, tmp_path):
    assert {cell.text for cell in sheet.column(2)} == {"Not run yet"}
    sheet.run()
    assert shown(sheet) == expected and sheet.counts() == ["3 of 4 passed", "0 of 4 passed"]
    assert [cell.passed for cell in sheet.column(2)] == [True, True, True, False, None]
    assert sheet.card.summary.text().startswith("Wording 1 passes most")
    sheet.app.close()

    app = start()
    assert app.workspace.mode == "try"
    again = Sheet(app)
    assert shown(again) == expected and again.counts() == ["3 of 4 passed", "0 of 4 passed"]
    app.window.current_page.exports()["The answers as .csv…"]()
    app.choose_file(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["passed 1"] for row in rows] == ["true", "true", "true", "false", ""]


def test_a_click_opens_a_cell_in_explore_while_the_rest_go_on(sheet, expected):
    sheet.trials.run()
    sheet.app.click(sheet.table, sheet.place(1, 3))
    sheet.app.settle()
    run = sheet.app.run
    assert sheet.app.workspace.mode == "explore" and run.answer.strip() == expected[1][1]
    assert run.request.conversation == Conversation.of("green", system="Be brief.")
    assert shown(sheet) == expected


@pytest.mark.parametrize("how", ["button", "escape"])
def test_a_stopped_run_keeps_its_cells_and_goes_on_from_there(sheet, expected, how):
    def stop_after_two():
        if len(sheet.trials.trial.replies) == 2 and sheet.trials.running:
            sheet.card.run.click() if how == "button" else sheet.app.window.escape()

    sheet.app.state.worker.changed.connect(stop_after_two)
    sheet.run()
    sheet.app.state.worker.changed.disconnect(stop_after_two)
    sheet.app.mode("explore")
    sheet.app.mode("try")
    kept = dict(sheet.trials.trial.replies)
    assert sheet.counts() == ["2 of 2 passed so far", ""] and sheet.card.run.text() == "Run"
    sheet.run()
    assert shown(sheet) == expected
    assert all(sheet.trials.trial.replies[cell] is reply for cell, reply in kept.items())


def test_an_edit_empties_only_its_own_column(sheet, expected):
    sheet.run()
    sheet.app.type("Be long.", sheet.table.header.editors[1].text)
    assert shown(sheet) == [expected[0], ["Not run yet"] * 5] and len(sheet.trials.missing) == 5


def test_answers_under_other_options_are_marked_and_not_counted(sheet):
    sheet.run()
    sheet.app.workspace.configure(max_tokens=1)
    sheet.app.settle()
    assert sheet.counts() == ["", ""] and all(cell.faint for cell in sheet.column(2))
    sheet.run()
    assert not any(cell.faint for cell in sheet.column(2)) and sheet.trials.setup.max_tokens == 1


def test_inputs_are_typed_pasted_dropped_removed_and_brought_back(start, tmp_path):
    sheet = Sheet(start())
    sheet.type(0, 0, "typed")
    sheet.type(0, 1, "yes")
    sheet.type(0, 0, "not kept", Qt.Key.Key_Escape)
    sheet.paste('"two\nlines"\tno\r\npasted\t\r\n')
    (tmp_path / "in.csv").write_text("Expect;Input\nja;Café\n", "utf-16")
    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(str(tmp_path / "in.csv"))])
    sheet.app.drop(sheet.app.window, QPoint(500, 500), dropped)
    inputs = Input("typed", "yes"), Input("two\nlines", "no"), Input("pasted"), Input("Café", "ja")
    assert sheet.trials.trial.inputs == inputs

    sheet.table.setCurrentIndex(sheet.table.cells.index(1, 1))
    sheet.paste("a\nb\n")
    assert [given.expect for given in sheet.trials.trial.inputs] == ["yes", "a", "b", "ja"]
    sheet.table.clearSelection()
    sheet.table.setCurrentIndex(sheet.table.cells.index(0, 0))
    sheet.app.qtbot.keyClick(sheet.table, Qt.Key.Key_Delete)
    assert sheet.table.cells.rowCount() == 4
    dict(sheet.app.state.messages.shown[-1].ways_out)["Undo"]()
    assert sheet.trials.trial.inputs[0] == inputs[0]


def test_wordings_are_added_and_removed(sheet):
    sheet.app.click(sheet.card.add)
    sheet.app.type("Say {Input}", sheet.table.header.editors[2].text)
    sheet.app.click(sheet.table.header.editors[0].remove)
    editors = sheet.table.header.editors
    assert [editor.text.text() for editor in editors] == ["Be brief.", "Say {Input}"]
    assert editors[1].role.text() == "write {input}, not {Input}"


def test_damaged_answers_cost_no_wording_or_input(start, sheet):
    sheet.run()
    sheet.app.close()
    path = start.settings.with_name("trial.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"replies": 7}))
    app = start()
    assert app.state.trials.trial.inputs == sheet.trials.trial.inputs
    assert "A copy is at" in app.notices[0]
