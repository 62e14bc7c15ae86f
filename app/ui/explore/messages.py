"""The editors of a conversation's messages, kept in step with its pane."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, QPoint, Qt, Signal, SignalInstance
from PySide6.QtGui import QKeyEvent, QTextCursor

from heedmap.figures.of_conversation import message_heading
from heedmap.runs.run import Run
from heedmap.text.conversation import ASSISTANT_ROLES, Conversation, Span
from heedmap.text.wording import label, shorten
from heedmap.ui.explore.document import Document
from heedmap.ui.explore.folding import Excerpt
from heedmap.ui.explore.sections import MessageText, Section
from heedmap.ui.explore.shares import trimmed
from heedmap.ui.look import Look
from heedmap.ui.state.pane import Pane
from heedmap.ui.widgets.controls import button, literal, set_tip
from heedmap.ui.widgets.text_places import Stretch
from heedmap.ui.window_state import WindowState

_LONGEST_KEYSTROKE = 40  # characters, from an input method
_PLACEHOLDERS = {
    "system": "Tell the model how to behave. Each sentence is checked.",
    "user": "Type a prompt, and press Enter.",
    "assistant": "What the model answered.",
    "reasoning": "What the model thought first.",
    "tool_definition": "A tool’s definition, as JSON.",
    "tool_call": "The tool’s name and arguments, as JSON.",
    "tool": "What the tool returned.",
}
_REMOVED = {"system": "The instructions were", "tool_definition": "That tool was"}


class MessageSection(Section):
    """A long message can fold to the stretches that matter. Typing unfolds it."""

    folded = Signal()  # or unfolded
    text: MessageText

    def __init__(self, look: Look, name: str) -> None:
        super().__init__("", MessageText(look, name, 16))
        self.excerpt = Excerpt(look, f"{name}: its sources", 16)
        self.parts.addWidget(self.excerpt)
        self._kept: Sequence[Stretch] = ()
        self._opened = False  # by the user, so it stays so
        self.bar.addStretch(1)
        self.unfold = button("Show all", self._toggle, "link")
        self.add = button("+ Instructions", lambda: None, "quiet", "Write a system prompt")
        self.remove = button("✕", lambda: None, "quiet", "Remove")
        self.test = button("Which of them work?", lambda: None, "link", "Test each as a rule")
        for control in (self.unfold, self.test, self.add, self.remove):
            self.bar.addWidget(control)
        for part in (self.excerpt, self.unfold, self.test, self.add, self.remove):
            part.hide()
        self.excerpt.picked.connect(lambda at: self.text.select(max(at, 0), max(at, 0)))
        self.excerpt.selected.connect(self.text.select)
        self.excerpt.typed_at.connect(self._go_on_typing)

    def fold_to(self, kept: Sequence[Stretch]) -> None:
        """With no stretches, all of it is shown."""
        self._kept = kept
        folded, was = bool(kept) and not self._opened, self.shown
        if folded:
            self.excerpt.show_stretches(self.text.text(), kept)
        self.shown = self.excerpt if folded else self.text
        self.unfold.setVisible(bool(kept))
        if kept:
            count = len(self.text.text().split())
            self.unfold.setText(f"Show all {count:,} words" if folded else "Fold to the sources")
            self.unfold.setAccessibleName(self.unfold.text())
        if self.shown is not was:
            self.shown.show()
            if self.window().focusWidget() is was:
                self.shown.setFocus()
            was.hide()
            self.folded.emit()

    def start_anew(self) -> None:
        self._opened = False
        self.fold_to(())

    def _toggle(self) -> None:
        self._opened = not self._opened
        self.fold_to(self._kept)

    def _go_on_typing(self, event: QKeyEvent) -> None:
        self._toggle()
        self.text.keyPressEvent(event)


class MessageEditors(QObject):
    pointed = Signal(int, int)  # one of the run's messages, and a code point in it or -1
    picked = Signal(int, int)
    walked_off = Signal()  # the caret left the last message by its bottom
    phrase_chosen = Signal(Span)
    folded = Signal()

    def __init__(self, state: WindowState, pane: Pane, document: Document, name: str) -> None:
        super().__init__(document)
        self._state, self._pane, self._document, self._name = state, pane, document, name
        self.sections: list[MessageSection] = []  # one for each message
        self._tokens: tuple[object, list[dict[int, Stretch]]] = None, []
        self._shown: Conversation | None = None
        self._typed: Conversation | None = None
        # At once, not soon: a keystroke that came in between would be overwritten.
        pane.changed.connect(self.show_texts)
        state.worker.loaded.connect(self.show_texts)
        self.show_texts()

    @property
    def read(self) -> list[MessageSection]:
        """One for each of the run's messages. Plain text has no place for instructions."""
        run = None if self._pane.stale else self._pane.run
        return self.sections[-len(run.request.conversation.messages) :] if run else self.sections

    @property
    def typed_in(self) -> bool:
        """Whether the texts are as the user's last keystroke left them."""
        return self._typed == self._pane.conversation

    @property
    def phrase(self) -> Span | None:
        """The selected text, if it can be measured."""
        newest_first = sorted(enumerate(self.read), key=lambda at: not at[1].shown.hasFocus())
        for message, section in newest_first if self._pane.ready else ():
            start, end = section.text.selection()
            if words := section.text.text()[start:end].strip():
                start = section.text.text().index(words, start)
                return Span(message, start, start + len(words))
        return None

    def measure_phrase(self) -> bool:
        """Says whether any words were selected."""
        if span := self.phrase:
            self.phrase_chosen.emit(span)
        return span is not None

    def tokens(self, run: Run) -> list[dict[int, Stretch]]:
        """For each message, where its tokens lie, by their index in the run."""
        if self._tokens[0] is not run.identity:
            messages = run.request.conversation.messages
            places: list[dict[int, Stretch]] = [{} for _ in messages]
            for at, token in enumerate(run.tokens[: run.prompt_length]):
                if token.message is not None:
                    text = messages[token.message].content
                    places[token.message][at] = trimmed(text, token.start, token.end)
            self._tokens = run.identity, places
        return self._tokens[1]

    def show_texts(self) -> None:
        conversation = self._pane.conversation
        if self._state.workspace.is_plain(self._pane):
            conversation = replace(conversation, raw=True)
        if conversation == self._shown:
            return
        self._shown = conversation
        focused = self._document.window().focusWidget()
        had_focus = any(section.text is focused for section in self.sections)
        count = len(self.sections)
        while len(self.sections) > len(conversation.messages):
            self.sections.pop()
            self._document.remove_last()
        while len(self.sections) < len(conversation.messages):
            self._add_section()
        questions = sum(message.role == "user" for message in conversation.messages)
        for at, (role, content) in enumerate((m.role, m.content) for m in conversation.messages):
            section = self.sections[at]
            section.heading.setText(message_heading(conversation, at))
            set_tip(section.heading, "The system prompt" if role == "system" else "")
            section.text.setAccessibleName(f"{self._name}: {conversation.source(at)}")
            section.text.setPlaceholderText(_PLACEHOLDERS[role])
            if section.text.text() != content:
                section.start_anew()
                section.text.set_text(content)
            only_calls = role == "assistant" and not content and conversation.turn_of(at)[-1] > at
            section.setVisible(not (conversation.raw and role == "system") and not only_calls)
            section.add.setVisible(at == 0 and role != "system" and not conversation.raw)
            explored = self._pane is self._state.workspace.main
            section.test.setVisible(explored and role == "system" and bool(content.strip()))
            section.remove.setVisible(role in _REMOVED or (role == "user" and questions > 1))
        if had_focus and len(self.sections) != count:
            self.sections[-1].shown.setFocus()
        self._document.arrange()

    def _add_section(self) -> None:
        at, state = len(self.sections), self._state
        section = MessageSection(state.look, self._name)
        text = section.text
        text.edited.connect(partial(self._edit, at))
        text.entered.connect(self._run)
        text.refused.connect(state.messages.error)
        for each in (text, section.excerpt):
            each.pointed.connect(partial(self._pass_on, self.pointed, at))
            each.picked.connect(partial(self._pass_on, self.picked, at))
            each.walked_off.connect(partial(self._walk, at))
            each.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            each.customContextMenuRequested.connect(partial(self._open_menu, each))
        section.folded.connect(self.folded)
        section.add.clicked.connect(self._add_instructions)
        section.test.clicked.connect(lambda: state.trials.test_rules(self._pane.conversation))
        section.remove.clicked.connect(lambda: self._remove(at))
        self.sections.append(section)
        self._document.add(section)

    def _pass_on(self, signal: SignalInstance, section: int, point: int) -> None:
        message = section - (len(self.sections) - len(self.read))
        signal.emit(max(message, 0), point if message >= 0 else -1)

    def _edit(self, message: int) -> None:
        text = self.sections[message].text.text()
        before = self._pane.conversation
        edited = before.with_content(message, text)
        pasted = len(text) - len(before.messages[message].content) > _LONGEST_KEYSTROKE
        self._typed = None if pasted else edited
        if pasted:
            self.sections[message].start_anew()
        self._state.workspace.edit(self._pane, edited)

    def _run(self) -> None:
        self._typed = None
        self._state.workspace.run()

    def _walk(self, message: int, step: int) -> None:
        if message + step == len(self.sections):
            self.walked_off.emit()
        elif message + step >= 0 and (text := self.sections[message + step].shown).isVisible():
            moves = QTextCursor.MoveOperation
            text.setFocus()
            text.moveCursor(moves.Start if step > 0 else moves.End)

    def _add_instructions(self) -> None:
        self._state.workspace.edit(self._pane, self._pane.conversation.with_system(""))
        self.sections[0].text.setFocus()

    def _remove(self, message: int) -> None:
        """Instructions, a tool, or a question with all that answers it.

        The last question takes the answer before it, which the model then writes again.
        """
        workspace, before = self._state.workspace, self._pane.conversation
        role, first, end = before.messages[message].role, message, message + 1
        if role == "user":
            later = (at for at, one in enumerate(before.messages) if one.role == "user")
            end = next((at for at in later if at > message), len(before.messages))
            if end == len(before.messages) and before.messages[message - 1].role in ASSISTANT_ROLES:
                first = before.turn_of(message - 1).start
        kept = before.messages[:first] + before.messages[end:]
        workspace.cards.add(before)
        workspace.edit(self._pane, replace(before, messages=kept or before.messages[-1:]))
        if before.messages[message].content:
            undo = "Undo", partial(workspace.edit, self._pane, before)
            what = _REMOVED.get(role, "That turn was")
            self._state.messages.tip(f"{what} removed.", undo)  # or it would undo later edits

    def _open_menu(self, text: MessageText, position: QPoint) -> None:
        menu = text.createStandardContextMenu()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if (span := self.phrase) and self._pane.run:
            menu.addSeparator()
            words = shorten(label(self._pane.run.request.conversation.quote(span)), 30)
            menu.addAction(literal(f"Answer without “{words}”"), self.measure_phrase)
        menu.popup(text.viewport().mapToGlobal(position))
