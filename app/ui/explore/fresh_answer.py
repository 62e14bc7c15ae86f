"""What the model writes afresh after a change, with the difference marked."""

from PySide6.QtGui import QFontMetricsF

from heedmap.explain.ablate import ablations
from heedmap.explain.edits import Edit
from heedmap.explain.why import TryEdit
from heedmap.figures.of_comparison import answer_tints
from heedmap.figures.text import drawable
from heedmap.report import sentences
from heedmap.runs.fresh import Answer
from heedmap.text.conversation import Spans
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.reading import Reading
from heedmap.ui.widgets.controls import Line, button, column, row, styled
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.widgets.marks import Marks
from heedmap.ui.widgets.word_field import WordField
from heedmap.ui.window_state import WindowState


class FreshAnswer(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Answer after a change")
        self._edit: Edit | None = None
        self._spans: Spans = ()
        self._lines = 3
        self.title = Line(kind="hint")
        self.text = MarkedText(state.look, "Answer after the change", 14, spaced=False)
        self.text.setReadOnly(True)
        self.text.setUndoRedoEnabled(False)
        self.text.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.other = WordField("Swap it for…", "Other words to try in its place")
        self.other.returnPressed.connect(self._swap)
        self.compare = button("Compare ▸", self._open_comparison, "quiet", "See both side by side")
        heading = row((self.title, 1), self.other, self.compare, spacing=4)
        heading.setContentsMargins(4, 0, 0, 0)
        layout = column(heading, self.text, spacing=0)
        styled(self, "inset").setLayout(layout)
        layout.setContentsMargins(6, 5, 5, 4)
        findings = state.findings
        self.follow(findings.changed, state.workspace.main.changed, state.worker.changed)

    def limit_to(self, lines: int) -> None:
        self._lines = lines
        self._fit()

    def refresh(self) -> None:
        reading, what_if = self.state.findings.current, self.state.findings.what_if
        run, cause = self.state.workspace.main.ready, reading and reading.proof
        if run is None or not (what_if or reading):
            return  # the last one stays, under the finding's veil
        self._spans = cause.edit.spans if cause else ()
        self._edit = what_if.edit if what_if else cause.edit if cause else None
        fresh = ablations(run)[self._edit].fresh if self._edit else None
        own = reading and reading.finding.judge.own
        if fresh and not fresh.error:
            change = what_if.change if what_if else sentences.without(cause) if cause else ""
            self._show_answer(change, fresh, own.reply if own else run.reply)
        elif reading:
            self.title.say(drawable(sentences.without(cause)) if cause else "")
            self._show_note(fresh.error if fresh and fresh.error else self._note(reading))
        self.other.setVisible(bool(cause and cause.kind != "sentence"))
        self.compare.setVisible(bool(self._edit and self._edit.kind in ("delete", "replace")))

    def _show_answer(self, change: str, fresh: Answer, own: str) -> None:
        same = own == fresh.reply or (fresh.stop != "end" and own.startswith(fresh.reply))
        outcome = "the answer is the same" if same else "the model writes"
        self.title.say(drawable(f"{change}, {outcome}:"))
        text = fresh.reply.strip()
        tints = [] if same else answer_tints(text, own.strip(), 1)
        shown = (text if fresh.has_reply else "(still reasoning)") + (
            "" if fresh.stop == "end" else "…"
        )
        if shown != self.text.text():
            self.text.set_text(shown or "(nothing)")
            for first in tints[:1]:
                self.text.reveal(first[:2])
        self.text.show_marks(Marks(tints))

    def _show_note(self, text: str) -> None:
        self.text.set_text("")
        self.text.setPlaceholderText(drawable(text))

    def _note(self, reading: Reading) -> str:
        """Why there is no fresh answer."""
        cause, workspace = reading.proof, self.state.workspace
        if cause is None:
            return "Click a cause to see what the model writes without it."
        if cause.edit.kind == "mask":
            return "It was masked, not deleted, so no answer is written without it."
        trying = workspace.status(workspace.main, TryEdit(cause.edit, reading.finding.subject))
        if trying.state == "working" or not reading.finding.why.complete:
            return "The model is answering afresh…"
        if (
            cause.outcome is None
            and not cause.edit.apply(reading.finding.conversation).text.strip()
        ):
            return "Nothing would be left to read."
        again = " again" if workspace.main.opened and self.state.selection.pinned.removal else ""
        return f"Click it{again} to see what the model writes."

    def _fit(self) -> None:
        line = QFontMetricsF(self.text.font()).height()
        tallest = round(self._lines * line + self.text.document().documentMargin())
        whole = round(self.text.document().size().height())
        self.text.setFixedHeight(whole if whole < tallest + line / 2 else tallest)

    def _swap(self) -> None:
        if self._spans and self.state.findings.current and (other := self.other.text().strip()):
            self.state.findings.swap(self._spans, other)
            self.other.clear()

    def _open_comparison(self) -> None:
        workspace = self.state.workspace
        if self._edit and (run := workspace.main.ready) and self.state.findings.current:
            asked = run.request.conversation
            workspace.compare(asked, self._edit.apply(asked))
