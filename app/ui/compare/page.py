"""The Compare page: both wordings, their cards, and how their answers and maps differ."""

from collections.abc import Callable

from PySide6.QtCore import QMimeData, QPoint

from app.ui import drops
from app.ui.commands import Commands
from app.ui.mode import Drop, ModePage
from app.ui.panels.compare import ComparePanel
from app.ui.panels.sides import SidePanel
from app.ui.panels.splitter import Splitter
from app.ui.panels.wordings import WordingsPanel
from app.ui.widgets.controls import boxed, column
from app.ui.window_state import WindowState


class ComparePage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, self._commands = state, Commands(state, self)
        self.sides = [SidePanel(state, pane) for pane in state.workspace.sides]
        self.wordings, self.compare = WordingsPanel(state), ComparePanel(state)
        parts = *((side, 42) for side in self.sides), (self.wordings, 16)
        left = Splitter(state.settings, "compared sides", True, *parts)
        left.setMinimumHeight(360)
        body = Splitter(state.settings, "compare columns", False, (left, 37), (self.compare, 63))
        boxed(column(body), self)

    def focus_first(self) -> None:
        self.sides[1].conversation.editor.setFocus()

    def focus_cards(self) -> None:
        self.wordings.cards.setFocus()

    def exports(self) -> dict[str, Callable[[], object]]:
        return self._commands.exports()

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        on_view = self.compare.rect().contains(self.compare.mapFrom(self, position))
        return drops.to_compare(self._state, data, self.compare) if on_view else None

    def remove_phrase(self) -> bool:
        return any(side.conversation.messages.measure_phrase() for side in self.sides)
