"""A finding's words as signed bars, linked to the selection."""

from collections.abc import Sequence
from typing import Any

from heedmap.explain.why.decisions import Link
from heedmap.explain.why.finding import Finding
from heedmap.figures.of_finding import cause_bars, link_bars
from heedmap.text.conversation import Span
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.window_state import WindowState


class CauseList(BarList):
    def __init__(self, state: WindowState, name: str, detailed: bool) -> None:
        super().__init__(state.look, name)
        self._selection, self._detailed = state.selection, detailed
        self._shown: object = None
        self._spans: list[Span] = []
        self.pointed.connect(lambda at: state.selection.point(**self._choice(at)))
        self.picked.connect(lambda at: state.selection.pin(**self._choice(at)))

    def show_finding(self, finding: Finding, count: int | None = None) -> None:
        if self._shown != (finding, count):
            words = finding.ranked if count is None else finding.listed[:count]
            self._shown, self._spans = (finding, count), [found.word.span for found in words]
            self.show_bars(cause_bars(finding, words, self._detailed))
        self._follow_selection()

    def show_links(self, finding: Finding, links: Sequence[Link]) -> None:
        if self._shown != (finding, links):
            self._shown = finding, links
            self._spans = [finding.why.words[link.cause].span for link in links]
            self.show_bars(link_bars(finding, links))
        self._follow_selection()

    def let_go(self) -> None:
        """The bars stay, but they are another run's now."""
        self._shown, self._spans = None, []

    def _follow_selection(self) -> None:
        removal = self._selection.view.removal
        self.select(next((at for at, span in enumerate(self._spans) if (span,) == removal), None))

    def _choice(self, index: int) -> dict[str, Any]:
        if not 0 <= index < len(self._spans):
            return {}
        return {"side": 0, "removal": (self._spans[index],), "column": None}
