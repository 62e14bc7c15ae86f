"""The Explore page: the conversation and its finding, beside a look inside the model."""

from collections.abc import Callable

from PySide6.QtCore import QMimeData, QPoint

from app.ui import drops
from app.ui.commands import Commands
from app.ui.mode import Drop, ModePage
from app.ui.panels.answer import AnswerPanel
from app.ui.panels.prompt import PromptPanel
from app.ui.panels.ranking import RankingPanel
from app.ui.panels.splitter import Splitter
from app.ui.panels.views import ViewsPanel
from app.ui.widgets.controls import boxed, column
from app.ui.window_state import WindowState


class ExplorePage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, self._commands = state, Commands(state, self)
        self.prompt, self.answer = PromptPanel(state), AnswerPanel(state)
        self.ranking, self.views = RankingPanel(state), ViewsPanel(state)
        parts = (self.prompt, 26), (self.answer, 30), (self.ranking, 44)
        left = Splitter(state.settings, "explore", True, *parts)
        # In a low window the cards are squeezed, and the window never grows past its screen.
        left.setMinimumHeight(360)
        body = Splitter(state.settings, "explore columns", False, (left, 56), (self.views, 44))
        boxed(column(body), self)

    def focus_first(self) -> None:
        self.prompt.wording.prompt.editor.setFocus()

    def exports(self) -> dict[str, Callable[[], object]]:
        return self._commands.exports()

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        on_views = self.views.rect().contains(self.views.mapFrom(self, position))
        return drops.to_compare(self._state, data, self.views) if on_views else None

    def remove_phrase(self) -> bool:
        text = self.prompt.wording.with_phrase
        if text:
            text.remove_phrase()
        return text is not None
