"""What Compare opens with: the verdict in words, and each change's part in it."""

from heedmap.explain.comparison_verdict import ComparisonVerdict
from heedmap.figures.of_comparison import culprit_bars
from heedmap.figures.text import drawable
from heedmap.ui.compare.empty_state import present_comparison, why_no_comparison
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import STRETCH, Line, boxed, column, row
from heedmap.ui.widgets.placeholder import Placeholder
from heedmap.ui.widgets.sentence import Sentence
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.window_state import WindowState

_HEIGHT = 110
_NO_CHANGE = "Change a word in B, or click an earlier wording below, to see what that does."


class VerdictCard(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Verdict")
        self._shown: object = None
        self.headline, self.reasons = Line(kind="headline"), Sentence(state.look)
        self.culprits = BarList(state.look, "Each change by itself")
        words = column(STRETCH, self.headline, self.reasons, STRETCH, spacing=4)
        body = boxed(row((words, 56), (self.culprits, 44), spacing=28))
        self.placeholder, self._overlay = Placeholder(body), StaleOverlay(state.look, body)
        layout = column(self.placeholder)
        card(layout, self)
        layout.setContentsMargins(20, 9, 14, 9)
        workspace, worker = state.workspace, state.worker
        self.follow(workspace.changed, worker.changed, worker.progressed, state.look.changed)
        self.follow(*(pane.changed for pane in workspace.sides))

    def refresh(self) -> None:
        self.setFixedHeight(self.state.look.pixels(_HEIGHT))
        comparison = present_comparison(self.state)
        if comparison is None:
            # While the next is on its way the last stays, dimmed, so that nothing jumps.
            empty_state = why_no_comparison(self.state)
            stays = empty_state.busy and self._shown and self.placeholder.empty_state is None
            self._overlay.cover("")
            self.placeholder.explain(None if stays else empty_state)
            return
        self._overlay.cover(None)
        self.placeholder.explain(None)
        if self._shown is not comparison.over_a:
            self._shown, verdict = comparison.over_a, ComparisonVerdict(comparison)
            self.headline.say(drawable(verdict.headline))
            self.reasons.say(verdict.reasons or _NO_CHANGE, muted=not verdict.reasons)
            self.culprits.setVisible(bool(verdict.culprits))
            if verdict.culprits:
                self.culprits.show_bars(culprit_bars(verdict))
