"""The Explore page: the conversation and its finding, beside a look inside the model."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QMimeData, QPoint
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QStackedWidget, QWidget

from heedmap.text.conversation import Span
from heedmap.ui import drops
from heedmap.ui.commands import Commands
from heedmap.ui.explore.conversation_card import ConversationCard
from heedmap.ui.explore.finding_card import FindingCard
from heedmap.ui.explore.moment_card import MomentCard
from heedmap.ui.explore.views import WHY, ViewsPanel
from heedmap.ui.mode import Drop, ModePage
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import boxed, column
from heedmap.ui.widgets.menu import add_toggle
from heedmap.ui.window_state import WindowState

_LOW = 640  # a window's height, below which the finding moves to the tabs
_LONG_TEXT, _ROOM_FOR_LONG_TEXT = 300, 345  # characters, and the height that they are given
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
        self._own_card = card(column(self._below))
        parts = (self.card, 49), (self._own_card, 51)
        left = Splitter(state.settings, "conversation and finding", True, *parts)
        body = Splitter(state.settings, "explore columns", False, (left, 53), (self.views, 47))
        boxed(column(body), self)
        self.low = False

        self.conversation.messages.phrase_chosen.connect(self._answer_without)
        state.selection.changed.connect(self._follow_replay)
        state.look.changed.connect(self._place_finding)
        state.workspace.changed.connect(self._place_finding)

    def add_text_entries(self, menu: QMenu) -> None:
        """The View menu's switches for what is drawn on the conversation."""

        def is_on(name: str) -> bool:
            return bool(getattr(self.conversation.extras, name))

        def turn(name: str, on: bool) -> None:
            self.conversation.show_extras(**{name: on})

        entries = {
            name: add_toggle(menu, text, partial(is_on, name), partial(turn, name))
            for name, text in _EXTRAS.items()
        }
        worker, template = self._state.worker, entries["template"]
        menu.aboutToShow.connect(lambda: template.setVisible(worker.chats or is_on("template")))

    def focus_first(self) -> None:
        self.conversation.messages.sections[-1].shown.setFocus()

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

    def show_finding(self) -> QWidget:
        """Bring it into sight, and say which card holds it."""
        if self.low:
            self.views.open(WHY)
        return self.views if self.low else self._own_card

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place_finding()

    def _place_finding(self) -> None:
        """By the window's height, so that a notice that comes or goes changes nothing."""
        low = self.window().height() < self._state.look.pixels(_LOW)
        messages = self._state.workspace.main.conversation.messages
        is_long = sum(len(message.content) for message in messages) > _LONG_TEXT and not low
        self.card.setMinimumHeight(self._state.look.pixels(_ROOM_FOR_LONG_TEXT) * is_long)
        if low != self.low:
            self.low = low
            self.views.host(self._below if low else None)
            if not low and (layout := self._own_card.layout()):
                layout.addWidget(self._below)
            self._own_card.setVisible(not low)

    def _answer_without(self, phrase: Span) -> None:
        self._state.findings.pick((phrase,))
        self.show_finding()

    def _follow_replay(self) -> None:
        replaying = self._state.selection.pinned.replaying
        self._below.setCurrentWidget(self.moment if replaying else self.finding)
