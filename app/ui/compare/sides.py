"""The card of one side of a comparison: its wording, and its own answer."""

from heedmap.ui.explore.conversation import ConversationView
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.pane import Pane
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import Line, button, column, label, row
from heedmap.ui.window_state import WindowState


class SideCard(Panel):
    def __init__(self, state: WindowState, pane: Pane) -> None:
        name, workspace = f"Wording {pane.name}", state.workspace
        super().__init__(state, f"{name} card")
        self.pane, self.hint = pane, Line(right=True)
        self.conversation = ConversationView(state, pane)
        tip = "Open this wording alone, and see why it is answered so"
        self.explore = button("Explore ▸", lambda: workspace.use(pane.conversation), "quiet", tip)
        self.swap = button("⇄", workspace.swap_sides, "quiet", "Swap A and B")
        heading = row(label(name, pane.name), (self.hint, 1), self.swap, self.explore, spacing=2)

        heading.setContentsMargins(4, 0, 0, 0)
        layout = column(heading, (self.conversation, 1), spacing=2)
        card(layout, self)
        layout.setContentsMargins(14, 10, 8, 8)
        self.swap.setVisible(pane.side == 1)
        self.follow(pane.changed)

    def refresh(self) -> None:
        self.hint.say("out of date" if self.pane.stale else "")
