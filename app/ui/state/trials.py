"""Test: the table as it is edited, its replies, and the work that adds to them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar

from psygnal import Signal

from heedmap.errors import HeedmapError, InputError
from heedmap.model import ollama
from heedmap.progress import Reporter
from heedmap.runs.run import DEFAULT_MAX_TOKENS, Request
from heedmap.storage.trial_files import SavedTable
from heedmap.text.conversation import Conversation
from heedmap.text.ollama import with_defaults, without_defaults
from heedmap.trial.inputs import Input, check_count
from heedmap.trial.repair import find_repair
from heedmap.trial.results import WHOLE_ANSWER_TOKENS
from heedmap.trial.rules import rate_rules
from heedmap.trial.seeds import suite_from
from heedmap.trial.shorten import find_shorter
from heedmap.trial.steps import Work, answer_table, carry_out, finished
from heedmap.trial.suite import MOST_WORDINGS, Suite
from heedmap.trial.trial import DEFAULT_REQUEST, Column, Replies, Setup, Trial
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.tables import EMPTY, NEW_NAME, Tables
from heedmap.ui.state.worker import Task, Worker
from heedmap.ui.state.workspace import Workspace

Job = Literal["answers", "rules", "repair", "shorten"]
_Item = TypeVar("_Item")
_OF_A_WORDING: dict[Job, Callable[[Column], Work[Any]]] = {
    "rules": rate_rules,
    "repair": find_repair,
    "shorten": find_shorter,
}


class Trials:
    """Its work comes after all other, so it goes on while one answer is explored."""

    reshaped = Signal()  # the wordings, inputs or checks changed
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
        self.tables = Tables(loop, settings.path.with_name("tables"), messages, self.saved)
        self.trial, self.raw = Trial(EMPTY.suite), False
        self.thinking = False
        self.setup: Setup | None = None  # of the trial's replies
        self.view: Job = "answers"
        self.running: Job | None = None
        self.growing: Replies = {}
        self._chosen: int | None = None  # the wording of the other views; None is the best
        self._earlier: list[tuple[Setup, Replies]] = []  # so that changing options back costs none
        self._results: dict[tuple[Job, str], tuple[int, Any]] = {}  # each after its reply count
        self._key: object = None
        self._edits = 0
        self._undos: list[str] = []
        self._opened = self._from_outside = False
        self._in_view: tuple[Conversation, ...] = ()
        self._explored: set[Conversation] = set()
        self._note_view()
        workspace.scheduler.last_of_all = self._tasks
        workspace.changed.connect(self._note_view)
        worker.loaded.connect(self._adopt_setup)
        worker.changed.connect(self._notice_stop)

    @property
    def suite(self) -> Suite:
        return self.trial.suite

    @property
    def outdated(self) -> bool:
        """Whether the replies come from another model, or other options, than a run would use."""
        made, worker = self.setup, self._worker
        if made is None or not self.trial.replies:
            return False
        if worker.info:
            return not made.matches(worker.info, self._request)
        named = worker.options.name in (None, made.model.name)
        same = named and worker.options.precision == made.model.precision
        return not same or made.request != self._request

    @property
    def column(self) -> Column | None:
        """The wording whose rules, repair and shorter form are shown."""
        trial, at = self.trial, self._chosen
        chosen = self.suite.wordings[at : at + 1] if at is not None else ()
        usable = [trial.columns[wording] for wording in chosen if wording in trial.columns]
        return usable[0] if usable else trial.best if trial.columns else None

    def result(self, job: Job) -> Any:
        """None until every reply that it needs is there."""
        column = self.column
        if column is None or not self.suite.inputs:
            return None
        if job == "answers":
            return all(each.tally().done for each in self.trial.columns.values()) or None
        count, found = self._results.get((job, column.wording), (-1, None))
        if found is None and count != len(self.trial.replies) and self.running != job:
            found = finished(self.trial, _OF_A_WORDING[job](column))
            self._results[job, column.wording] = len(self.trial.replies), found
        return found

    def saved(self) -> SavedTable:
        return SavedTable(self.suite, self.raw, self.setup, self.trial.replies)

    # Tables

    def enter(self) -> None:
        """The mode is shown. Until a table is the user's own, it holds what they last looked at."""
        if not self._opened:
            self._opened = True
            self._show(self.tables.open_last())
        blank = not (self.suite.inputs or any(map(str.strip, self.suite.wordings)))
        if (blank or self._from_outside) and (seen := self._seen_suite).wordings:
            self._borrow(seen, self._in_view[0])

    @property
    def offered(self) -> Suite | None:
        """What Explore or Compare holds, if the table lacks it."""
        seen = self._seen_suite
        new = tuple(each for each in seen.wordings if each not in self.suite.wordings)
        return replace(seen, wordings=new) if new else None

    def take_offered(self) -> None:
        if offered := self.offered:
            for wording in offered.wordings:
                self.add_wording(wording)
            if not self.suite.inputs:
                self.add_inputs(offered.inputs)

    def test_rules(self, prompt: Conversation) -> None:
        """Explore's "Which of them work?": the rules of one prompt, in a table of its own."""
        suite = suite_from([prompt])
        if not suite.inputs:
            self._messages.notice("Ask a question first. The rules are tested on its answer.")
        elif self._attempt(partial(self.tables.begin, "From Explore")):
            self._opened = True
            self._explored.discard(prompt)
            self._borrow(suite, prompt)
            self._workspace.set_mode("try")
            self.choose("rules")
            self.run()

    def open_table(self, name: str) -> None:
        if name != self.tables.name or not self.tables.has_file:
            self._attempt(lambda: self._show(self.tables.open(name)))

    def new_table(self, table: SavedTable = EMPTY, name: str = NEW_NAME) -> None:
        def begin() -> None:
            self.tables.begin(name)
            self._show(table)
            if table is not EMPTY:
                self._keep()

        self._attempt(begin)

    def rename_table(self, name: str) -> None:
        self._attempt(partial(self.tables.rename, name))
        self.changed.emit()

    def delete_table(self) -> None:
        name, table = self.tables.name, self.saved()
        self.tables.delete()
        self._show(EMPTY)
        self._messages.notice(
            f"“{name}” was deleted.", ("Undo", partial(self.new_table, table, name))
        )

    # Editing

    def set_wording(self, index: int, text: str) -> None:
        self.stop()  # or each keystroke would be answered
        self._edit(wordings=_spliced(self.suite.wordings, index, 1, [text]))

    def add_wording(self, text: str = "") -> None:
        """Text goes into the first blank column, if there is one."""
        wordings = self.suite.wordings
        blank = (at for at, wording in enumerate(wordings) if text and not wording.strip())
        if (index := next(blank, len(wordings))) < MOST_WORDINGS:
            self._edit(wordings=_spliced(wordings, index, 1, [text]))
        else:
            self._messages.error(f"A table holds {MOST_WORDINGS} wordings. Remove one first.")

    def remove_wording(self, index: int) -> None:
        def undo() -> None:
            self._edit(wordings=_spliced(self.suite.wordings, index, 0, [wording]))

        if (wording := self.suite.wordings[index]).strip():
            self._offer_undo(f"Wording {index + 1} was removed.", undo)
        self._chosen = None
        self._edit(wordings=_spliced(self.suite.wordings, index, 1, []) or ("",))

    def set_input(self, index: int, given: Input) -> None:
        """An index past the last adds one."""
        if not given.blank:
            self._edit(inputs=_spliced(self.suite.inputs, index, 1, [given]))
        elif index < len(self.suite.inputs):
            self.remove_inputs([index])

    def set_expected(self, texts: dict[int, str]) -> None:
        """By row."""
        old = self.suite.inputs
        new = [replace(i, expect=texts[at]) if at in texts else i for at, i in enumerate(old)]
        lost = {
            id(b): (b, a) for a, b in zip(old, new, strict=True) if a.expect not in ("", b.expect)
        }

        def undo() -> None:
            self._edit(inputs=tuple(lost.get(id(i), (i, i))[1] for i in self.suite.inputs))

        if lost:
            self._offer_undo(f"{_these(len(lost), 'expected text')} replaced.", undo)
        self._edit(inputs=tuple(new))

    def add_inputs(self, added: Iterable[Input]) -> None:
        inputs = (*self.suite.inputs, *added)
        if self._attempt(partial(check_count, len(inputs), "With these, the table")):
            self._edit(inputs=inputs)

    def remove_inputs(self, indexes: Iterable[int]) -> None:
        inputs = self.suite.inputs
        gone = {at: inputs[at] for at in sorted(set(indexes)) if 0 <= at < len(inputs)}

        def undo() -> None:
            """Into their old places, among whatever is there by now."""
            restored, others = list[Input](), iter(self.suite.inputs)
            for at, given in gone.items():
                restored += (
                    each for _, each in zip(range(at - len(restored)), others, strict=False)
                )
                restored.append(given)
            self._edit(inputs=(*restored, *others))

        if gone:
            self._offer_undo(f"{_these(len(gone), 'input')} removed.", undo)
            self._edit(inputs=tuple(given for at, given in enumerate(inputs) if at not in gone))

    def set_checks(self, checks: Sequence[str]) -> None:
        self._edit(checks=tuple(checks))

    def set_rule_check(self, sentence: str, check: str) -> None:
        self._edit(rule_checks={**self.suite.rule_checks, sentence: check})

    def set_thinking(self, on: bool) -> None:
        self.thinking = on
        self._edit()

    def set_raw(self, raw: bool) -> None:
        self.raw = raw
        self._edit()

    def choose(self, view: Job | None = None, wording: int | None = None) -> None:
        if wording is not None and self.running != "answers":
            self.stop()
        self.view, self._chosen = view or self.view, self._chosen if wording is None else wording
        self.changed.emit()

    # Work

    def run(self) -> None:
        """Answer what the present view lacks."""
        if fault := self.suite.check_fault:
            self._messages.error(fault, of_work=True)
        elif (column := self.column) and self.suite.inputs:
            if self.view != "answers":
                self._chosen = self.suite.wordings.index(column.wording)
            self.running, self._key = self.view, None
            self._workspace.catch_up()
            self.changed.emit()

    def stop(self) -> None:
        if self.running:
            self._end()
            self._workspace.scheduler.update()

    def explore(self, *prompts: Conversation) -> None:
        """One in Explore, or two in Compare. Heads that are off stay off."""
        workspace, heads = self._workspace, self._workspace.heads_off
        self._explored |= set(prompts)
        workspace.start_afresh()
        if len(prompts) == 2:
            workspace.compare(*prompts)
        else:
            workspace.use(prompts[0])
        workspace.knock_out(heads)

    def close(self) -> None:
        self.tables.close()

    def _with_defaults(self, frame: Conversation) -> Conversation:
        """An Ollama model's SYSTEM and MESSAGE, in place of those of the one that ran last."""
        files, last = self._worker.files, self.setup.model.name if self.setup else ""
        if files is None:
            return frame
        if (self.raw or last != files.name) and ollama.TAGGED_NAME.fullmatch(last):
            with suppress(InputError):
                frame = without_defaults(frame, ollama.find(last))
        return with_defaults(frame, files.ollama)

    @property
    def _request(self) -> Request:
        values, made = self._settings.values, self.setup.request if self.setup else DEFAULT_REQUEST
        # Left automatic, the length stays what it was, unless that was short on purpose.
        kept = self.setup and made.max_tokens >= DEFAULT_MAX_TOKENS
        return replace(
            made,
            conversation=self._with_defaults(
                replace(made.conversation, raw=self.raw, thinking=self.thinking)
            ),
            max_tokens=values.max_tokens or (made.max_tokens if kept else WHOLE_ANSWER_TOKENS),
            sampling=values.sampling,
            heads_off=self._workspace.heads_off,
        )

    @property
    def _seen_suite(self) -> Suite:
        return suite_from([each for each in self._in_view if each not in self._explored])

    def _note_view(self) -> None:
        if self._workspace.mode in ("explore", "compare"):
            self._in_view = tuple(pane.conversation for pane in self._workspace.active)

    def _attempt(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except HeedmapError as error:
            self._messages.error(str(error))
            return False
        return True

    def _show(self, table: SavedTable) -> None:
        self._from_outside = True  # so that stopping saves nothing under the new table's name
        self.stop()
        while self._undos:
            self._messages.withdraw(self._undos.pop())
        self.raw, self.setup, self._earlier = table.raw, table.setup, []
        self.thinking = table.setup is not None and table.setup.request.conversation.thinking
        self._chosen, self._from_outside = None, False
        self._rebuild(
            replace(table.suite, wordings=table.suite.wordings or ("",)), {**table.replies}
        )

    def _borrow(self, suite: Suite, prompt: Conversation) -> None:
        """It becomes the user's own, and is saved, once they edit it."""
        suite = replace(suite, wordings=(*suite.wordings, "")[:2])
        if suite != self.suite or not self._from_outside:
            self._show(SavedTable(suite, prompt.raw))
        self._from_outside = True

    def _edit(self, **changes: Any) -> None:
        """Replies stay for as long as the table is open, so that an edit can be taken back."""
        self._edits, self._from_outside = self._edits + 1, False
        self._rebuild(replace(self.suite, **changes), self.trial.replies)
        self._keep()
        if self.running:
            self._workspace.scheduler.update()

    def _rebuild(self, suite: Suite, replies: Replies) -> None:
        request = self.setup.request if self.setup and replies else self._request
        same = replies is self.trial.replies and request == self.trial.request
        self.trial = self.trial.with_suite(suite) if same else Trial(suite, request, replies)
        self._results = {}
        self.reshaped.emit()
        self.changed.emit()

    def _keep(self, can_wait: bool = False) -> None:
        if not self._from_outside:
            self.tables.keep(can_wait)
        self.changed.emit()

    def _offer_undo(self, text: str, undo: Callable[[], None]) -> None:
        """A second notice with the same words would take the first one's place, and its Undo."""
        shown = {message.text for message in self._messages.shown}
        while text in shown:
            text += "\u00a0"
        self._undos.append(text)
        self._messages.notice(text, ("Undo", undo))

    def _adopt_setup(self) -> None:
        info, request = self._worker.info, self._request
        if not self.running or info is None:
            return
        if self.setup and self.setup.matches(info, request) and self.trial.request == request:
            return
        known = [(self.setup, self.trial.replies), *self._earlier] if self.setup else self._earlier
        self._earlier = [each for each in known if not each[0].matches(info, request)]
        replies = next((found for setup, found in known if setup.matches(info, request)), {})
        self.setup = Setup(info, request)
        self._rebuild(self.suite, replies)

    def _tasks(self) -> list[Task[object]]:
        self._adopt_setup()
        job, column, worker = self.running, self.column if self.running else None, self._worker
        if job is None or column is None:
            self._end()
            return []
        wording = "" if job == "answers" else column.wording
        self._key = key = job, wording, self._edits, self._request, worker.choice, worker.edition

        def work(reporter: Reporter) -> Iterator[object]:
            # Read now, since the model may have been loaded only for this task.
            trial, setup = self.trial, self.setup
            if not (setup and setup.matches(worker.model.info, trial.request)):
                raise InputError("The model changed. Run the table again.")
            if job == "answers":
                growing = self.growing
                yield from carry_out(worker.model, trial, answer_table(trial), reporter, growing)
            else:
                find = partial(_OF_A_WORDING[job], Column(trial, wording))
                yield from carry_out(worker.model, trial, find(), reporter)
                yield finished(trial, find())

        def show(result: object) -> None:
            self._results[job, wording] = -1, result
            self._keep(can_wait=True)

        def failed(error: HeedmapError) -> None:
            self._messages.error(str(error), ("Try again", self.run), of_work=True)

        return [Task(key, "Testing", work, show, self._end, failed)]

    def _notice_stop(self) -> None:
        """Stop, Esc and a model that fails to load all set the task aside."""
        if self._key and self._worker.is_set_aside(self._key):
            self._end()

    def _end(self) -> None:
        if self.running:
            self.running, self._key, self.growing = None, None, {}
            self._keep()


def _these(count: int, noun: str) -> str:
    return f"The {noun} was" if count == 1 else f"{count:,} {noun}s were"


def _spliced(items: tuple[_Item, ...], at: int, count: int, new: list[_Item]) -> tuple[_Item, ...]:
    return (*items[:at], *new, *items[at + count :])
