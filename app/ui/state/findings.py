"""Keeps asking why for whatever is chosen in Explore, and holds the newest finding."""

from dataclasses import replace
from functools import partial
from typing import cast

from psygnal import Signal

from heedmap.errors import HeedmapError
from heedmap.explain.parts import Parts
from heedmap.explain.point import point_of
from heedmap.explain.what_if import WhatIf, what_ifs
from heedmap.explain.why import TryEdit, WhyQuestion
from heedmap.runs.run import Run
from heedmap.text.conversation import Span, Spans
from heedmap.ui.state.focus import Focuser
from heedmap.ui.state.jobs import Job, JobThread
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.reading import Reading, read_finding
from heedmap.ui.state.selection import Selection
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.workspace import FINDING, Workspace


class Findings:
    changed = Signal()

    def __init__(
        self,
        loop: Loop,
        workspace: Workspace,
        selection: Selection,
        focuser: Focuser,
        settings: Settings,
        messages: Notifications,
    ) -> None:
        self._workspace, self._selection, self._focuser = workspace, selection, focuser
        self._settings, self._messages, self._pane = settings, messages, workspace.main
        self.thread = JobThread(loop, "finding")
        self._last: Reading | None = None
        self.busy = False  # a newer reading is being worked out
        self._being_read: object = None
        self._started: object = None  # the answer for which the first question has been chosen
        self._looked_at: object = None  # likewise, the first head
        # The user's own question, with the answer's ids up to the last that it asks about.
        self._asked: tuple[WhyQuestion, tuple[int, ...]] | None = None
        self._wanted_edit: Spans = ()  # picked, and not sent to the model yet
        self._swap: WhatIf | None = None
        for signal in (self._pane.changed, workspace.changed, selection.changed):
            signal.connect(self._follow)
        self._follow()

    @property
    def question(self) -> WhyQuestion:
        """With no tokens, it is about the answer's point."""
        view, run, method = self._selection.pinned, self._pane.ready, self._workspace.method
        asked = view.chosen, view.versus
        point = point_of(run) if run else None
        for key, why in run.results.items() if run else ():
            fits = isinstance(key, WhyQuestion) and key.method == method and why
            if fits and (why.subject.point, why.subject.versus) == asked:
                return cast(WhyQuestion, key)
        is_point = point and asked == (point.tokens, point.rival)
        return WhyQuestion(method=method) if is_point else WhyQuestion(*asked, method)

    @property
    def wanted(self) -> WhyQuestion:
        """An instruction's fresh answer is written only if it is clicked, or may prove strong."""
        return replace(self.question, instructions=False)

    @property
    def current(self) -> Reading | None:
        """The last reading, if it is of this answer and this question."""
        run, last = self._pane.ready, self._last
        fits = run and last and last.run.identity is run.identity and last.question == self.question
        return last if fits else None

    @property
    def what_if(self) -> WhatIf | None:
        """A change that is no deletion: another word in a cause's place, or every head on."""
        run = self._pane.ready
        if self._selection.pinned.removal or run is None:
            return self._swap if run and self._swap and self._swap.is_done(run) else None
        unasked = (each for each in what_ifs(run) if self._pane.opened or each.edit.kind == "heads")
        return next(reversed(list(unasked)), None)

    def choose(self, tokens: tuple[int, ...], versus: str | None = None) -> None:
        """Ask about these tokens of the answer or, with none, about its point."""
        if run := self._pane.ready:
            opening = run.base.answer[: max(tokens, default=-1) + 1]
            self._asked = (WhyQuestion(tokens, versus), opening) if tokens else None
            self._started = run.identity if tokens else None
            self._pin(run, tokens, versus)

    def pick(self, spans: Spans) -> None:
        """Show what the model writes without this part of the prompt.

        An opened run's model may have to be downloaded, so there it takes a second click.
        """
        only_looks = self._pane.opened and self._selection.pinned.removal != spans
        self._swap, self._wanted_edit = None, () if only_looks else spans
        self._selection.pin(side=0, removal=spans or None, column=None)
        self._try_picked()

    def swap(self, spans: Spans, other: str) -> None:
        """Show what it writes with other words in this part's place."""
        if run := self._pane.ready:
            self._swap = WhatIf.swapping(Parts(run).part(spans), other)
            self._selection.pin(side=0, removal=self._selection.pinned.removal or spans[:1])
            self._workspace.ask(self._pane, self._swap)

    def check_words(self, sentence: Span) -> None:
        self._workspace.ask(self._pane, replace(self.wanted, within=sentence))

    def ask(self) -> None:
        self._workspace.ask(self._pane, self.wanted)

    def _pin(self, run: Run, tokens: tuple[int, ...], versus: str | None) -> None:
        row = run.row_writing(tokens[0]) if tokens else None
        self._selection.pin(side=0, chosen=tokens, row=row, versus=versus)
        self._follow()

    def _follow(self) -> None:
        run = self._pane.ready
        if self._workspace.mode != "explore":
            self._started = None  # Another mode takes the selection.
            return
        if run and self._started is not run.identity:
            self._choose_first(run)
        question, picked = self.question, self._selection.pinned.removal or ()
        self._workspace.want(FINDING, *[self.wanted] * self._settings.values.steer)
        if run and self._being_read != (run, question, picked):
            self._being_read = wanted = run, question, picked
            self.busy = True
            job = Job(
                lambda reporter: [read_finding(run, question, picked, reporter.check)],
                self._show,
                partial(self._end, wanted),
            )
            self.thread.start(job, interrupt=False)

    def _end(self, wanted: object, error: HeedmapError | None) -> None:
        self.busy = wanted is not self._being_read
        if error:
            self._messages.error(str(error))
        self.changed.emit()

    def _show(self, reading: Reading | None) -> None:
        if reading:
            self._last = reading
            if reading.head and self.current and self._looked_at is not reading.run.identity:
                self._looked_at = reading.run.identity
                self._focuser.suggest(reading.head)
            self._try_picked()

    def _try_picked(self) -> None:
        """Its edit takes a word's repeats too, so it is known only once the pick has been read."""
        reading = self.current
        if reading and reading.proof and reading.proof.part.spans == self._wanted_edit:
            self._wanted_edit, edit = (), TryEdit(reading.proof.edit, reading.finding.subject)
            if not (reading.proof.outcome and reading.proof.outcome.fresh):
                self._workspace.ask(self._pane, edit)

    def _choose_first(self, run: Run) -> None:
        """Once for each answer, as soon as enough is known, and never over the user's choice."""
        pinned, point, opened = self._selection.pinned, point_of(run), self._pane.opened
        saved = run.newest(WhyQuestion.name) if opened else None
        if isinstance(saved, WhyQuestion) and (saved.tokens or saved.versus):
            why = run.result(saved)
            first = (why.subject.tokens, saved.versus) if why else None
        elif self._asked and not opened and _opens_with(run, self._asked[1]):
            first = self._asked[0].tokens, self._asked[0].versus
        else:
            first = (point.tokens, point.rival) if point.tokens else None
        if first or pinned.chosen or pinned.row is not None:
            self._started = run.identity
        if first and not (pinned.chosen or pinned.row is not None):
            self._pin(run, *first)


def _opens_with(run: Run, ids: tuple[int, ...]) -> bool:
    return run.base.answer[: len(ids)] == ids
