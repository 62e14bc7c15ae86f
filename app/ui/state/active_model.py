"""Which model answers: the one picked, an opened run's, or for want of one the built-in."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from psygnal import Signal

from heedmap.errors import HeedmapError
from heedmap.model import hub
from heedmap.runs.model import ModelInfo, ModelOptions, locate_model, short_name
from heedmap.ui.state.jobs import Job, JobThread
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.worker import LOAD, Worker

_TOY = f"“{hub.BUILT_IN}”, a toy that knows only short stories and a few facts"


class ActiveModel:
    leaving = Signal()  # for a model whose heads and tokens are not this one's
    returned = Signal()  # to the model that worked, since the one picked did not
    changed = Signal()  # what was answered must be answered again
    stood_in = Signal()  # the built-in model took the place of one that is not here

    def __init__(
        self, loop: Loop, settings: Settings, worker: Worker, messages: Notifications
    ) -> None:
        self._settings, self._worker, self._messages = settings, worker, messages
        self._picked: ModelOptions | None = None
        self._working: ModelOptions | None = None  # the last that loaded
        self._own: ModelOptions | None = None  # the user's, while an opened run's stands in
        self._offer: str | None = None  # of the built-in model, during a download
        self._downloads = JobThread(loop, "download")
        worker.loaded.connect(self._note_loaded)
        worker.load_failed.connect(self._recover)
        worker.downloading.connect(self._offer_built_in)
        worker.changed.connect(self._withdraw_offer)

    @property
    def visiting(self) -> bool:
        return self._own is not None

    def pick(self, options: ModelOptions) -> None:
        """It is remembered once it has loaded, so that a slip does not spoil the next start."""
        self._own = None
        self._switch(options)
        self._picked = self._worker.options
        self._start()
        if self._worker.info:
            self._note_loaded()

    def borrow(self, made: ModelInfo) -> None:
        """The model of an opened run stands in for the user's until it is given back."""
        worker, is_here = self._worker, hub.is_cached(made.name)
        if (worker.model_name, worker.options.precision) == (made.name, made.precision):
            return
        if worker.model_name or not is_here:
            self._messages.notice(
                f"This run was made by {made.name} ({made.precision}). Editing it or measuring "
                "more uses that model, until you choose another wording."
                f"{'' if is_here else ' It is not on this machine yet.'}"
            )
        self.visit(replace(worker.options, name=made.name, precision=made.precision))

    def visit(self, options: ModelOptions) -> None:
        """This model answers until the user's is given back."""
        self._own = self._own or self._worker.options
        self._switch(options)

    def give_back(self) -> None:
        if self._own:
            self._switch(self._own)
            self._own = None

    def close(self) -> bool:
        return self._downloads.close()

    def _switch(self, options: ModelOptions) -> None:
        if options.name not in (self._worker.options.name, self._worker.model_name):
            self.leaving.emit()
        self._worker.choose(options)

    def _start(self) -> None:
        self.changed.emit()
        self._worker.load()

    def _note_loaded(self) -> None:
        self._working = self._worker.options
        if self._picked == self._working:
            self._settings.update(model=self._picked)

    def _recover(self, error: HeedmapError) -> None:
        worker, failed = self._worker, self._worker.options
        choose = "Choose a model…", worker.model_wanted.emit
        again: Callable[[], object] = partial(self.pick, failed)
        if self._working and self._working != failed == self._picked:
            worker.choose(self._working)
            self.returned.emit()
            self._start()
            stays = f"{short_name(worker.model_name or '')} stays in use."
            self._messages.error(f"{error} {stays}", ("Try again", again), choose, of_work=True)
        elif failed.name is None and isinstance(error, hub.ModelUnavailable):
            self._stand_in()
            text = f"{error} Until then you have the built-in {_TOY}."
            self._messages.notice(text, ("Try again", again), choose)
        else:
            ways_out = [("Try again", worker.load), choose]
            if isinstance(error, hub.ModelUnavailable) and not (self._working or self._own):
                ways_out.append(("Use the built-in model", self._stand_in))
            self._messages.error(str(error), *ways_out, of_work=True)

    def _stand_in(self) -> None:
        """It is not remembered, so the next start tries the real model again."""
        self._switch(replace(self._worker.options, name=hub.BUILT_IN))
        self.stood_in.emit()
        self._start()

    def _offer_built_in(self, name: str) -> None:
        if not (self._working or self._own):
            self._offer = f"{short_name(name)} is being downloaded. Meanwhile you can try {_TOY}."
            meanwhile = partial(self._download_meanwhile, name)
            self._messages.notice(self._offer, (f"Try {hub.BUILT_IN}", meanwhile))

    def _withdraw_offer(self) -> None:
        if self._offer and self._worker.status(LOAD).state != "working":
            self._messages.withdraw(self._offer)
            self._offer = None

    def _download_meanwhile(self, name: str) -> None:
        wanted = self._worker.options
        use = partial(self.pick, wanted)

        def end(error: HeedmapError | None) -> None:
            if error:
                self._messages.error(str(error), ("Try again", use))
            else:
                self._messages.notice(f"{short_name(name)} is ready.", ("Use it", use))

        self._stand_in()
        fetch = partial(locate_model, replace(wanted, name=name))
        self._downloads.start(Job(lambda reporter: [fetch(reporter)], lambda _: None, end))
