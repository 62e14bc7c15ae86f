"""What each of the user's actions means for the conversations, the settings and the work to do."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from psygnal import Signal

from heedmap.attention.maps import Target
from heedmap.engine.sampling import Sampling
from heedmap.errors import InputError
from heedmap.explain.calls import find_call
from heedmap.explain.comparison import Comparison, Pair
from heedmap.explain.edits import Method
from heedmap.explain.steering import Steer
from heedmap.explain.two_models import ModelComparison
from heedmap.explain.what_if import WhatIf
from heedmap.explain.why import WhyQuestion
from heedmap.model.config import Head
from heedmap.model.hub import ollama_model
from heedmap.model.ollama import OllamaModel
from heedmap.runs.measurement import Measurement
from heedmap.runs.model import ModelOptions
from heedmap.runs.run import Request, Run
from heedmap.storage.saved import Saved
from heedmap.text.conversation import Conversation, Message
from heedmap.text.ollama import with_defaults, without_defaults
from heedmap.ui.state.active_model import ActiveModel
from heedmap.ui.state.cards import Cards, overwrites
from heedmap.ui.state.held_answer import HeldAnswer
from heedmap.ui.state.loop import Loop, Timer
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.pane import Pane
from heedmap.ui.state.plan import Answer, AnswerKey, MeasurementKey
from heedmap.ui.state.scheduler import Scheduler, Wishes
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.stored import Mode
from heedmap.ui.state.worker import Status, Worker

SETTLE_SECONDS = 4.0  # in typing, before a wording becomes a card
FINDING = "finding"  # the view that is always open in Explore
AFTER_FINDING = "after the finding"  # for long work that must not hold that up
_BLANK = Conversation.of("")


class Workspace:
    changed = Signal()  # the mode, the comparison, the model, the held answer or the heads off

    def __init__(
        self, loop: Loop, settings: Settings, worker: Worker, messages: Notifications
    ) -> None:
        self._settings, self._worker, self._messages = settings, worker, messages
        self.mode: Mode = "explore"
        self.main = Pane("main", 0, settings.values.draft or _BLANK)
        self.sides = Pane("A", 0, _BLANK), Pane("B", 1, _BLANK)
        self.cards = Cards(settings)
        self.heads_off: frozenset[Head] = frozenset()
        worker.asks_first = settings.values.ask_first
        self._held = HeldAnswer(settings, messages)
        self._wanted: dict[str, tuple[Measurement[Any], ...]] = {}
        self._against_precision = worker.choice.precision
        self._compared_from: Conversation | None = None  # what Explore held at the time
        self.models = ActiveModel(loop, settings, worker, messages)
        # The heads that were off and the held tokens, should a new model fail to load.
        self._before_switch = self.heads_off, self._held.ids
        # An opened run's options stand in for the user's until another wording is chosen.
        self._opened_request: Request | None = None
        self._opened_method: Method | None = None
        self._own_framing: Conversation | None = None  # from before a visit to another model
        # The Ollama model whose SYSTEM and MESSAGE the wordings have been given.
        self._defaults_of: OllamaModel | None = None
        with suppress(InputError):
            if settings.values.draft:
                self._defaults_of = ollama_model(settings.values.model.name)
        self._pause = Timer(loop, self.catch_up)
        self._settle = Timer(loop, lambda: self.keep_cards(paused=True))
        self.scheduler = Scheduler(worker, messages, (self.main, *self.sides), self._wishes)
        self.scheduler.compared.connect(self.changed.emit)
        self._held.brought_back.connect(self._explore_again)
        self.models.leaving.connect(self._leave_model)
        self.models.returned.connect(self._return_to_model)
        self.models.changed.connect(self.catch_up)
        worker.loaded.connect(self._take_defaults)
        worker.loaded.connect(self.changed.emit)
        for pane in (self.main, *self.sides):
            pane.changed.connect(partial(self._note_answer, pane))
        self._update()

    @property
    def comparing(self) -> bool:
        return self.mode == "compare"

    @property
    def active(self) -> tuple[Pane, ...]:
        return self.sides if self.comparing else (self.main,)

    @property
    def comparison(self) -> Comparison | ModelComparison | None:
        return self.scheduler.comparison if self.comparing else None

    @property
    def subject(self) -> Saved | None:
        return self.comparison if self.comparing else self.main.run

    @property
    def held(self) -> str | None:
        return None if self.comparing else self._held.text

    @property
    def answer_options(self) -> tuple[int, Sampling]:
        source = self._opened_request or self._settings.values
        return source.max_tokens, source.sampling

    @property
    def method(self) -> Method:
        return self._opened_method or self._settings.values.method

    @property
    def pausing(self) -> bool:
        return self._pause.active

    def is_plain(self, pane: Pane) -> bool:
        """Whether the model continues its text, as one with no chat template always does."""
        return pane.conversation.raw or not self._worker.chats

    def status(self, pane: Pane, measurement: Measurement[Any] | None = None) -> Status:
        """Where a measurement stands or, with none, the answer."""
        return self._worker.status(
            MeasurementKey(pane.key, measurement) if measurement else pane.key
        )

    # Conversations

    def edit(self, pane: Pane, conversation: Conversation) -> None:
        if overwrites(pane.conversation, conversation):
            self.cards.add(pane.conversation)
        elif not self._settle.active:  # such as a draft from the last start
            self.cards.add(pane.conversation, paused=True)
        for each in self._sharing(pane):
            each.conversation = conversation
        self._messages.dismiss_tip()
        self._settle.start(SETTLE_SECONDS)
        self._after_typing(pane)

    def reply(self, text: str) -> None:
        """Make the answer a turn, and go on with this message: after a call, the tool's result.

        As in any chat, reasoning is kept only for as long as the model is calling tools.
        """
        asked, run = self.main.conversation, self.main.run
        answer = self.held if self.held is not None else run.answer if run else ""
        turns = [Message("assistant", answer), Message("user", text)]
        if run and run.answer == answer:
            turns[0] = Message("assistant", run.reply)
            if call := find_call(run):
                thought = [Message("reasoning", run.reasoning)] if run.reasoning else []
                turns = [*thought, turns[0], Message("tool", text, call.tool)]
        self._held.write(None)
        self.use(replace(asked, messages=(*asked.messages, *turns)))

    def use(self, conversation: Conversation, max_tokens: int | None = None) -> None:
        """Explore another wording. The one that it replaces stays as a card."""
        self._turn_to(conversation, max_tokens=max_tokens)
        self.catch_up()

    def start_over(self) -> None:
        """A blank message under the same instructions."""
        asked = self.main.conversation
        self.start_afresh()
        self.use(replace(asked, messages=_BLANK.messages).with_system(asked.system))

    def join_turns(self, pane: Pane) -> None:
        before = pane.conversation
        text = "\n\n".join(message.content for message in before.with_system(None).messages)
        self.cards.add(before)
        self.edit(
            pane, replace(before, messages=(Message("user", text),)).with_system(before.system)
        )
        self.catch_up()

    def compare(self, a: Conversation, b: Conversation) -> None:
        self._turn_to(a, b)
        self.catch_up()

    def compare_against(self, name: str | None) -> None:
        """Give side B a model of its own, and A's prompt. None brings back A's model."""
        self._worker.against = None if name == self._worker.model_name else name
        self._against_precision = self._worker.choice.precision
        a, b = (pane.conversation for pane in self.sides)
        self.compare(a, a if self._worker.against else b)

    def put_on_side(self, side: Pane, wording: Conversation) -> None:
        takers = self._sharing(side)
        self.compare(*(wording if pane in takers else pane.conversation for pane in self.sides))

    def swap_sides(self) -> None:
        if self.comparing:
            self.compare(*(pane.conversation for pane in reversed(self.sides)))

    def set_mode(self, mode: Mode) -> None:
        explored, (a, b) = self.main.conversation, (pane.conversation for pane in self.sides)
        if mode == "compare" and explored in (a, b, self._compared_from):
            self.compare(a, b)
        elif mode == "compare":
            self.compare(explored, self.cards.other_than(explored) or explored)
        elif mode == "explore":
            self.use(a if self.comparing and not explored.text.strip() else explored)
        else:
            self._messages.dismiss_tip()
            self.mode = mode
            self.catch_up()

    def set_template(self, raw: bool, own_system: bool) -> None:
        """For the wordings in view. Raw keeps a system prompt for later; plain chat drops it."""
        for pane in self.active:
            system = pane.conversation.system
            if system and not (raw or own_system):
                self.cards.add(pane.conversation)
            if not raw:
                system = (system or "") if own_system else None
            pane.conversation = replace(pane.conversation.with_system(system), raw=raw)
        self.catch_up()

    def set_thinking(self, on: bool) -> None:
        for pane in self.active:
            pane.conversation = replace(pane.conversation, thinking=on)
        self.catch_up()

    def set_tokens(self, start: bool, special: bool) -> None:
        """How the wordings in view are read as plain text."""
        for pane in self.active:
            pane.conversation = replace(
                pane.conversation, start_token=start, special_tokens=special
            )
        self.catch_up()

    def open(self, subject: Saved, keep_model: bool = False) -> None:
        runs = (subject,) if isinstance(subject, Run) else (subject.a, subject.b)
        first = runs[0]
        self._turn_to(*(run.request.conversation for run in runs))
        self._worker.notice_new_files()
        if not keep_model:
            self._own_framing = None
            self.models.borrow(first.model)
        if isinstance(subject, Pair):
            other = subject.b.model
            self._worker.against = other.name if isinstance(subject, ModelComparison) else None
            self._against_precision = other.precision
        self._opened_request, self.heads_off = first.request, first.request.heads_off
        asked = first.newest(WhyQuestion.name) or first.newest(Steer.name)
        self._opened_method = asked.method if isinstance(asked, WhyQuestion | Steer) else None
        if isinstance(subject, Run) and subject.stop == "given":
            self._held.take(subject)
        elif isinstance(subject, Run):
            self._held.replace(None)
        self._worker.stop()
        for pane in self.active:
            self.scheduler.forget(self._key(pane))
        for pane, run in zip(self.active, runs, strict=True):
            pane.answer = Answer(self._key(pane), run, opened=True)
        if isinstance(subject, Pair):
            self.scheduler.show_comparison(subject)
        self.catch_up()

    def keep_cards(self, paused: bool = False) -> None:
        for pane in self.active:
            self.cards.add(pane.conversation, paused)

    # Work

    def catch_up(self, confirmed: bool = False) -> None:
        """Answer each wording whose run is missing or stale, then measure what is wanted."""
        self._pause.stop()
        self._messages.dismiss_errors(of_work=True)
        self._worker.notice_new_files()
        self._worker.retry()
        for pane in self.active:
            key = self._key(pane)
            if key != pane.submitted:
                self._worker.make_way()
            pane.submitted = key if pane.conversation.text.strip() or confirmed else None
            if not pane.submitted:
                pane.answer = None
            elif confirmed:
                self._worker.allow(key, confirmed=True)
        self._store_drafts()
        self._settings.saver.now()  # before a driver can crash on the draft
        self._update()

    def run(self) -> None:
        """What the Run button does: it waits for no second click, however long the prompt."""
        self.keep_cards()
        if all(pane.ready for pane in self.active):
            for pane in self.active:
                self.scheduler.forget(pane.key)
        self.catch_up(confirmed=True)

    def stop(self) -> None:
        self._pause.stop()
        self._worker.stop()

    def want(self, view: str, *measurements: Measurement[Any]) -> None:
        """Say what a view of Explore needs while it is open: now, and after every edit."""
        if self._wanted.get(view, ()) != measurements:
            self._wanted[view] = measurements
            self.scheduler.update()

    def ask(self, pane: Pane, measurement: Measurement[Any]) -> None:
        """Measure what the user has just asked for, ahead of all but the answers."""
        if not pane.ready:
            self.catch_up(confirmed=True)
        pane.submitted = pane.key
        self.scheduler.ask(MeasurementKey(pane.key, measurement))

    # Options

    def configure(self, **changes: Any) -> None:
        """Change settings that shape the answer."""
        self._opened_request = None
        self._settings.update(**changes)
        self.catch_up()

    def set_live(self, on: bool) -> None:
        self._settings.update(live=on)
        if on and any(pane.stale for pane in self.active):
            self.catch_up()

    def set_asking_first(self, on: bool) -> None:
        self._settings.update(ask_first=on)
        self._worker.asks_first = on
        for key, status in list(self._worker.set_aside.items()):
            if status.state == "waiting" and not on:
                self.scheduler.go_ahead(key)

    def set_steering(self, on: bool) -> None:
        self._settings.update(steer=on)
        self.scheduler.update()

    def set_method(self, method: Method) -> None:
        """The answer and the selection stand, and each method keeps its own results."""
        self._opened_method = None
        self._settings.update(method=method)
        self._update()

    def pick_model(self, options: ModelOptions) -> None:
        self._before_switch = self.heads_off, self._held.ids
        if self.models.visiting and (own := self._own_framing):
            for pane in self.active:
                pane.conversation = replace(own, messages=pane.conversation.messages)
        self.models.pick(options)

    def visit_model(
        self, name: str, *conversations: Conversation, max_tokens: int | None = None
    ) -> None:
        """Explore a model such as a snapshot. The user's own comes back with another wording."""
        if not self.models.visiting:
            self._own_framing = self.main.conversation
        self._turn_to(*conversations, max_tokens=max_tokens)
        if (name, "full") != (self._worker.model_name, self._worker.options.precision):
            self.models.visit(replace(self._worker.options, name=name, precision="full"))
        self.catch_up()

    def knock_out(self, heads: Iterable[Head]) -> None:
        if (heads := frozenset(heads)) != self.heads_off:
            self.heads_off = heads
            self.catch_up()

    def toggle_head(self, target: Target) -> None:
        if target.layer is not None and target.head is not None:
            self.knock_out(self.heads_off ^ {(target.layer, target.head)})

    def hold(self, on: bool) -> None:
        main, run, ready = self.main, self.main.run, self.main.ready
        if self.comparing or on == (self.held is not None):
            return
        if on and run:
            self._held.take(run)
        else:
            self._held.replace("" if on else None)
        if main.answer and ready and (on or ready.stop != "given"):
            main.answer = replace(main.answer, key=self._key(main))  # the same answer stands
        self.catch_up()

    def lengthen(self) -> None:
        """Let an answer that was cut short go on, for this wording alone."""
        if run := self.main.ready:
            spent = "max_reasoning" if run.stop == "max_reasoning" else "max_tokens"
            longer: dict[str, Any] = {spent: 2 * getattr(run.request, spent) + 16}
            self._opened_request = replace(run.request, **longer)
            self.catch_up(confirmed=True)

    def hold_text(self, text: str) -> None:
        self._held.replace(text)
        self.catch_up()

    def write_answer(self, text: str) -> None:
        self._held.write(text)
        self._after_typing(self.main)

    def start_afresh(self) -> None:
        """Hold no answer and turn every head on, for a prompt that comes from outside."""
        self.heads_off, self._defaults_of = frozenset(), None
        self._held.replace(None)

    def _sharing(self, pane: Pane) -> tuple[Pane, ...]:
        """Two models share one prompt."""
        return self.sides if self._worker.against and pane in self.sides else (pane,)

    def _key(self, pane: Pane) -> AnswerKey:
        given = self._held.given if pane is self.main else None
        max_tokens, sampling = self.answer_options
        request = Request(pane.conversation, max_tokens, given, sampling, self.heads_off)
        if self._opened_request:
            request = replace(request, max_reasoning=self._opened_request.max_reasoning)
        model, against = self._worker.choice, self._worker.against
        if against and pane is self.sides[1]:
            model = replace(model, name=against, precision=self._against_precision)
        return AnswerKey(model, request, self._worker.edition)

    def _wishes(self) -> Wishes:
        if self.mode != "explore":
            return dict.fromkeys(self.sides, ()) if self.comparing else {}
        run, wishes = self.main.ready, list[Measurement[Any]]()
        if run and run.request.heads_off and run.stop != "given":
            wishes.append(WhatIf.with_heads(frozenset()))
        # A view that the user has opened comes before the finding, which is always wanted.
        wanted = dict(self._wanted)
        last = *wanted.pop(FINDING, ()), *wanted.pop(AFTER_FINDING, ())
        return {self.main: [*wishes, *chain(*wanted.values()), *last]}

    def _update(self) -> None:
        for pane in (self.main, *self.sides):
            pane.key = self._key(pane)
        self.scheduler.update()
        self.changed.emit()

    def _note_answer(self, pane: Pane) -> None:
        if pane.answer and pane.answer.run.done:
            self.cards.note_answer(pane.answer.key.request.conversation, pane.answer.run)

    def _store_drafts(self) -> None:
        compared = tuple(pane.conversation for pane in self.sides) if self.comparing else ()
        self._settings.update(mode=self.mode, draft=self.main.conversation, compared=compared)

    def _after_typing(self, pane: Pane) -> None:
        if self._settings.values.live:
            for each in self._sharing(pane):
                each.submitted = None
            self._pause.start(pane.typing_pause)
        self._store_drafts()
        self._update()

    def _turn_to(self, *conversations: Conversation, max_tokens: int | None = None) -> None:
        self.keep_cards()
        self._messages.dismiss_tip()
        if not set(conversations) & {pane.conversation for pane in self.active}:
            self._opened_request = self._opened_method = None
            self.models.give_back()
        self.mode = "compare" if len(conversations) == 2 else "explore"
        for pane, conversation in zip(self.active, conversations, strict=True):
            pane.conversation = conversation
        if self.comparing:
            self._compared_from = self.main.conversation
        if len(set(conversations)) > 1:  # Two wordings are compared on one model.
            self._worker.against = None
        self.keep_cards()
        if max_tokens:
            self._opened_request = Request(conversations[0], max_tokens)

    def _explore_again(self) -> None:
        self.use(self.main.conversation)

    def _take_defaults(self) -> None:
        """They go into the editor once, so that they can be changed or deleted there."""
        before, model = self._defaults_of, self._worker.files.ollama if self._worker.files else None
        if self.models.visiting or model == before:
            return
        self._defaults_of = model
        for pane in self.active:
            pane.conversation = with_defaults(without_defaults(pane.conversation, before), model)
        self.catch_up()

    def _leave_model(self) -> None:
        self.heads_off, self._held.ids = frozenset(), None

    def _return_to_model(self) -> None:
        self.heads_off, self._held.ids = self._before_switch
