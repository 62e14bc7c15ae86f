"""All the state of one window, wired together and run on Qt's event loop."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from heedmap.figures.view import View
from heedmap.ui.look import Look
from heedmap.ui.qt_loop import QtLoop
from heedmap.ui.state.documents import Documents
from heedmap.ui.state.findings import Findings
from heedmap.ui.state.focus import Focuser
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.pictures import Pictures
from heedmap.ui.state.selection import Selection
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.trials import Trials
from heedmap.ui.state.worker import LOAD, Worker
from heedmap.ui.state.workspace import Workspace


class WindowState:
    def __init__(self, settings_path: Path, **model_overrides: Any) -> None:
        self.loop = loop = QtLoop()
        self.messages = Notifications()
        self.settings = Settings(loop, settings_path, self.messages)
        stored = self.settings.values
        self.look = Look(stored.theme)
        self._choose_look()
        self.selection = Selection(
            View(fold=stored.fold, hide_sinks=stored.hide_sinks, by_value=stored.by_value)
        )
        self.worker = Worker(loop, replace(stored.model, **model_overrides), self.messages)
        self.workspace = Workspace(loop, self.settings, self.worker, self.messages)
        self.focus = Focuser(self.workspace, self.selection)
        self.findings = Findings(
            loop, self.workspace, self.selection, self.focus, self.settings, self.messages
        )
        self.trials = Trials(loop, self.settings, self.workspace, self.worker, self.messages)
        self.pictures = Pictures(loop, self.messages, self.worker)
        self.documents = Documents(loop, self.settings, self.messages)
        self.selection.changed.connect(self._store_view)
        self.settings.changed.connect(self._choose_look)
        self.worker.changed.connect(self._note_gpu)

    @property
    def idle(self) -> bool:
        """Nothing is being worked on, or about to be."""
        busy = self.worker.current or self.workspace.pausing or self.documents.progress
        return not busy and self.pictures.idle and not self.findings.busy

    def close(self) -> bool:
        """Whether every thread has ended."""
        self.workspace.stop()
        self.workspace.keep_cards(paused=True)
        self.trials.close()
        self.settings.close()
        threads = self.worker, self.pictures, self.documents.thread, self.workspace.models
        self.loop.close()
        ended = [each.close() for each in (*threads, self.findings.thread)]
        return all(ended)

    def _choose_look(self) -> None:
        stored = self.settings.values
        self.look.choose(stored.theme, stored.text_size, stored.colours == "viridis")

    def _store_view(self) -> None:
        view = self.selection.pinned
        self.settings.update(fold=view.fold, hide_sinks=view.hide_sinks, by_value=view.by_value)

    def _note_gpu(self) -> None:
        worker = self.worker
        loading = worker.status(LOAD).state == "working" and worker.options.backend in (
            "auto",
            "wgsl",
        )
        self.settings.update(gpu_in_use=worker.info.backend == "wgsl" if worker.info else loading)
