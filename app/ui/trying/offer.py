"""A repair or a shorter wording: what it changes, and the ways to take it."""

import json

from PySide6.QtWidgets import QApplication, QWidget

from heedmap.trial import report
from heedmap.trial.checks import Mark
from heedmap.trial.repair import Repair
from heedmap.trial.shorten import Shorter
from heedmap.ui.state.trials import Job
from heedmap.ui.trying.marked import MarkedReader
from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, label, row
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.window_state import WindowState

_PROMISES = {
    "repair": "Tries example turns, made from the model’s own answers, and other edits.\n"
    "The best is chosen on half of the inputs, and proved on the others.",
    "shorten": "Drops sentences, one after another, for as long as every check still holds.",
}


class OfferView(Placeholder):
    def __init__(self, state: WindowState, job: Job) -> None:
        super().__init__(content := QWidget())
        self._state, self._job = state, job
        self._wording = ""
        self.headline, self.notes = label(kind="body", wrap=True), label(kind="hint", wrap=True)
        self.diff = MarkedReader(state.look, "What changes")
        self.accept = button("Add as a wording", self._accept, "primary")
        self.copy = button("Copy as messages", self._copy, tip="As JSON, for a chat API")
        ways = row(self.accept, self.copy, STRETCH)
        boxed(layout := column(self.headline, (self.diff, 1), self.notes, ways), content)
        layout.setContentsMargins(10, 0, 10, 0)

    def refresh(self) -> None:
        trials = self._state.trials
        found: Repair | Shorter | None = None if trials.outdated else trials.result(self._job)
        if found is None or found.wording is None:
            self.explain(EmptyState(found.reason if found else _PROMISES[self._job]))
            return
        self.explain(None)
        self._wording = found.wording
        if isinstance(found, Repair):
            headline, notes = report.repair_headline(found), report.repair_notes(found)
        else:
            headline, notes = report.shorter_headline(found), report.shorter_notes(found)
        self.headline.setText(headline)
        self.notes.setText("\n".join(notes))
        self.notes.setVisible(bool(notes))
        self.accept.setEnabled(found.wording not in trials.suite.wordings)
        text, marks = "", []
        for sign, line in report.diff_lines(trials.trial, found.of, found.wording):
            start, text = len(text), f"{text}{sign.replace('-', '−').strip() or ' '} {line}\n"
            marks += [Mark(start, len(text) - 1, sign == "+")] if sign != " " else []
        self.diff.show_text(text.rstrip(), marks)

    def _accept(self) -> None:
        self._state.trials.add_wording(self._wording)
        self._state.trials.choose("answers")

    def _copy(self) -> None:
        messages = report.messages_json(self._state.trials.trial, self._wording)
        QApplication.clipboard().setText(json.dumps(messages, indent=2, ensure_ascii=False))
        self._state.messages.notice("The messages are on the clipboard.")
