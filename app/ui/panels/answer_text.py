"""One wording's answer: it streams, lights up, and lets its tokens be pointed at and chosen."""

from collections.abc import Sequence

from PySide6.QtGui import QResizeEvent, QTextCursor

from app.figures.of_comparison import parting_tints
from app.figures.prose import Tint
from app.figures.text import drawable
from app.measurements.what_if import WHAT_IFS
from app.runs.run import Run
from app.text.tokenizer import Token
from app.ui.panels import absences
from app.ui.panels.lights import lights, peak, token_at, trimmed
from app.ui.panels.panel import Panel
from app.ui.state.pane import Pane
from app.ui.widgets.controls import boxed, column
from app.ui.widgets.marked_text import MarkedText
from app.ui.widgets.marks import Marks
from app.ui.widgets.placeholder import Placeholder
from app.ui.widgets.text_places import Span
from app.ui.window_state import WindowState


class AnswerText(Panel):
    def __init__(self, state: WindowState, pane: Pane, name: str, size: int = 16) -> None:
        super().__init__(state, name)
        self._pane = pane
        self._laid_out: tuple[object, bool] = None, False
        self._revealed: object = None
        self._chosen: tuple[int, ...] = ()
        self.spans: dict[int, Span] = {}  # by the token's index in the run
        self.text = MarkedText(state.look, name, (size, min(size, 14)))
        self.text.pointed.connect(lambda at: state.selection.point(**self._choice_at(at)))
        self.text.picked.connect(self._pin)
        self.text.selected.connect(self._choose)
        self.text.stepped.connect(self.step)
        self.text.edited.connect(lambda: state.workspace.write_answer(self.text.text()))
        self.text.entered.connect(state.workspace.run)
        self.text.refused.connect(state.messages.error)
        self.placeholder = Placeholder(self.text)
        boxed(column(self.placeholder), self)
        worker = state.worker
        self.follow(pane.changed, state.selection.changed, state.workspace.changed)
        self.follow(worker.changed, worker.progressed)

    def step(self, tokens: int, choosing: bool = False) -> None:
        focus = self.state.focus.of(self._pane)
        if focus and self._pane.run:
            at = focus.view.answer_token(focus.run)
            self.pin_token(0 if at is None else at + tokens)
            if choosing:
                pinned = self.state.selection.pinned
                passed = {at, pinned.answer_token(self._pane.run), *pinned.chosen}
                self.state.selection.pin(chosen=tuple(sorted(k for k in passed if k is not None)))

    def pin_token(self, index: int) -> None:
        if run := self._pane.run:
            row = run.prompt_length + min(max(index, 0), len(run.predictions) - 1) - 1
            self.state.selection.pin(side=self._pane.side, row=row)

    def refresh(self) -> None:
        pane, held = self._pane, self.state.workspace.held
        run, focus = pane.run, self.state.focus.of(pane)
        waiting = self.state.workspace.status(pane).state == "waiting"
        absent = (run is None and held is None) or waiting
        self.placeholder.explain(absences.of_answer(self.state, pane) if absent else None)
        self._lay_out(run, held)
        self.text.setEnabled(held is not None or not pane.stale)
        if run is None or focus is None or pane.stale:
            self.text.show_marks(Marks())
            return
        spans, view, first = self.spans, focus.view, run.prompt_length
        if self._chosen and not view.chosen and self.text.textCursor().hasSelection():
            self.text.moveCursor(QTextCursor.MoveOperation.Left)  # ends the selection that chose
        self._chosen = view.chosen
        same_answer = focus.run.identity is run.identity
        token = view.answer_token(run) if same_answer else None
        marked = [] if token is None else [first + token]
        marked += [view.column] if same_answer and view.column is not None else []
        tints = [
            Tint(*spans[first + at], 0.5, "muted") for at in view.chosen if first + at in spans
        ]
        parting = self._parting(run)
        if parting and self.state.workspace.comparison:
            tints += parting_tints(parting, len(self.text.text()), pane.side)
        self.text.show_marks(
            Marks(
                tints,
                lights(focus, spans) if token is not None else (),
                peak(focus),
                [(spans[at], "attention") for at in marked if at in spans],
                [span for at, span in spans.items() if run.predictions[at - first].near_tie],
            )
        )
        # The pointed token is kept in view or, with none, the parting or else the start.
        wanted = (token, parting, self.text.height())
        in_use = self.underMouse() or (self.text.hasFocus() and held)
        if wanted != self._revealed and spans and not in_use:
            pointed = None if token is None else spans.get(first + token)
            self.text.reveal(pointed or parting or spans[first])
        self._revealed = wanted

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh_soon()

    def _parting(self, run: Run) -> Span | None:
        """The first token at which the other wording's answer, or a fresh one, differs."""
        other = self.state.workspace.comparison or (run.result(WHAT_IFS) or [None])[-1]
        if other is None or other.parts_at is None:
            return None
        return self.spans.get(run.prompt_length + other.parts_at)

    def _lay_out(self, run: Run | None, held: str | None) -> None:
        """A held answer is shown exactly as it is, since the user may be writing it."""
        editable = held is not None
        if self.text.isReadOnly() == editable:
            self.text.setReadOnly(not editable)
            self.text.setPlaceholderText("Write the answer to explain." * editable)
        if (run and run.tokens, editable) == self._laid_out and held in (None, self.text.text()):
            return
        self._laid_out = run and run.tokens, editable
        text, spans = _shown(run.answer, run.answer_tokens) if run else ("", [])
        if held is not None:
            tokens = run.answer_tokens if run and run.answer == held else ()
            text, spans = held, [(token.start, token.end) for token in tokens]
        first = run.prompt_length if run else 0
        self.spans = {first + at: trimmed(text, *span) for at, span in enumerate(spans)}
        if text != self.text.text():
            self.text.set_text(text)

    def _choice_at(self, point: int) -> dict[str, int]:
        token = None if self._pane.stale else token_at(self.spans, point)
        return {} if token is None else {"side": self._pane.side, "row": token - 1}

    def _pin(self, point: int) -> None:
        if choice := self._choice_at(point):
            self.state.selection.toggle(**choice)
        else:
            self.state.selection.pin(row=None, chosen=())

    def _choose(self, start: int, end: int) -> None:
        if run := self._pane.ready:
            inside = (at for at, (a, b) in self.spans.items() if a < end and start < b)
            chosen = tuple(at - run.prompt_length for at in inside)
            self.state.selection.pin(side=self._pane.side, chosen=chosen)


def _shown(answer: str, tokens: Sequence[Token]) -> tuple[str, list[Span]]:
    """Line ends, missing glyphs and the end token become visible, so each can be pointed at."""
    pieces = [drawable(character) + "\n" * (character == "\n") for character in answer]
    offsets = [0]
    for piece in pieces:
        offsets.append(offsets[-1] + len(piece))
    text, spans = "".join(pieces), []
    for token in tokens:
        start, end = offsets[token.start], offsets[token.end]
        if start == end == offsets[-1] and token is tokens[-1] and not token.partial:
            text += " ∎"
            start, end = len(text) - 1, len(text)
        spans.append((start, end - text[start:end].endswith("\n")))
    return text, spans
