"""The Explore page: the conversation and its finding, beside a look inside the model."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QMimeData, QPoint, QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QStackedWidget

from heedmap.explain.why import sentences
from heedmap.ui import drops
from heedmap.ui.commands import Commands
from heedmap.ui.explore.conversation_card import ConversationCard
from heedmap.ui.explore.finding_card import FindingCard
from heedmap.ui.explore.moment_card import MomentCard
from heedmap.ui.explore.views import ViewsPanel
from heedmap.ui.explore.words import CAUSES, INSTRUCTIONS, OF_STEERING
from heedmap.ui.mode import Drop, ModePage
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.state import findings
from heedmap.ui.state.plan import MeasurementKey
from heedmap.ui.widgets.controls import boxed, column
from heedmap.ui.widgets.menu import add_toggle
from heedmap.ui.window_state import WindowState

_SHARES, _SHARES_OF_LONG_TEXT = (57, 43), (61, 39)
_EXTRAS = {
    "tokens": "Show to&kens",
    "template": "Show the &chat template",
    "attention": "Keep &attention on the text",
}


class ExplorePage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, self._commands = state, Commands(state, self)
        self.card, self.finding = ConversationCard(state), FindingCard(state)
        self.conversation, self.views = self.card.view, ViewsPanel(state)
        self.moment, self._below = MomentCard(state), QStackedWidget()
        self._below.addWidget(self.finding)
        self._below.addWidget(self.moment)
        parts = zip((self.card, self._below), _SHARES, strict=True)
        self._left = left = Splitter(state.settings, "conversation and finding", True, *parts)
        body = Splitter(state.settings, "explore columns", False, (left, 56), (self.views, 44))
        boxed(column(body), self)

        self.add_text_entries(self.views.menu)
        self.card.report_wanted.connect(self._open_report)
        self.finding.details_wanted.connect(partial(self.views.open_words, CAUSES))
        self.conversation.messages.phrase_measured.connect(
            partial(self.views.open_words, OF_STEERING[0])
        )
        self.views.words.instruction_picked.connect(self.conversation.select)
        self.views.words.changed.connect(self._follow_words)
        state.workspace.main.changed.connect(self._report)
        state.selection.changed.connect(self._report)
        state.selection.changed.connect(self._follow_replay)
        state.workspace.main.changed.connect(self._share_height)
        state.look.changed.connect(self._share_height)
        self.conversation.document.unfold.toggled.connect(self._below.setHidden)

    def add_text_entries(self, menu: QMenu) -> None:
        """The View menu's switches for what is drawn on the conversation."""

        def is_on(name: str) -> bool:
            return bool(getattr(self.conversation.extras, name))

        def turn(name: str, on: bool) -> None:
            self.conversation.show_extras(**{name: on})

        for name, text in _EXTRAS.items():
            add_toggle(menu, text, partial(is_on, name), partial(turn, name))

    def focus_first(self) -> None:
        self.conversation.editor.setFocus()

    def exports(self) -> dict[str, Callable[[], object]]:
        return self._commands.exports()

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        if self.views.rect().contains(self.views.mapFrom(self, position)):
            return drops.to_compare(self._state, data, self.views)
        return drops.anywhere(self._state, data, self.card)

    def remove_phrase(self) -> bool:
        return self.conversation.messages.measure_phrase()

    def escape(self) -> bool:
        return self.card.end_replay()

    def resizeEvent(self, event: QResizeEvent) -> None:
        QTimer.singleShot(0, self, self._share_height)  # once the cards have their widths

    def _share_height(self) -> None:
        """A long conversation takes some of the finding's room."""
        document, shown = self.conversation.document, self._state.workspace.main.conversation
        wanted = document.estimate_height([message.content for message in shown.messages])
        room = self.height() * _SHARES[0] / 100 - (self.card.height() - document.height())
        self._left.suggest(*_SHARES if wanted <= room else _SHARES_OF_LONG_TEXT)

    def _open_report(self) -> None:
        """The click that opens it is the go-ahead too: it fills in as it goes, and Esc stops it."""
        workspace = self._state.workspace
        self.views.open_words(INSTRUCTIONS)
        if (run := workspace.main.ready) and not findings.INSTRUCTIONS.is_done(run):
            workspace.ask(workspace.main, findings.INSTRUCTIONS)
            workspace.scheduler.go_ahead(MeasurementKey(workspace.main.key, findings.INSTRUCTIONS))

    def _follow_replay(self) -> None:
        replaying = self._state.selection.pinned.replaying
        self._below.setCurrentWidget(self.moment if replaying else self.finding)

    def _follow_words(self) -> None:
        """The view that is open is measured first, and tints the conversation in its own way."""
        shown, state = self.views.words.shown, self._state
        steering, instructions = shown in OF_STEERING, shown == INSTRUCTIONS
        self.conversation.show_extras(steering=steering, instructions=instructions)
        state.workspace.show_steering("explore", steering)
        state.findings.put_first(findings.INSTRUCTIONS if instructions else None)

    def _report(self) -> None:
        finding = self._state.findings.chosen
        self.status.emit(sentences.progress(finding) if finding and finding.words else "")
