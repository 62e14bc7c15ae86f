"""The answer card: the text, its replay, each token's chance, and answers written afresh."""

import math

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QSlider

from app.figures.of_attention import token_label
from app.figures.of_comparison import parting_tints
from app.figures.text import drawable
from app.measurements.what_if import WHAT_IFS, WhatIf
from app.runs.run import Run
from app.text.wording import chance
from app.text.wording import label as as_label
from app.ui.panels.answer_text import AnswerText
from app.ui.panels.lights import trimmed
from app.ui.panels.panel import Panel
from app.ui.widgets.controls import Line, button, column, label, row, styled, switch
from app.ui.widgets.marked_text import MarkedText
from app.ui.widgets.marks import Marks
from app.ui.window_state import WindowState

_REPLAY_MS = 280
_ENDINGS = {
    "end": "The model ended its answer (∎).",
    "max_tokens": "Stopped after {count} tokens. Options can allow more.",
    "limit": "Stopped: prompt and answer fill all {total:,} tokens that the model reads.",
    "given": "Held: edit the prompt, and the lights move on this text.",
}


class AnswerPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Answer panel")
        workspace = state.workspace
        self.answer = AnswerText(state, workspace.main, "Answer")
        self.hint = Line(right=True)
        self.hold = switch(
            "Hold this answer", workspace.hold, "Keep this answer while you edit, or write your own"
        )
        self.play = button("▶", self._toggle_replay, "quiet", "Replay the answer")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("Answer token")
        self.slider.setFixedWidth(96)
        self.slider.valueChanged.connect(self.answer.pin_token)
        self.odds = Line()
        self.what_if = WhatIfPanel(state)
        self._replay = QTimer(self, interval=_REPLAY_MS)
        self._replay.timeout.connect(self._advance_replay)
        self.as_card(
            column(
                row(label("ANSWER", "heading"), (self.hint, 1), self.hold),
                (self.answer, 3),
                (self.what_if, 2),
                row(self.play, self.slider, (self.odds, 1), spacing=6),
                spacing=3,
            )
        )
        self.follow(workspace.main.changed, state.selection.changed, workspace.changed)
        self.follow(state.worker.changed)

    def refresh(self) -> None:
        workspace = self.state.workspace
        pane, focus = workspace.main, self.state.focus.of(workspace.main)
        token = focus.view.answer_token(focus.run) if focus else None
        self.hold.setChecked(workspace.held is not None)
        self.what_if.setVisible(self.what_if.current is not None)
        self.hint.say(self._hint())
        for control in (self.play, self.slider):
            control.setEnabled(pane.ready is not None)
        self.slider.blockSignals(True)
        self.slider.setMaximum(len(pane.run.predictions) - 1 if pane.run else 0)
        self.slider.setValue(self.slider.maximum() if token is None else token)
        self.slider.blockSignals(False)
        if pane.run is None or pane.stale:
            self.odds.say("")
        elif token is not None:
            self.odds.say(_odds(pane.run, token))
        else:
            ending = _ENDINGS.get(pane.run.stop or "", "")
            self.odds.say(
                ending.format(count=len(pane.run.predictions), total=len(pane.run.tokens))
            )

    def _hint(self) -> str:
        pane = self.state.workspace.main
        if pane.run and pane.stale:
            return "out of date" if self.state.settings.values.live else "out of date: press Run"
        if pane.run and not pane.run.done and self.state.worker.current is None:
            return "stopped before its end"
        return "point at a token to see what it read"

    def _toggle_replay(self) -> None:
        if self._replay.isActive():
            self._replay.stop()
        else:
            self._replay.start()
            if self.slider.value() == self.slider.maximum():
                self.answer.pin_token(0)
        self.play.setText("■" if self._replay.isActive() else "▶")

    def _advance_replay(self) -> None:
        if self.slider.isEnabled() and self.slider.value() < self.slider.maximum():
            self.answer.step(1)
        else:
            self._toggle_replay()


class WhatIfPanel(Panel):
    """The newest answer that was written afresh, marked from where it parts."""

    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Answer after a change")
        self._dismissed: WhatIf | None = None
        self.title = Line(kind="small")
        self.text = MarkedText(state.look, "Answer after the change", (13, 13), spaced=False)
        self.text.setReadOnly(True)
        self.text.setUndoRedoEnabled(False)
        self._compare = button("Compare", self._open_comparison, "quiet", "Compare the wordings")
        close = button("✕", self._dismiss, "quiet", "Close")
        heading = row((self.title, 1), self._compare, close, spacing=2)
        layout = column(heading, self.text, spacing=0)
        styled(self, "inset").setLayout(layout)
        layout.setContentsMargins(8, 4, 4, 2)
        self.follow(state.workspace.main.changed)

    @property
    def current(self) -> WhatIf | None:
        run = self.state.workspace.main.ready
        newest = (run.result(WHAT_IFS) or [None])[-1] if run else None
        return None if newest is self._dismissed else newest

    def refresh(self) -> None:
        if what_if := self.current:
            at, tokens = what_if.parts_at, what_if.answer_tokens
            where = "the same answer" if at is None else f"it parts at token {at + 1}"
            self.title.say(f"{what_if.change}, {where}")
            self._compare.setVisible(what_if.conversation != self.state.workspace.main.conversation)
            self.text.set_text(what_if.answer)
            tints = []
            if at is not None and at < len(tokens):
                first = trimmed(what_if.answer, tokens[at].start, tokens[at].end)
                tints = parting_tints(first, len(what_if.answer), 1)
                self.text.reveal(first)
            self.text.show_marks(Marks(tints))

    def _dismiss(self) -> None:
        self._dismissed = self.current
        self.hide()

    def _open_comparison(self) -> None:
        if what_if := self.current:
            prompt = self.state.workspace.main.conversation
            self.state.workspace.compare(
                prompt, what_if.conversation or prompt.with_text(what_if.prompt)
            )


def _odds(run: Run, token: int) -> str:
    guess = run.predictions[token]
    choice = guess.choice
    others = [
        f"“{drawable(as_label(text))}” {chance(math.exp(logprob))}"
        for other, text, logprob in zip(
            choice.top_ids, guess.top_texts, choice.top_logprobs, strict=True
        )
        if other != choice.id
    ]
    name = drawable(token_label(run, run.prompt_length + token))
    tie = " · near tie" * guess.near_tie
    return f"“{name}” {chance(math.exp(choice.logprob))}{tie} · or {', '.join(others)}"
