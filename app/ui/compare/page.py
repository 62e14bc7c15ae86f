"""The Compare page: the verdict over both wordings, beside a look inside the model."""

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
from heedmap.ui.widgets.card import CARD_GAP
from heedmap.ui.widgets.controls import boxed, column, row
from heedmap.ui.window_state import WindowState


class ComparePage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, self._commands, settings = state, Commands(state, self), state.settings
        self.sides = [SideCard(state, pane) for pane in state.workspace.sides]
        self.verdict, self.views = VerdictCard(state), CompareViews(state)
        sides = boxed(row(*((side, 1) for side in self.sides), spacing=CARD_GAP))
        left = boxed(column(self.verdict, (sides, 1), spacing=CARD_GAP))
        body = Splitter(settings, "sides and views", False, (left, 60), (self.views, 40))
        boxed(column(body), self)

    def focus_first(self) -> None:
        self.sides[1].conversation.messages.sections[-1].shown.setFocus()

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
