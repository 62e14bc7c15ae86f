"""The card of one side of a comparison: its wording, its own answer and its ranking."""

from app.ui.explore.conversation import ConversationView
from app.ui.panels.panel import Panel
from app.ui.panels.ranking import RankingList
from app.ui.state.pane import Pane
from app.ui.widgets.controls import Line, button, column, label, row
from app.ui.window_state import WindowState


class SidePanel(Panel):
    def __init__(self, state: WindowState, pane: Pane) -> None:
        name = f"Wording {pane.name}"
        super().__init__(state, f"{name} panel")
        self._pane = pane
        self.conversation = ConversationView(state, pane)
        self.ranking = RankingList(state, pane, f"Words of {pane.name} by steering")
        self.hint = Line(right=True)
        explore = button(
            "Explore",
            lambda: state.workspace.use(pane.conversation),
            "quiet",
            "Open this wording alone",
        )
        heading = row(label(name.upper(), pane.name), (self.hint, 1), explore)
        self.as_card(column(heading, (self.conversation, 6), (self.ranking, 5), spacing=2))
        self.follow(pane.changed, state.workspace.changed)

    def refresh(self) -> None:
        comparison = self.state.workspace.comparison
        if self._pane.stale and self._pane.run:
            self.hint.say("out of date")
        elif comparison:
            at = comparison.parts_at
            parting = (
                "the answers are the same" if at is None else f"the answers part at token {at + 1}"
            )
            self.hint.say(parting)
        else:
            self.hint.say("")
