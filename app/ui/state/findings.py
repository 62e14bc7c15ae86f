"""Keeps asking why for whatever is chosen in Explore, and holds the findings."""

from dataclasses import replace
from typing import Any, NamedTuple

from heedmap.explain.answer_words import AnswerWord
from heedmap.explain.instructions import InstructionsQuestion
from heedmap.explain.why.finding import Finding
from heedmap.explain.why.question import USUAL_CHECKS, WhyQuestion
from heedmap.explain.why.result import Why
from heedmap.runs.measurement import Measurement
from heedmap.runs.run import Run
from heedmap.ui.state.selection import Selection
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.workspace import FINDING, Workspace

WHOLE_ANSWER = WhyQuestion()
INSTRUCTIONS = InstructionsQuestion()


class _LastQuestion(NamedTuple):
    question: WhyQuestion
    opening: tuple[int, ...]  # the answer's ids, up to the last that it asks about


class Findings:
    def __init__(self, workspace: Workspace, selection: Selection, settings: Settings) -> None:
        self._workspace, self._selection, self._settings = workspace, selection, settings
        self._pane = workspace.main
        self._kept: dict[Why, Finding] = {}
        self._first: Measurement[Any] | None = None
        self._started: object = None  # the run for which a first word has been chosen
        self._last: _LastQuestion | None = None
        self._exploring = workspace.mode == "explore"
        self._pane.changed.connect(self._follow_run)
        workspace.changed.connect(self._follow_mode)
        selection.changed.connect(self._wish)
        settings.changed.connect(self._wish)
        self._follow_run()

    @property
    def question(self) -> WhyQuestion:
        view = self._selection.pinned
        return WhyQuestion(view.chosen, view.versus)

    @property
    def chosen(self) -> Finding | None:
        """About the chosen words or, with none, the whole answer."""
        run = self._pane.ready
        why = run.result(self.question) if run else None
        return self._finding(run, why) if run and why else None

    @property
    def fullest(self) -> Finding | None:
        """The one with most reruns. These serve every word of the answer, whatever was asked."""
        run = self._pane.ready
        why = max(_whys(run), key=lambda why: len(why.reruns.edits), default=None)
        return self._finding(run, why) if run and why else None

    def choose(self, tokens: tuple[int, ...], versus: str | None = None) -> None:
        """Ask about these tokens of the answer or, with none, about all of it."""
        if run := self._pane.ready:
            self._started = run.identity
            opening = run.base.answer[: max(tokens, default=-1) + 1]
            self._last = _LastQuestion(WhyQuestion(tokens, versus), opening) if tokens else None
            row = run.row_writing(tokens[0]) if tokens else None
            self._selection.pin(side=0, chosen=tokens, row=row, versus=versus)

    def put_first(self, measurement: Measurement[Any] | None) -> None:
        """For a view that is being watched, after this answer and each next one."""
        self._first = measurement
        self._wish()

    def ask(self) -> None:
        self._workspace.ask(self._pane, self.question)

    def _finding(self, run: Run, why: Why) -> Finding:
        if why not in self._kept:
            self._kept[why] = Finding(run, why)
        return self._kept[why]

    def _wish(self) -> None:
        """The likeliest causes first, then the instructions, and then the other words."""
        questions, conversation = (self.question, WHOLE_ANSWER), self._pane.conversation
        instructed = (conversation.system or "").strip() and not conversation.raw
        order = [
            self._first,
            *(replace(question, check=USUAL_CHECKS) for question in questions),
            INSTRUCTIONS,
            self.question,
        ]
        wishes = [wish for wish in order if wish and (instructed or wish != INSTRUCTIONS)]
        self._workspace.want(FINDING, *(wishes if self._settings.values.steer else ()))

    def _follow_mode(self) -> None:
        """Another mode takes the selection, so the word is chosen again on the way back."""
        if self._exploring != (self._workspace.mode == "explore"):
            self._exploring, self._started = not self._exploring, None
            self._follow_run()

    def _follow_run(self) -> None:
        run = self._pane.ready
        self._kept = {why: self._kept[why] for why in _whys(run) if why in self._kept}
        exploring = self._exploring and self._workspace.mode == "explore"
        if run and exploring and self._started is not run.identity:
            self._choose_first(run)
        self._wish()

    def _choose_first(self, run: Run) -> None:
        """Once for each answer, as soon as enough is known, and never over the user's choice."""
        pinned, last, finding = self._selection.pinned, self._last, self.fullest
        unasked = self._settings.values.steer and not self._pane.opened
        saved = [each for each in run.results if isinstance(each, WhyQuestion)]
        if pinned.chosen or pinned.row is not None:
            self._started = run.identity
        elif self._pane.opened and saved and saved[-1].key != WHOLE_ANSWER:
            self.choose(saved[-1].tokens, saved[-1].versus)
        elif last and not self._pane.opened and _opens_with(run, last.opening):
            self.choose(last.question.tokens, last.question.versus)
        elif finding and unasked and (word := _first_word(finding)):
            self.choose(word.tokens)


def _whys(run: Run | None) -> list[Why]:
    return [why for why in run.results.values() if isinstance(why, Why)] if run else []


def _opens_with(run: Run, ids: tuple[int, ...]) -> bool:
    return run.base.answer[: len(ids)] == ids


def _first_word(finding: Finding) -> AnswerWord | None:
    """The most telling decision or, if there is none, any word that has a cause."""
    if not finding.why.complete and finding.checked < USUAL_CHECKS:
        return None
    if finding.decisions:
        return finding.decisions[0].word
    caused = (word for word in finding.answer_words if word.is_content and finding.causes_of(word))
    return next(caused, None) if finding.why.complete else None
