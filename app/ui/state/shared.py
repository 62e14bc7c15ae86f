"""All the state of one window, wired together."""

from dataclasses import replace
from pathlib import Path

from app.figures.view import View
from app.runs.model import ModelOptions
from app.ui.look import Look
from app.ui.state.documents import Documents
from app.ui.state.focus import Focuser
from app.ui.state.messages import Messages
from app.ui.state.pictures import Pictures
from app.ui.state.selection import Selection
from app.ui.state.session import Session
from app.ui.state.settings import Settings
from app.ui.state.worker import LOAD, Worker


class Shared:
    def __init__(self, settings_path: Path, **model_overrides: str) -> None:
        self.messages = Messages()
        self.settings = Settings(settings_path, self.messages)
        stored = self.settings.values
        self.look = Look(stored.theme)
        self.selection = Selection(
            View(fold=stored.fold, hide_sinks=stored.hide_sinks, by_value=stored.by_value)
        )
        self.worker = Worker(replace(stored.model, **model_overrides), self.messages)  # type: ignore[arg-type]
        self.session = Session(self.settings, self.worker, self.messages)
        self.focus = Focuser(self.session, self.selection)
        self.pictures = Pictures(self.messages)
        self.documents = Documents(self.settings, self.messages)
        self._picked: ModelOptions | None = None
        self.selection.changed.connect(self._store_view)
        self.settings.changed.connect(lambda: self.look.choose(self.settings.values.theme))
        self.worker.loaded.connect(self._store_model)
        self.worker.changed.connect(self._note_gpu)

    @property
    def idle(self) -> bool:
        """Nothing is being worked on, or about to be."""
        busy = self.worker.current or self.session.pausing or self.documents.progress
        return not busy and self.pictures.idle

    def pick_model(self, options: ModelOptions) -> None:
        """Remembered once it has loaded, so that a slip does not spoil the next start."""
        self.session.choose_model(options)
        self._picked = self.worker.options
        if self.worker.info:
            self._store_model()

    def close(self) -> bool:
        """Whether every thread has ended."""
        self.session.stop()
        self.session.keep_wordings(paused=True)
        self.settings.close()
        return self.worker.close() & self.pictures.close() & self.documents.lane.close()

    def _store_view(self) -> None:
        view = self.selection.pinned
        self.settings.update(fold=view.fold, hide_sinks=view.hide_sinks, by_value=view.by_value)

    def _store_model(self) -> None:
        if self._picked == self.worker.options:
            self.settings.update(model=self._picked)

    def _note_gpu(self) -> None:
        worker = self.worker
        loading = worker.is_busy_with(LOAD) and worker.options.backend != "numpy"
        self.settings.update(gpu_in_use=worker.info.backend == "wgsl" if worker.info else loading)
