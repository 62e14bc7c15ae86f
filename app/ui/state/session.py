"""What each of the user's actions means for the wordings, the settings and the runs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QTimer

from app.attention.maps import Target
from app.model.config import Head
from app.model.hub import is_cached
from app.runs.comparison import Comparison
from app.runs.model import ModelInfo, ModelOptions
from app.runs.results import Method
from app.runs.run import Run
from app.text.conversation import Conversation
from app.text.wording import shorten
from app.ui.state.messages import Messages
from app.ui.state.runner import Runner
from app.ui.state.settings import Settings
from app.ui.state.slot import Slot
from app.ui.state.wordings import Wordings
from app.ui.state.worker import Worker

SETTLE_MS = 4000


class Session(Runner):
    def __init__(self, settings: Settings, worker: Worker, messages: Messages) -> None:
        super().__init__(settings, worker, messages)
        self.wordings = Wordings(settings)
        self._own_model: ModelOptions | None = None  # while an opened run's model stands in
        self._settle = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._settle.timeout.connect(lambda: self.keep_wordings(paused=True))

    def edit(self, slot: Slot, prompt: Conversation) -> None:
        slot.prompt = prompt
        self._store_drafts()
        self._messages.dismiss_tip()
        self._settle.start()
        self._after_typing()

    def use(self, prompt: Conversation) -> None:
        """Explore another wording. The one that it replaces stays as a card."""
        self._turn_to((prompt,))
        self.catch_up()

    def compare(self, a: Conversation, b: Conversation) -> None:
        known = {slot.prompt: slot.shown for slot in (self.main, *self.sides) if slot.ready}
        self._worker.drop_all()
        self._turn_to((a, b))
        for slot in self.sides:
            slot.show(*known.get(slot.prompt, (None,)))
        self._set_comparison(None)
        self.catch_up()

    def swap_sides(self) -> None:
        if not self.comparing:
            return
        self._worker.drop_all()
        swapped = [(slot.prompt, slot.shown) for slot in reversed(self.sides)]
        for slot, (prompt, shown) in zip(self.sides, swapped, strict=True):
            slot.prompt = prompt
            slot.show(*shown)
        self._set_comparison(self.comparison and self.comparison.swapped())
        self._store_drafts()
        self.catch_up()

    def run(self) -> None:
        """What the Run button does: it waits for no second click, however long the prompt."""
        self.keep_wordings()
        if all(slot.ready for slot in self.active):
            for slot in self.active:
                slot.made_for = None
        self.catch_up(confirmed=True)

    def configure(self, **changes: Any) -> None:
        """Change settings that shape the answer or its steering."""
        self._borrowed = None
        self._settings.update(**changes)
        self.catch_up()

    def set_template(self, raw: bool, own_system: bool) -> None:
        """For the wordings in view. Raw keeps a system prompt for later; plain chat drops it."""
        for slot in self.active:
            system = slot.prompt.system
            if system and not (raw or own_system):
                self.wordings.add(slot.prompt)
            if not raw:
                system = (system or "") if own_system else None
            slot.prompt = replace(slot.prompt, raw=raw).with_system(system)
        self._store_drafts()
        self.catch_up()

    def set_live(self, on: bool) -> None:
        self._settings.update(live=on)
        if on and any(slot.stale for slot in self.active):
            self.catch_up()

    def set_steering(self, on: bool) -> None:
        self._settings.update(steer=on)
        for slot in self.active if not on else ():
            self._worker.drop(slot.task("steering"))
        self._follow_up()

    def set_method(self, method: Method) -> None:
        """The answer and the selection stand, and each method keeps its own results."""
        changed, self._borrowed_method = method != self.method, None
        self._settings.update(method=method)
        if not changed:
            return
        for slot in self.active:
            self._worker.drop(slot.task("steering"))
            self._worker.drop(slot.task("deep"))
        self._show_method()
        # This is asked for, so an opened run is measured too.
        for slot in self.active if self._settings.values.steer else ():
            if slot.ready and not (steering := self.steering_for(slot)).is_done(slot.ready):
                self.measure(slot, steering)

    def choose_model(self, options: ModelOptions) -> None:
        self._own_model = None
        self._switch_model(options)
        self.catch_up()
        self._worker.load()

    def knock_out(self, heads: Iterable[Head]) -> None:
        if (heads := frozenset(heads)) != self.heads_off:
            self.heads_off = heads
            self.changed.emit()
            self.catch_up()

    def toggle_head(self, target: Target) -> None:
        if target.layer is not None and target.head is not None:
            self.knock_out(self.heads_off ^ {(target.layer, target.head)})

    def hold(self, on: bool) -> None:
        run, ready = self.main.run, self.main.ready
        if self.comparing or on == (self.held is not None):
            return
        if on and run:
            # An unfinished answer may end inside a character, so only its text is held.
            self._set_held(run.answer, run.base.answer if run.done else None)
        else:
            self._set_held("" if on else None)
        if ready and (on or ready.stop != "given"):
            self.main.made_for = self._conditions(self.main)  # the same answer, so it all stands
        self.catch_up()

    def write_answer(self, text: str) -> None:
        self._held_ids = None
        self._settings.update(held_answer=text)
        self._after_typing()

    def start_afresh(self) -> None:
        """No held answer and no head off, for a prompt that comes from outside."""
        self.heads_off = frozenset()
        self._set_held(None)

    def open(self, subject: Run | Comparison, keep_model: bool = False) -> None:
        """Show a saved run. Its model and options stand in until another wording is chosen."""
        runs = (subject,) if isinstance(subject, Run) else (subject.a, subject.b)
        first = runs[0]
        self.stop()
        self._turn_to(tuple(run.request.conversation for run in runs))
        if not keep_model:
            self._borrow_model(first.model)
        self._borrowed, self.heads_off = first.request, first.request.heads_off
        self._borrowed_method = next((run.steering.method for run in runs if run.steering), None)
        if isinstance(subject, Run):
            given = first.stop == "given"
            self._set_held(first.answer if given else None, first.base.answer if given else None)
        for slot, run in zip(self.active, runs, strict=True):
            slot.show(run, self._conditions(slot), opened=True)
        self._reconsider()
        self._set_comparison(None if isinstance(subject, Run) else subject)

    def keep_wordings(self, paused: bool = False) -> None:
        for slot in self.active:
            self.wordings.add(slot.prompt, paused)

    def _turn_to(self, prompts: tuple[Conversation, ...]) -> None:
        self.keep_wordings()
        self._messages.dismiss_tip()
        if not set(prompts) & {slot.prompt for slot in self.active}:
            self._give_back()
        if (len(prompts) == 2) != self.comparing:
            self._worker.drop_all()
            self.comparing = not self.comparing
            self._set_comparison(None)
        for slot, prompt in zip(self.active, prompts, strict=True):
            slot.prompt = prompt
        self._store_drafts()
        self.keep_wordings()

    def _borrow_model(self, made: ModelInfo) -> None:
        worker = self._worker
        if (worker.model_name, worker.options.precision) != (made.name, made.precision):
            if worker.model_name or not is_cached(made.name):
                here = "" if is_cached(made.name) else " It is not on this machine yet."
                self._messages.notice(
                    f"This run was made by {made.name} ({made.precision}). Editing it or "
                    f"measuring more uses that model, until you choose another wording.{here}"
                )
            self._own_model = self._own_model or worker.options
            self._switch_model(replace(worker.options, name=made.name, precision=made.precision))

    def _give_back(self) -> None:
        self._borrowed = self._borrowed_method = None
        if self._own_model:
            self._switch_model(self._own_model)
            self._own_model = None

    def _switch_model(self, options: ModelOptions) -> None:
        if options.name not in (self._worker.options.name, self._worker.model_name):
            self.heads_off, self._held_ids = frozenset(), None
        self._worker.choose(options)
        self.changed.emit()

    def _set_held(self, text: str | None, ids: tuple[int, ...] | None = None) -> None:
        written = None if self._held_ids else self._settings.values.held_answer
        if written and written != text:

            def bring_back() -> None:
                self._set_held(written)
                self.use(self.main.prompt)

            self._messages.notice(
                f"Your own answer was set aside: “{shorten(written, 60)}”",
                ("Bring it back", bring_back),
            )
        self._held_ids = ids
        self._settings.update(held_answer=text)
        self.changed.emit()

    def _store_drafts(self) -> None:
        compared = tuple(slot.prompt for slot in self.sides) if self.comparing else ()
        self._settings.update(draft=self.main.prompt, compared=compared)
