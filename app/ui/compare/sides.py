"""The card of one side of a comparison: its wording, its own answer, and its model."""

from functools import partial

from heedmap.runs.model import short_name
from heedmap.ui.commands import open_dialog
from heedmap.ui.dialogs.model_picker import ModelPicker
from heedmap.ui.explore.conversation import ConversationView
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.pane import Pane
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import Line, button, column, label, row
from heedmap.ui.window_state import WindowState

_OWN_MODEL = ("Choose A’s model", "Give B a model of its own, to compare two models on one prompt")


class SideCard(Panel):
    def __init__(self, state: WindowState, pane: Pane) -> None:
        name, workspace = f"Wording {pane.name}", state.workspace
        super().__init__(state, f"{name} card")
        self.pane, self.hint = pane, Line(right=True)
        self.conversation = ConversationView(state, pane)
        tip = "Open this wording alone, and see why it is answered so"
        self.explore = button("Explore ▸", self._explore, "quiet", tip)
        self.swap = button("⇄", workspace.swap_sides, "quiet", "Swap A and B")
        picker = partial(ModelPicker, state, self, for_side_b=pane.side == 1)
        self.model = button("Model…", lambda: open_dialog(picker()), "quiet", _OWN_MODEL[pane.side])
        back = partial(workspace.compare_against, None)
        self.one_model = button("✕", back, "quiet", "Compare two wordings on one model again")
        self.title, self.model_name = label(name, pane.name), Line(kind="muted")
        heading = row(self.title, (self.hint, 1), self.swap, self.explore, spacing=2)
        heading.setContentsMargins(4, 0, 0, 0)
        model = row((self.model_name, 1), self.model, self.one_model, spacing=2)
        model.setContentsMargins(4, 0, 0, 0)
        layout = column(heading, (self.conversation, 1), model, spacing=2)
        card(layout, self)
        layout.setContentsMargins(14, 10, 8, 4)
        self.follow(pane.changed, workspace.changed)

    def refresh(self) -> None:
        worker, is_b = self.state.worker, self.pane.side == 1
        self.hint.say("out of date" if self.pane.stale else "")
        self.title.setText(f"{'Model' if worker.against else 'Wording'} {self.pane.name}")
        self.model_name.say(short_name((is_b and worker.against) or worker.model_name or ""))
        self.swap.setVisible(is_b and not worker.against)
        self.one_model.setVisible(is_b and bool(worker.against))

    def _explore(self) -> None:
        workspace, against = self.state.workspace, self.state.worker.against
        if against and self.pane.side == 1:
            workspace.visit_model(against, self.pane.conversation)
        else:
            workspace.use(self.pane.conversation)
