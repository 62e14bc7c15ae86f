"""Try inputs: its wordings, inputs and replies, and the work that fills its cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from psygnal import Signal

from heedmap.errors import HeedmapError
from heedmap.progress import Reporter
from heedmap.runs.run import DEFAULT_MAX_TOKENS, Request
from heedmap.runs.trial import Reply, Trial, TrialCell, stream_reply
from heedmap.text.conversation import Conversation
from heedmap.text.inputs import Input
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Saver, Settings, keep_a_copy
from heedmap.ui.state.stored_trial import Setup, StoredTrial, read_stored_trial, store_trial
from heedmap.ui.state.worker import Task, Worker
from heedmap.ui.state.workspace import Workspace

_Item = TypeVar("_Item")
_SAVING_SECONDS = 0.5
_LABEL = "Trying the inputs"


@dataclass(frozen=True)
class _CellKey:
    cell: TrialCell
    request: Request


class Trials:
    """The table of Try inputs, and the work that fills it.

    Cells are filled after all other work, so they go on while one is explored.
    """

    reshaped = Signal()  # wordings or inputs were edited
    changed = Signal()  # that, or the replies, or whether it runs

    def __init__(
        self,
        loop: Loop,
        settings: Settings,
        workspace: Workspace,
        worker: Worker,
        messages: Notifications,
    ) -> None:
        self._settings, self._workspace = settings, workspace
        self._worker, self._messages = worker, messages
        path = settings.path.with_name("trial.json")
        stored, whole = read_stored_trial(path)
        if not whole:
            keep_a_copy(path, messages)
        self.trial, self.raw, self.setup = stored.trial, stored.raw, stored.setup
        self.cells = self.trial.cells()
        self.running = False
        self.writing: tuple[TrialCell, Reply] | None = (
            None  # the cell under way, and its reply so far
        )
        self._key: _CellKey | None = None
        self._edited = False  # or this window would write over another's table
        self._saver = Saver(
            loop,
            messages,
            _SAVING_SECONDS,
            lambda: StoredTrial(self.trial, self.raw, self.setup),
            lambda stored: store_trial(stored, path) if self._edited else None,
        )
        workspace.scheduler.last_of_all = self._tasks
        worker.changed.connect(self._notice_stop)

    @property
    def outdated(self) -> bool:
        """Whether the replies come from another model, or other options, than a run would use."""
        made, request, worker = self.setup, self._request, self._worker
        if made is None or not self.trial.replies:
            return False
        if worker.info:
            same = made.model.same_weights(worker.info)
        else:
            named = worker.options.name in (None, made.model.name)
            same = named and worker.options.precision == made.model.precision
        return not same or made != Setup(made.model, request.max_tokens, request.sampling, self.raw)

    @property
    def missing(self) -> list[TrialCell]:
        replies = {} if self.outdated else self.trial.replies
        return [cell for cell in self.cells if cell not in replies]

    def conversation(self, cell: TrialCell) -> Conversation:
        return cell.conversation(self._request.conversation)

    def set_wording(self, index: int, text: str) -> None:
        self._reshape(wordings=_with(self.trial.wordings, index, [text]))

    def add_wording(self, text: str = "") -> None:
        """Text goes into the first blank column, if there is one."""
        wordings = self.trial.wordings
        blank = (at for at, wording in enumerate(wordings) if text and not wording.strip())
        self.set_wording(next(blank, len(wordings)), text)

    def remove_wording(self, index: int) -> None:
        if self.trial.wordings[index].strip():
            self._offer_undo("The wording was removed.")
        self._reshape(wordings=_with(self.trial.wordings, index, []) or ("",))

    def set_input(self, index: int, given: Input) -> None:
        """An index past the last adds one."""
        if given.text:
            self._reshape(inputs=_with(self.trial.inputs, index, [given]))
        elif index < len(self.trial.inputs):
            self.remove_inputs([index])

    def set_expected(self, first: int, texts: Sequence[str]) -> None:
        """For the inputs from that one down."""
        expected = dict(enumerate(texts, first))
        inputs = enumerate(self.trial.inputs)
        self._reshape(inputs=tuple(Input(i.text, expected.get(at, i.expect)) for at, i in inputs))

    def add_inputs(self, added: Iterable[Input]) -> None:
        """One that is here already keeps its row, and takes a new expected text."""
        inputs = list(self.trial.inputs)
        rows = {given.text: at for at, given in enumerate(inputs)}
        for given in added:
            if given.text not in rows:
                rows[given.text] = len(inputs)
                inputs.append(given)
            elif given.expect:
                inputs[rows[given.text]] = given
        self._reshape(inputs=tuple(inputs))

    def remove_inputs(self, indexes: Iterable[int]) -> None:
        gone = set(indexes) & set(range(len(self.trial.inputs)))
        if gone:
            what = "The input was" if len(gone) == 1 else f"{len(gone):,} inputs were"
            self._offer_undo(f"{what} removed.")
            kept = (given for at, given in enumerate(self.trial.inputs) if at not in gone)
            self._reshape(inputs=tuple(kept))

    def set_raw(self, raw: bool) -> None:
        self.raw = raw
        self._reshape()

    def run(self) -> None:
        """Fill the cells that are missing or, if none is, all of them afresh."""
        if not self.missing:
            self.trial = replace(self.trial, replies={})
        self.running, self._key = bool(self.cells), None
        self._workspace.catch_up()
        self.changed.emit()

    def stop(self) -> None:
        self._end()
        self._workspace.scheduler.update()

    def explore(self, cell: TrialCell) -> None:
        self._workspace.start_afresh()
        self._workspace.use(self.conversation(cell))

    def close(self) -> None:
        self._saver.close()

    @property
    def _request(self) -> Request:
        values = self._settings.values
        return Request(
            Conversation.of("", self.raw),
            values.max_tokens or DEFAULT_MAX_TOKENS,
            None,
            values.sampling,
        )

    def _reshape(
        self, wordings: tuple[str, ...] | None = None, inputs: tuple[Input, ...] | None = None
    ) -> None:
        """Replies stay for as long as the window does, so that an edit can be taken back."""
        old = self.trial
        self.trial = Trial(
            wordings or old.wordings, old.inputs if inputs is None else inputs, old.replies
        )
        self.cells = self.trial.cells()
        self.reshaped.emit()
        self._keep()
        if self.running:
            self._workspace.scheduler.update()

    def _keep(self) -> None:
        self._edited = True
        self._saver.soon()
        self.changed.emit()

    def _offer_undo(self, text: str) -> None:
        self._messages.notice(
            text, ("Undo", partial(self._reshape, self.trial.wordings, self.trial.inputs))
        )

    def _tasks(self) -> list[Task[tuple[Setup, Reply]]]:
        missing = self.missing if self.running else []
        if not missing:
            self._end()
            return []
        cell, request, worker = missing[0], self._request, self._worker
        done, total = len(self.cells) - len(missing), len(self.cells)
        self._key = _CellKey(cell, request)

        def work(reporter: Reporter) -> Iterator[tuple[Setup, Reply]]:
            reporter.progress(_LABEL, done, total)
            raw = request.conversation.raw
            setup = Setup(worker.model.info, request.max_tokens, request.sampling, raw)
            return ((setup, reply) for reply in stream_reply(worker.model, request, cell, reporter))

        def show(result: tuple[Setup, Reply]) -> None:
            if self.outdated:
                self.trial = replace(self.trial, replies={})
            self.setup, self.writing = result[0], (cell, result[1])
            self.changed.emit()

        def finish() -> None:
            assert self.writing
            self.trial = replace(self.trial, replies={**self.trial.replies, cell: self.writing[1]})
            self.writing = None
            self._keep()
            self._workspace.scheduler.update()

        def failed(error: HeedmapError) -> None:
            self._messages.error(str(error), ("Try again", self.run), of_work=True)

        return [Task(self._key, _LABEL, work, show, finish, failed)]

    def _notice_stop(self) -> None:
        """Stop, Esc and a model that fails to load all set the task aside."""
        if self._key and self._worker.is_set_aside(self._key):
            self._end()

    def _end(self) -> None:
        if self.running:
            self.running, self.writing, self._key = False, None, None
            self.changed.emit()


def _with(items: tuple[_Item, ...], index: int, new: list[_Item]) -> tuple[_Item, ...]:
    return (*items[:index], *new, *items[index + 1 :])
