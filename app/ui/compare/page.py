"""The Compare page: the verdict over both wordings, their cards, and a look inside the model."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QMimeData, QPoint
from PySide6.QtWidgets import QWidget

from heedmap.ui import drops
from heedmap.ui.commands import Commands
from heedmap.ui.compare.sides import SideCard
from heedmap.ui.compare.verdict_card import VerdictCard
from heedmap.ui.compare.views import CompareViews
from heedmap.ui.mode import Drop, ModePage
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.panels.wordings import WordingsPanel
from heedmap.ui.widgets.card import CARD_GAP, card
from heedmap.ui.widgets.controls import boxed, column, row
from heedmap.ui.window_state import WindowState


class ComparePage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, self._commands, settings = state, Commands(state, self), state.settings
        self.sides = [SideCard(state, pane) for pane in state.workspace.sides]
        self.verdict, self.views = VerdictCard(state), CompareViews(state)
        self.wordings = WordingsPanel(state)
        sides = boxed(row(*((side, 1) for side in self.sides), spacing=CARD_GAP))
        below = card(column(self.wordings))
        left = Splitter(settings, "sides and cards", True, (sides, 69), (below, 31))
        body = Splitter(settings, "sides and views", False, (left, 56), (self.views, 44))
        boxed(column(self.verdict, (body, 1), spacing=CARD_GAP), self)
        for side in self.sides:
            side.conversation.messages.phrase_measured.connect(partial(self.views.open, "Details"))

    def focus_first(self) -> None:
        self.sides[1].conversation.editor.setFocus()

    def focus_cards(self) -> None:
        self.wordings.cards.setFocus()

    def exports(self) -> dict[str, Callable[[], object]]:
        return self._commands.exports()

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        def holds(area: QWidget) -> bool:
            return area.rect().contains(area.mapFrom(self, position))

        for side in filter(holds, self.sides):
            put = partial(self._state.workspace.put_on_side, side.pane)
            take = partial(drops.receive, self._state, data, put)
            return Drop(f"Drop to make this wording {side.pane.name}", side, take)
        return drops.to_compare(self._state, data, self.views) if holds(self.views) else None

    def remove_phrase(self) -> bool:
        return any(side.conversation.messages.measure_phrase() for side in self.sides)
