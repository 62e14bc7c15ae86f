"""The editors of one wording: its prompt, and its system prompt if the user wrote one."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QResizeEvent

from app.figures.of_comparison import change_tints
from app.figures.of_steering import tints
from app.measurements.steering import SteerPhrase
from app.runs.run import Run
from app.text import conversation
from app.text.wording import label as as_label
from app.text.wording import shorten
from app.ui.panels.lights import lights, peak, token_at, trimmed
from app.ui.panels.panel import Panel
from app.ui.state.pane import Pane
from app.ui.widgets.controls import boxed, column, literal
from app.ui.widgets.marked_text import MarkedText
from app.ui.widgets.marks import Marks
from app.ui.widgets.text_places import Span
from app.ui.window_state import WindowState


class PromptText(Panel):
    def __init__(self, state: WindowState, pane: Pane, source: str, name: str, size: int) -> None:
        super().__init__(state, name)
        self._pane, self._source = pane, source
        self._spans: tuple[object, dict[int, Span]] = None, {}
        self._revealed: object = None
        self._typed_in = False  # then the caret decides what is in view
        self.editor = MarkedText(state.look, name, (size, min(size, 14)))
        self.editor.setPlaceholderText(
            "Type a prompt, and press Enter."
            if source == "prompt"
            else "Your own system prompt. It is measured too."
        )
        self.editor.grows_to = (0.33 if pane is state.workspace.main else 0.18) * (
            source == "prompt"
        )
        self.editor.edited.connect(self._edit)
        self.editor.entered.connect(state.workspace.run)
        self.editor.refused.connect(state.messages.error)
        self.editor.pointed.connect(lambda at: state.selection.point(**self._choice_at(at)))
        self.editor.picked.connect(self._pin)
        self.editor.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.editor.customContextMenuRequested.connect(self._open_menu)
        boxed(column(self.editor), self)
        # At once, not soon: a keystroke that came in between would be overwritten.
        pane.changed.connect(self._show_text)
        self._show_text()
        self.follow(pane.changed, state.selection.changed, state.workspace.changed)

    @property
    def _message(self) -> int:
        typed = self._pane.conversation
        return typed.last if self._source == "prompt" else -1 if typed.system is None else 0

    def _text_of(self, typed: conversation.Conversation) -> str:
        return typed.text if self._source == "prompt" else typed.system or ""

    @property
    def phrase(self) -> str:
        """The selected text, if it can be measured."""
        return self.editor.text()[slice(*self.editor.selection())].strip() * bool(self._pane.ready)

    def remove_phrase(self) -> None:
        start, text = self.editor.selection()[0], self.phrase
        start = self.editor.text().index(text, start)
        spans = (conversation.Span(self._message, start, start + len(text)),)
        workspace = self.state.workspace
        workspace.ask(self._pane, SteerPhrase(workspace.steer, spans))
        self.state.selection.pin(side=self._pane.side, column=None, removal=spans)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh_soon()

    def refresh(self) -> None:
        pane, focus = self._pane, self.state.focus.of(self._pane)
        if focus is None or pane.run is None or pane.stale:
            self.editor.show_marks(Marks())
            return
        spans, view = self._token_spans(pane.run), focus.view
        found = tints(pane.ranking(view.chosen), self._message)
        outlines = [(spans[view.column], "attention")] if view.column in spans else []
        if view.removal and view.removal[0].message == self._message:
            outlines = [(span[1:], "text") for span in view.removal]
        if view.row in spans and view.answer_token(focus.run) is None:
            outlines.append((spans[view.row], "attention"))
        comparison = self.state.workspace.comparison
        if comparison:
            changes = change_tints(comparison, pane.side, self._message)
            outlines = [((tint.start, tint.end), tint.colour) for tint in changes] + outlines
            wanted = changes[:1], self.editor.size()
            if changes and self._revealed != wanted and not self._typed_in:
                self.editor.reveal(changes[0][:2])
            self._revealed = wanted
        self.editor.show_marks(Marks(found, lights(focus, spans), peak(focus), outlines))
        if view.removal and view.removal[0].message == self._message and not self.underMouse():
            self.editor.reveal(view.removal[0][1:])

    def _show_text(self) -> None:
        text = self._text_of(self._pane.conversation)
        self._typed_in &= text == self.editor.text()
        self.editor.set_text(text)

    def _edit(self) -> None:
        self._typed_in = True
        prompt = self._pane.conversation.with_content(self._message, self.editor.text())
        self.state.workspace.edit(self._pane, prompt)

    def _token_spans(self, run: Run) -> dict[int, Span]:
        if self._spans[0] is not run.identity:
            text = self._text_of(run.request.conversation)
            typed = ((at, t) for at, t in enumerate(run.tokens) if t.message == self._message)
            self._spans = run.identity, {at: trimmed(text, t.start, t.end) for at, t in typed}
        return self._spans[1]

    def _choice_at(self, point: int) -> dict[str, object]:
        """The word there or, where there is none, the token."""
        run = None if self._pane.stale else self._pane.run
        token = token_at(self._token_spans(run), point) if run else None
        if run is None or token is None:
            return {}
        words = run.steering.words if run.steering else ()
        word = next((w for w in words if w.overlaps(self._message, point, point + 1)), None)
        choice = (
            {"removal": word.spans, "column": None} if word else {"removal": None, "column": token}
        )
        return {"side": self._pane.side, **choice}

    def _pin(self, point: int) -> None:
        self.state.selection.pin(**self._choice_at(point) or {"removal": None, "column": None})

    def _open_menu(self, position: QPoint) -> None:
        menu = self.editor.createStandardContextMenu()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if self.phrase:
            menu.addSeparator()
            text = f"Measure without “{shorten(as_label(self.phrase), 30)}”"
            menu.addAction(literal(text), self.remove_phrase)
        menu.popup(self.editor.viewport().mapToGlobal(position))


class WordingEditor(Panel):
    def __init__(self, state: WindowState, pane: Pane, name: str, size: int = 18) -> None:
        super().__init__(state, name)
        self._pane = pane
        self.system = PromptText(state, pane, "system", f"{name}'s system prompt", 13)
        self.prompt = PromptText(state, pane, "prompt", name, size)
        boxed(column((self.system, 1), (self.prompt, 2), spacing=2), self)
        self.follow(pane.changed)

    @property
    def with_phrase(self) -> PromptText | None:
        return next((text for text in (self.prompt, self.system) if text.phrase), None)

    def refresh(self) -> None:
        prompt = self._pane.conversation
        self.system.setVisible(prompt.system is not None and not prompt.raw)
