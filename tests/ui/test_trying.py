"""The mode Test."""

import csv
import json
import shutil
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtWidgets import QApplication, QTextEdit

from heedmap.errors import HeedmapError
from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from heedmap.trial import steps
from heedmap.trial.checks import Reply
from heedmap.trial.inputs import Input
from heedmap.trial.suite import Suite
from heedmap.trial.trial import Trial

WORDS = "red", "green", "blue", "black", "white"


class Sheet:
    def __init__(self, app):
        self.app, self.card, self.trials = app, app.mode("try").card, app.state.trials
        self.table = self.card.table

    def place(self, row, column):
        return self.table.visualRect(self.table.cells.index(row, column)).center()

    def column(self, column):
        rows = range(len(self.trials.suite.inputs))
        return [self.table.cells.content(self.table.cells.index(row, column)) for row in rows]

    def counts(self):
        return [editor.count.text() for editor in self.table.header.editors]

    def paste(self, text):
        QApplication.clipboard().setText(text)
        self.table.setFocus()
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
    expects = [f"icontains:{text.upper()}" for text in expected[0][:3]] + ["no such text", ""]
    sheet.trials.add_inputs(map(Input.of, WORDS, expects))
    return sheet


def shown(sheet):
    return [[cell.text.removesuffix("…") for cell in sheet.column(at)] for at in (2, 3)]


def test_two_wordings_on_five_inputs_survive_a_restart_and_export(start, sheet, expected, tmp_path):
    assert {cell.text for cell in sheet.column(2)} == {"Not run yet"}
    sheet.run()
    assert shown(sheet) == expected and sheet.counts() == ["3 of 4 passed", "0 of 4 passed"]
    assert [cell.passed for cell in sheet.column(2)] == [True, True, True, False, None]
    assert "by only 3 inputs, which could be chance" in sheet.card.warnings.toolTip()
    assert sheet.column(2)[0].marks and sheet.column(2)[3].reason.startswith("no “no such")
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
def test_a_stopped_run_keeps_its_cells_and_goes_on_from_there(sheet, expected, how, monkeypatch):
    def stalling(model, requests, reporter, **options):
        for index, request in enumerate(requests):
            while index == 2:
                reporter.check()
                time.sleep(0.01)
            yield from ((index, each) for _, each in real(model, [request], reporter, **options))

    real = steps.stream_answers
    with monkeypatch.context() as patch:
        patch.setattr(steps, "stream_answers", stalling)
        sheet.trials.run()
        sheet.app.until(lambda: sheet.counts()[0] == "2 of 2 passed so far")
        sheet.card.run.click() if how == "button" else sheet.app.window.escape()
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
    assert shown(sheet) == [expected[0], ["Not run yet"] * 5]


def test_answers_under_other_options_are_marked_and_not_counted(sheet):
    sheet.run()
    sheet.app.workspace.configure(max_tokens=1)
    sheet.app.settle()
    assert sheet.counts() == ["", ""] and all(cell.faint for cell in sheet.column(2))
    sheet.run()
    assert (
        not any(cell.faint for cell in sheet.column(2))
        and sheet.trials.setup.request.max_tokens == 1
    )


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
    inputs = (
        Input.of("typed", "yes"),
        Input.of("two\nlines", "no"),
        Input.of("pasted"),
        Input.of("Café", "ja"),
    )
    assert sheet.trials.suite.inputs == inputs

    sheet.table.setCurrentIndex(sheet.table.cells.index(1, 1))
    sheet.paste("a\nb\n")
    assert [given.expect for given in sheet.trials.suite.inputs] == ["yes", "a", "b", "ja"]
    sheet.table.clearSelection()
    sheet.table.setCurrentIndex(sheet.table.cells.index(0, 0))
    sheet.app.qtbot.keyClick(sheet.table, Qt.Key.Key_Delete)
    assert sheet.table.cells.rowCount() == 4


