"""One pane's conversation as a document to read, edit and point at."""

from dataclasses import replace
from typing import Any

from PySide6.QtGui import QResizeEvent, QTextCursor

from heedmap.explain.answer_words import answer_words
from heedmap.figures.of_conversation import answer_heading
from heedmap.figures.text import drawable
from heedmap.runs.run import Run
from heedmap.text.wording import counted
from heedmap.ui.explore.answer_editor import AnswerEditor
from heedmap.ui.explore.document import Document, RibbonEnds
from heedmap.ui.explore.folding import folds, stretches_to_keep
from heedmap.ui.explore.marking import Extras, Marking
from heedmap.ui.explore.messages import MessageEditors
from heedmap.ui.explore.sections import MessageText, Section
from heedmap.ui.explore.shares import token_at
from heedmap.ui.explore.template import template_text
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.pane import Pane
from heedmap.ui.state.reading import Reading
from heedmap.ui.widgets.controls import Line, boxed, button, column, styled
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.widgets.marks import Marks
from heedmap.ui.widgets.placeholder import Placeholder
from heedmap.ui.widgets.text_places import Stretch
from heedmap.ui.window_state import WindowState

_COMPACT_SIZE = 14


class ConversationView(Panel):
    """A side of a comparison is smaller, and has no finding."""

    def __init__(self, state: WindowState, pane: Pane) -> None:
        findings = state.findings if pane is state.workspace.main else None
        name = "Conversation" if findings else f"Wording {pane.name}"
        super().__init__(state, name)
        self._pane, self._findings = pane, findings
        self.extras = Extras()
        self._template_tokens: dict[int, Stretch] = {}
        self._revealed: object = None
        self._seen: object = None  # the pinned words that were last brought into view

        self.answer = AnswerEditor(state.look, f"{name}: answer", 16)
        self.answer.setReadOnly(findings is None)
        self.placeholder = Placeholder(self.answer)
        self.answer_section = Section("", self.answer, self.placeholder)
        self._reasoning_open = False
        self.reasoning = button("Reasoning", self._toggle_reasoning, "link")
        self.answer_section.bar.addWidget(self.reasoning)
        self.legend = Line(right=True)
        self.answer_section.bar.addWidget(self.legend, 1)
        self.document = Document(state.look, self.answer_section)
        self.template = Section("CHAT TEMPLATE", MessageText(state.look, "Chat template", 13))
        self.template.text.setReadOnly(True)
        self.document.add(self.template)
        self.template.hide()
        self.messages = MessageEditors(state, pane, self.document, name)
        boxed(column(self.document), self)

        selection, workspace = state.selection, state.workspace
        self.messages.pointed.connect(lambda *at: selection.point(**self._in_message(*at)))
        self.messages.picked.connect(self._pick_in_message)
        self.messages.folded.connect(self.document.arrange_soon)
        self.messages.folded.connect(self.refresh_soon)
        self.messages.walked_off.connect(self.answer.setFocus)
        self.template.text.pointed.connect(self._point_at_template)
        self.answer.pointed.connect(self._point_at_answer)
        self.answer.picked.connect(self._pick_in_answer)
        self.answer.selected.connect(self._choose_stretch)
        self.answer.stepped.connect(self.step)
        self.answer.written.connect(workspace.write_answer)
        self.answer.entered.connect(workspace.run)
        self.answer.refused.connect(state.messages.error)
        self.follow(pane.changed, selection.changed, workspace.changed, state.look.changed)
        self.follow(state.worker.changed, state.worker.progressed, state.findings.changed)

    @property
    def editor(self) -> MarkedText:
        """That of the last message."""
        return self.messages.sections[-1].text

    @property
    def _reading(self) -> Reading | None:
        return self._findings.current if self._findings else None

    def show_extras(self, **changes: bool) -> None:
        self.extras = replace(self.extras, **changes)
        self.refresh_soon()

    def pin_token(self, index: int) -> None:
        if run := self._pane.run:
            row = run.row_writing(min(max(index, 0), len(run.predictions) - 1))
            self.state.selection.pin(side=self._pane.side, row=row)

    def step(self, tokens: int, extending: bool = False) -> None:
        selection, run = self.state.selection, self._pane.ready
        if run is None:
            return
        at = (
            selection.pinned.answer_token(run) if selection.pinned.side == self._pane.side else None
        )
        to = 0 if at is None else min(max(at + tokens, 0), len(run.predictions) - 1)
        passed = {to, to if at is None else at, *selection.pinned.chosen}
        self._choose(tuple(sorted(passed)) if extending else _word_around(run, to), to)
        end = self.answer.tokens[run.prompt_length + to][1]
        self.answer.select(end, end)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh_soon()

    def refresh(self) -> None:
        pane, state = self._pane, self.state
        held = state.workspace.held if self._findings else None
        waiting = state.workspace.status(pane).state == "waiting"
        absent = (pane.run is None and held is None) or waiting
        self.placeholder.explain(empty_states.of_answer(state, pane) if absent else None)
        folded = not (self._reasoning_open or state.selection.pinned.replaying)
        self.answer.show_answer(pane.run, held, folded)
        self._show_reasoning_link(pane.run if held is None else None, folded)
        self.answer_section.heading.setText(
            answer_heading(state.workspace.is_plain(pane), held is not None)
        )
        texts = [each.shown.text() for each in self.messages.sections if not each.isHidden()]
        size = self.document.fitting_size(texts) if self._findings else _COMPACT_SIZE
        self.answer.set_size(size)
        for section in self.messages.sections:
            section.text.set_size(size)
            section.excerpt.set_size(size)
        focus = None if pane.stale else state.focus.of(pane)
        self._show_template(pane.run if focus else None)
        if focus and pane.run:
            self._show_marks(pane.run, Marking(state, pane, focus, self._reading, self.extras))
        else:
            self._clear_marks(stale=pane.run is not None and held is None)

    def _show_reasoning_link(self, run: Run | None, folded: bool) -> None:
        self.reasoning.setVisible(bool(run and run.reply_start))
        if run and run.reply_start:
            done = f"Reasoned for {counted(run.reply_start, 'token')} {'▸' if folded else '▾'}"
            self.reasoning.setText(done if run.reply else "Reasoning…")
            self.reasoning.setAccessibleName(self.reasoning.text())

    def _toggle_reasoning(self) -> None:
        self._reasoning_open = not self._reasoning_open
        self.refresh_soon()

    def _show_template(self, run: Run | None) -> None:
        if run and self.extras.template:
            text, self._template_tokens = template_text(run)
            self.template.text.set_text(text or "This prompt has none.")
        if self.template.isHidden() == self.extras.template:
            self.template.setVisible(self.extras.template)
            self.document.arrange()

    def _show_marks(self, run: Run, marking: Marking) -> None:
        answer, sections = self.answer, self.messages.read
        self._fold(run, marking)
        for message, tokens in enumerate(self.messages.tokens(run)):
            sections[message].shown.show_marks(marking.of_message(message, tokens))
        self.template.text.show_marks(marking.of_template(self._template_tokens))
        answer.show_marks(marking.of_answer(answer))
        answer.grey(False, marking.unwritten_from(answer))
        self.document.show_ribbons(
            [
                RibbonEnds(
                    sections[cause.message].shown, cause[1:], answer.place(*effect), strength
                )
                for cause, strength, effect in marking.attributions
                if effect
            ]
        )
        legend, kind = marking.legend()
        styled(self.legend, kind).say(drawable(legend))
        self._reveal(marking)

    def _fold(self, run: Run, marking: Marking) -> None:
        """Where the conversation does not fit, its long messages show only their sources."""
        messages, sources = run.request.conversation.messages, marking.sources()
        cramped = not self.document.fits([message.content for message in messages])
        for at, (message, section) in enumerate(zip(messages, self.messages.read, strict=True)):
            typing = self.messages.typed_in and section.text.hasFocus()
            if typing or self.extras != Extras() or not folds(message, cramped):
                section.fold_to(())
            elif sources is not None or message.role == "tool_definition":
                own = [span[1:] for span in sources or () if span.message == at]
                section.fold_to(stretches_to_keep(message, own, at == len(messages) - 1))

    def _clear_marks(self, stale: bool) -> None:
        for section in (*self.document.sections, self.answer_section):
            section.shown.show_marks(Marks())
        self.answer.grey(stale)
        self.document.show_ribbons(())
        live = self.state.settings.values.live
        styled(self.legend, "hint").say("out of date: press Run" if stale and not live else "")

    def _reveal(self, marking: Marking) -> None:
        """Scroll only when something else is to be seen, and never from under the user's hands."""
        in_answer = marking.place_to_see(self.answer)
        if in_answer and in_answer != self._revealed and not self.answer.underMouse():
            self.answer.reveal(in_answer)
        self._revealed = in_answer
        answer_in_use = self.state.workspace.held is not None or self.answer.underMouse()
        if self.answer.textCursor().hasSelection() and not (marking.view.chosen or answer_in_use):
            self.answer.moveCursor(QTextCursor.MoveOperation.Left)
        span, sections = marking.span_to_see(), self.messages.read
        typing = self.messages.typed_in and not self.state.selection.pinned.removal
        if span and span != self._seen:
            self.document.reveal(sections[span.message].shown, span[1:], typing)
        self._seen = span or self._seen

    def _in_message(self, message: int, point: int) -> dict[str, Any]:
        """The word there or, where there is none, the token."""
        run = None if self._pane.stale else self._pane.run
        token = token_at(self.messages.tokens(run)[message], point) if run else None
        if run is None or token is None:
            return {}
        words = [word.span for word in self._reading.finding.why.words] if self._reading else []
        word = next((w for w in words if w.message == message and w.start <= point < w.end), None)
        choice = (
            {"removal": (word,), "column": None} if word else {"removal": None, "column": token}
        )
        return {"side": self._pane.side, **choice}

    def _pick_in_message(self, message: int, point: int) -> None:
        nothing = {"removal": None, "column": None}
        choice = self._in_message(message, point) or nothing
        if self._findings and choice["removal"]:
            self._findings.pick(choice["removal"])
        else:
            self.state.selection.pin(**choice)

    def _point_at_template(self, point: int) -> None:
        token = None if self._pane.stale else token_at(self._template_tokens, point)
        self.state.selection.point(**{} if token is None else {"column": token})

    def _point_at_answer(self, point: int) -> None:
        token = None if self._pane.stale else token_at(self.answer.tokens, point)
        pinned = self.state.selection.pinned
        if token is not None and pinned.replaying and token > (pinned.row or 0) + 1:
            token = None  # it is not written yet
        choice = {} if token is None else {"side": self._pane.side, "row": token - 1}
        self.state.selection.point(**choice)

    def _pick_in_answer(self, point: int) -> None:
        if run := self._pane.ready:
            token = token_at(self.answer.tokens, point)
            if token is None:
                self._choose((), None)
            else:
                at = token - run.prompt_length
                self._choose(_word_around(run, at), at)

    def _choose_stretch(self, start: int, end: int) -> None:
        if run := self._pane.ready:
            inside = (at for at, (a, b) in self.answer.tokens.items() if a < end and start < b)
            chosen = tuple(at - run.prompt_length for at in inside)
            self._choose(chosen, chosen[0] if chosen else None)

    def _choose(self, chosen: tuple[int, ...], token: int | None) -> None:
        assert self._pane.run
        row = None if token is None else self._pane.run.row_writing(token)
        if self._findings:
            self._findings.choose(chosen)
        asked = {"chosen": chosen, "row": row} if chosen or not self._findings else {}
        self.state.selection.pin(side=self._pane.side, removal=None, column=None, **asked)


def _word_around(run: Run, token: int) -> tuple[int, ...]:
    return next((word.tokens for word in answer_words(run) if token in word.tokens), (token,))
