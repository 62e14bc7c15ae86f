"""The card of one side of a comparison: its wording, its own answer and its ranking."""

from app.ui.panels.answer_text import AnswerText
from app.ui.panels.panel import Panel
from app.ui.panels.prompt_text import WordingEditor
from app.ui.panels.ranking import RankingList
from app.ui.state.shared import Shared
from app.ui.state.slot import Slot
from app.ui.widgets.controls import Line, button, column, label, row


class SidePanel(Panel):
    def __init__(self, shared: Shared, slot: Slot) -> None:
        name = f"Wording {slot.name}"
        super().__init__(shared, f"{name} panel")
        self._slot = slot
        self.wording = WordingEditor(shared, slot, name, 16)
        self.answer = AnswerText(shared, slot, f"Answer {slot.name}", 13)
        self.ranking = RankingList(shared, slot, f"Words of {slot.name} by steering")
        self.hint = Line(right=True)
        explore = button(
            "Explore", lambda: shared.session.use(slot.prompt), "quiet", "Open this wording alone"
        )
        heading = row(label(name.upper(), slot.name), (self.hint, 1), explore)
        self.as_card(
            column(heading, (self.wording, 2), (self.answer, 4), (self.ranking, 5), spacing=2)
        )
        self.follow(slot.changed, shared.session.changed)

    def refresh(self) -> None:
        comparison = self.shared.session.comparison
        if self._slot.stale and self._slot.run:
            self.hint.say("out of date")
        elif comparison:
            at = comparison.parts_at
            parting = (
                "the answers are the same" if at is None else f"the answers part at token {at + 1}"
            )
            self.hint.say(parting)
        else:
            self.hint.say("")