def test_undo_brings_back_only_what_was_removed(sheet):
    trials, messages = sheet.trials, sheet.app.state.messages
    trials.remove_inputs([1, 3])
    trials.remove_wording(0)
    trials.add_inputs([Input.of("pink"), Input.of("pink")])
    trials.add_wording("Be long.")
    trials.set_expected({0: ""})
    for message in list(messages.shown):
        dict(message.ways_out)["Undo"]()
    assert [each.text for each in trials.suite.inputs] == [*WORDS, "pink", "pink"]
    assert trials.suite.wordings == ("Name a {input} fruit.", "Be brief.", "Be long.")
    assert trials.suite.inputs[0].expect


def test_wordings_are_added_and_removed(sheet):
    sheet.card.add.menu().aboutToShow.emit()
    sheet.card.add.menu().actions()[0].trigger()
    sheet.app.type("Say {inptu}", sheet.table.header.editors[2].text)
    sheet.app.click(sheet.table.header.editors[0].remove)
    editors = sheet.table.header.editors
    assert [editor.text.text() for editor in editors] == ["Be brief.", "Say {inptu}"]
    assert editors[1].note.text() == "{inptu} is no column"


def test_damaged_answers_cost_no_wording_or_input(start, sheet):
    sheet.run()
    sheet.app.close()
    path = start.settings.with_name("tables") / "My table.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"replies": 7}))
    app = start()
    assert app.state.trials.suite.inputs == sheet.trials.suite.inputs
    assert "A copy is at" in app.notices[0]


def test_the_table_of_0_1_opens_whole(start):
    start().close()
    old = start.settings.with_name("trial.json")
    shutil.copyfile(Path(__file__).parents[1] / "data/0.1/trial.json", old)
    for _ in range(2):  # as it was, and as it is saved again
        sheet = Sheet(start())
        assert sheet.trials.suite.wordings == ("What colour is a {input}?", "Answer in one word.")
        assert [[cell.text for cell in sheet.column(at)] for at in range(4)] == [
            ["banana", "frog", "狗"],
            ["yellow", "green", ""],
            ["A banana is yellow.", "A frog is…", "Not run yet"],
            ["Not run yet", "Not run yet", "(no answer: The model cannot read U+72D7.)"],
        ]
        model, request = sheet.trials.setup.model, sheet.trials.setup.request
        assert (model.name, request.max_tokens, request.sampling.seed) == ("tiny", 20, 5)
        sheet.trials.rename_table("Colours")
        sheet.app.close()
    assert (start.settings.with_name("tables") / "Colours.json").stat().st_mode & 0o077 == 0


def test_two_windows_keep_both_tables(start, sheet):
    sheet.trials.tables.flush()
    other = Sheet(start())
    other.trials.add_inputs([Input.of("second")])
    sheet.trials.add_inputs([Input.of("first")])
    other.app.close()
    sheet.app.close()
    trials, last = Sheet(start()).trials, {}
    for name in trials.tables.names():
        trials.open_table(name)
        last[name] = [each.text for each in trials.suite.inputs[-2:]]
    assert last == {"My table": ["white", "first"], "My table 2": ["white", "second"]}


def test_a_table_that_cannot_be_saved_is_not_left(sheet, monkeypatch):
    def full(*_, **__):
        raise HeedmapError("No space left on device.")

    with monkeypatch.context() as patch:
        patch.setattr("heedmap.ui.state.tables.save_table", full)
        sheet.trials.add_inputs([Input.of("pink")])
        sheet.trials.new_table()
    assert "No space" in sheet.app.errors[0] and len(sheet.trials.suite.inputs) == 6
    sheet.trials.delete_table()
    assert not sheet.trials.tables.names() and not sheet.trials.suite.inputs
    dict(sheet.app.state.messages.shown[-1].ways_out)["Undo"]()
    sheet.trials.new_table()
    sheet.trials.open_table("My table")
    assert len(sheet.trials.suite.inputs) == 6


def test_heads_that_are_off_apply(sheet, expected, tiny):
    heads = frozenset((0, head) for head in range(6))
    sheet.run()
    sheet.app.workspace.knock_out(heads)
    sheet.run()
    asked = (Conversation.of(f"Name a {word} fruit.") for word in WORDS)
    without = [answer(tiny, Request(each, 3, heads_off=heads)).answer.strip() for each in asked]
    assert shown(sheet)[0] == without != expected[0]
    sheet.app.click(sheet.table, sheet.place(0, 2))
    sheet.app.settle()
    assert sheet.app.run.answer.strip() == without[0]


