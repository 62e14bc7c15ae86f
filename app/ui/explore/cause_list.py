"""A finding's words as signed bars, linked to the selection."""

from collections.abc import Sequence
from typing import Any

from app.figures.of_finding import cause_bars, span_of
from app.measurements.why.finding import Finding, WordFinding
from app.ui.widgets.bar_list import BarList
from app.ui.window_state import WindowState


class CauseList(BarList):
    def __init__(self, state: WindowState, name: str, detailed: bool) -> None:
        super().__init__(state.look, name)
        self._selection, self._detailed = state.selection, detailed
        self._finding: Finding | None = None
        self.words: Sequence[WordFinding] = ()
        self.pointed.connect(lambda at: state.selection.point(**self._choice(at)))
        self.picked.connect(lambda at: state.selection.pin(**self._choice(at)))

    def show_finding(self, finding: Finding, count: int | None = None) -> None:
        words = finding.ranked[:count]
        if finding is not self._finding or len(words) != len(self.words):
            self._finding, self.words = finding, words
            self.show_bars(cause_bars(finding, words, self._detailed))
        spans = self._selection.view.removal
        self.select(next((at for at, w in enumerate(words) if (span_of(w.word),) == spans), None))

    def let_go(self) -> None:
        """The bars stay, but they are another run's now."""
        self._finding, self.words = None, ()

    def _choice(self, index: int) -> dict[str, Any]:
        if not 0 <= index < len(self.words):
            return {}
        return {"side": 0, "removal": (span_of(self.words[index].word),), "column": None}
