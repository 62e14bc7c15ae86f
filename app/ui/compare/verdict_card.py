"""What Compare opens with: the verdict in words, and each change's part in it."""

from PySide6.QtWidgets import QSizePolicy

from heedmap.explain.two_models import ModelComparison
from heedmap.figures.bars import HEADER_HEIGHT, ROW_HEIGHT
from heedmap.figures.of_comparison import change_bars, model_bars, shift_bars
from heedmap.report import two_models
from heedmap.report.comparison import headline, reasons
from heedmap.ui.compare.empty_state import present_comparison, why_no_comparison
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import boxed, button, column, row
from heedmap.ui.widgets.placeholder import Placeholder
from heedmap.ui.widgets.sentence import Sentence
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.window_state import WindowState

_MOST_ROWS = 4
_NO_CHANGE = "Change a word in B, or click an earlier wording under History, to see what that does."


class VerdictCard(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Verdict")
        self._shown: object = None
        self.headline, self.reasons = Sentence(state.look, headline=True), Sentence(state.look)
        self.changes = BarList(state.look, "Each change by itself")
        tip = "How far all predictions move (KL divergence), beside a cosmetic edit"
        self.details = button("Details", self.refresh, "quiet", tip)
        self.details.setCheckable(True)
        heading = row((self.headline, 1), self.details)
        body = boxed(column(heading, self.reasons, self.changes, spacing=2))
        self.changes.hide()
        self.placeholder, self._overlay = Placeholder(body), StaleOverlay(state.look, body)
        card(column(self.placeholder), self)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        workspace, worker = state.workspace, state.worker
        self.follow(workspace.changed, worker.changed, worker.progressed, state.look.changed)
        self.follow(*(pane.changed for pane in workspace.sides))

    def refresh(self) -> None:
        comparison = present_comparison(self.state)
        if comparison is None:
            # While the next is on its way the last stays, greyed, so that nothing jumps.
            empty_state = why_no_comparison(self.state)
            stays = empty_state.busy and self._shown and self.placeholder.empty_state is None
            self._overlay.cover("")
            self.placeholder.explain(None if stays else empty_state)
            return
        self._overlay.cover(None)
        self.placeholder.explain(None)
        look, detailed = self.state.look, self.details.isChecked()
        if self._shown != (shown := (comparison.identity, detailed, look.scale)):
            self._shown = shown
            if isinstance(comparison, ModelComparison):
                first, why = two_models.headline(comparison), two_models.reasons(comparison)
                bars = model_bars(comparison)
            else:
                first, why = headline(comparison), reasons(comparison)
                bars = shift_bars(comparison) if detailed else change_bars(comparison)
            self.details.setVisible(comparison.crossed is not None)
            self.headline.say(first)
            self.reasons.say(why or _NO_CHANGE, muted=not why)
            self.changes.show_bars(bars)
            self.changes.setVisible(bool(bars.bars))
            rows = min(len(bars.bars), _MOST_ROWS if look.scale == 1 else 2)
            self.changes.setFixedHeight(look.pixels(HEADER_HEIGHT + rows * ROW_HEIGHT) + 2)