def test_it_opens_with_what_was_explored(start):
    app = start(max_tokens=1, steer=False)
    app.workspace.compare(*(Conversation.of("Why?", system=text) for text in ("A.", "B.")))
    sheet = Sheet(app)
    assert sheet.trials.suite.wordings == ("A.", "B.") and sheet.column(0)[0].text == "Why?"
    sheet.type(1, 0, "How?")
    app.workspace.use(Conversation.of("Who?", system="C."))
    app.mode("try")
    app.click(sheet.card.offer)
    assert sheet.trials.suite.wordings == ("A.", "B.", "C.") and len(sheet.column(0)) == 2


def test_rules_and_a_shorter_wording_survive_a_restart(start):
    sheet = Sheet(start("tiny", max_tokens=12, steer=False))
    sheet.trials.add_wording('Be brief. End with "Bye."')
    sheet.paste("What colour is a banana?\tyellow\nWhat colour is grass?\tgreen")
    sheet.trials.choose("rules")
    sheet.run()  # which answers all that shortening needs, too
    sheet.app.close()

    sheet = Sheet(start("tiny"))
    sheet.trials.choose("rules")
    sheet.app.settle()
    rules = sheet.card.tabs.page("Rules")
    cells = rules.grid.cells
    assert [cells.content(cells.index(1, at)).text for at in (1, 2)] == ["ends-with:Bye.", "Broken"]
    sheet.app.click(rules.grid, rules.grid.visualRect(cells.index(1, 4)).center())
    assert all("green" in reader.toPlainText() for reader in rules.readers)
    cells.setData(cells.index(1, 1), "max-words:9")
    sheet.app.settle()
    assert cells.content(cells.index(1, 2)).text == "Unneeded" and not sheet.card.run.isEnabled()
    cells.setData(cells.index(1, 1), "ends-with:Bye.")
    sheet.trials.choose("shorten")
    sheet.app.settle()
    offer = sheet.card.tabs.page("Shorten")
    assert "− [system] Be brief." in offer.diff.toPlainText()
    sheet.app.click(offer.copy)
    assert json.loads(QApplication.clipboard().text())[1] == {"role": "user", "content": "{input}"}
    sheet.app.click(offer.accept)
    sheet.app.settle()
    assert sheet.counts() == ["2 of 2 passed"] * 2


def test_an_answer_or_a_keystroke_costs_the_same_in_a_large_table(monkeypatch):
    """Counted in the prompts that are put together."""
    counts = []
    for count in (1000, 10_000):
        trial = Trial(Suite(("{input}",), tuple(Input.of(str(n), "x") for n in range(count))))
        trial.replies |= {trial.prompt("{input}", row): Reply("x") for row in range(count // 2)}
        trial.best.tally()
        trial.replies[trial.prompt("{input}", count // 2)] = Reply("y")
        trial = trial.with_suite(replace(trial.suite, wordings=("{input}", "B")))
        monkeypatch.setattr(trial, "prompt", spy := Mock(wraps=trial.prompt))
        assert str(trial.best.tally()) == f"{count // 2:,} of {count // 2 + 1:,} passed so far"
        counts.append(spy.call_count)
    assert counts[0] == counts[1]


def test_explore_asks_which_rules_work_and_keeps_the_users_table(start):
    app = start("tiny", max_tokens=12)
    sheet = Sheet(app)
    sheet.type(0, 0, "mine")
    rules = 'End with "Bye." Use at most nine words.'
    app.workspace.use(Conversation.of("What colour is a banana?", system=rules))
    app.settle()
    notes = {row.bar.name: row.bar.note for row in app.reading.rows}
    assert notes['End with "Bye."'] == "rule: broken"
    app.click(app.conversation.messages.sections[0].test)
    app.settle()
    assert app.workspace.mode == "try" and sheet.trials.view == "rules"
    assert [each.status for each in sheet.trials.result("rules")] == ["broken", "unneeded"]
    assert sheet.trials.tables.names() == ["My table"]
