"""The Words tab: all that is known about the prompt's words, with its numbers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from heedmap.explain.why import sentences
from heedmap.figures.text import drawable
from heedmap.ui.explore.cause_list import CauseList
from heedmap.ui.explore.finding_card import why_no_finding
from heedmap.ui.explore.instructions import InstructionsReport
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.ranking import RankingPanel
from heedmap.ui.panels.steering import SteeringPage
from heedmap.ui.widgets.controls import Line, boxed, button, column, label, row
from heedmap.ui.widgets.placeholder import Placeholder
from heedmap.ui.widgets.tabs import ChipPages
from heedmap.ui.window_state import WindowState

CAUSES, INSTRUCTIONS, STEERING, GRID = "Causes", "Instructions", "Steering", "Word by token"
OF_STEERING = (STEERING, GRID)
_KEY = (
    "Effect is how far the log-odds fall in a real rerun without the word. Estimate is what one "
    "backward pass expected. A hollow bar has not been rerun."
)


class WordsPage(ChipPages):
    instruction_picked = Signal(object)  # a Span

    def __init__(self, state: WindowState) -> None:
        def report() -> QWidget:
            page = InstructionsReport(state)
            page.picked.connect(self.instruction_picked)
            return page

        pages: dict[str, Callable[[], QWidget]] = {
            f"{CAUSES}\tEvery word's part in what is chosen": partial(AllCauses, state),
            f"{INSTRUCTIONS}\tWhich sentences of the instructions work": report,
            f"{STEERING}\tHow far all predictions move without each word": partial(
                RankingPanel, state
            ),
            f"{GRID}\tWhich word moved which token of the answer": partial(SteeringPage, state),
        }
        super().__init__("Views of the words", pages)


class AllCauses(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Causes")
        self._findings = state.findings
        self.title = Line(kind="title")
        self.causes = CauseList(state, "Every cause", detailed=True)
        self.check_all = button("Check every word", self._check_all, "small", "It can take long")
        body = column(
            row((self.title, 1), self.check_all), (self.causes, 1), label(_KEY, "hint", wrap=True)
        )
        self.placeholder = Placeholder(boxed(body))
        boxed(column(self.placeholder), self)
        self.follow(state.workspace.main.changed, state.selection.changed)
        self.follow(state.worker.changed, state.worker.progressed)

    def refresh(self) -> None:
        if finding := self._findings.chosen:
            self.placeholder.explain(None)
            self.title.say(drawable(sentences.title(finding)))
            self.causes.show_finding(finding)
            self.check_all.setVisible(finding.why.complete and finding.checked < len(finding.words))
        else:
            self.causes.let_go()
            self.placeholder.explain(why_no_finding(self.state))

    def _check_all(self) -> None:
        if finding := self._findings.chosen:
            workspace = self.state.workspace
            workspace.ask(
                workspace.main, replace(self._findings.question, check=len(finding.words))
            )
