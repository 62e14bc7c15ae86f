"""The workspace on asyncio's event loop, with no window."""

import asyncio
import time

import pytest

from heedmap.runs.model import Model, ModelOptions
from heedmap.text.conversation import Conversation
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.worker import Worker
from heedmap.ui.state.workspace import Workspace


class Desk:
    def __init__(self, path, model):
        self.loop, self.messages = asyncio.new_event_loop(), Notifications()
        self.settings = Settings(self.loop, path, self.messages)
        self.settings.update(max_tokens=4)
        self.worker = Worker(self.loop, ModelOptions(model, "numpy"), self.messages)
        self.workspace = Workspace(self.loop, self.settings, self.worker, self.messages)
        self.main = self.workspace.main
        self.findings = None
        self.started = []  # the key of each task, as it begins
        self.worker.changed.connect(self._note_task)

    @property
    def run(self):
        return self.main.run

    @property
    def said(self):
        return [message.text for message in self.messages.shown]

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            self.loop.run_until_complete(asyncio.sleep(0.002))

    def settle(self):
        self.until(self._is_idle)
        return self.run

    def use(self, text, **template):
        self.workspace.use(Conversation.of(text, **template))
        return self.settle()

    def take(self, way_out):
        next(act for m in self.messages.shown for name, act in m.ways_out if name == way_out)()
        return self.settle()

    def close(self):
        self.workspace.stop()
        self.settings.close()
        assert self.findings is None or self.findings.thread.close()
        assert self.worker.close() and self.workspace.models.close()
        self.loop.close()

    def _is_idle(self):
        reading = self.findings and self.findings.busy
        return not (self.worker.current or self.workspace.pausing or reading)

    def _note_task(self):
        if self.worker.current and self.started[-1:] != [self.worker.current.key]:
            self.started.append(self.worker.current.key)


@pytest.fixture
def open_desk(tmp_path, tiny_folder):
    desks = []

    def open_one(model=str(tiny_folder)):
        desks.append(Desk(tmp_path / "settings.json", model))
        return desks[-1]

    yield open_one
    for desk in desks:
        desk.close()


@pytest.fixture
def desk(open_desk):
    desk = open_desk()
    desk.use("Name the red fruit, please.")
    desk.started.clear()
    return desk


@pytest.fixture
def slow(monkeypatch):
    """Call it to make every estimate over a minute."""
    return lambda: monkeypatch.setattr(Model, "estimate_seconds", lambda *_, **__: 65.0)
