"""A real window with settings of its own, for the scripts in this folder to drive."""

import gc
import sys
import tempfile
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QEventLoop, QPointF, Qt, QTimer
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.ui.application import share_the_interpreter
from heedmap.ui.window import Window
from heedmap.ui.window_state import WindowState

_TOWNS = ("Avel", "Borin", "Corro", "Dunmar", "Elsby", "Farrow", "Glen", "Holm", "Isley", "Jarn")
_GOODS = ("salt", "wool", "honey", "timber", "glass", "cheese", "rope")


class Stage:
    def __init__(self, size: tuple[int, int] = (1440, 900), **model: str) -> None:
        self.application = QApplication.instance() or QApplication(sys.argv[:1])
        self._collector = share_the_interpreter()
        self._folder = tempfile.TemporaryDirectory()
        self.state = WindowState(Path(self._folder.name) / "settings.json", **model)
        self.workspace, self.selection = self.state.workspace, self.state.selection
        self.window = Window(self.state)
        self.window.resize(*size)
        self.window.show()
        gc.freeze()

    def __enter__(self) -> "Stage":
        return self

    def __exit__(self, *_: object) -> None:
        self.window.shut_down()
        self._folder.cleanup()

    def wait(self, milliseconds: float) -> None:
        loop = QEventLoop()
        QTimer.singleShot(round(milliseconds), loop.quit)
        loop.exec()

    def until(self, condition: Callable[[], object], every: float = 20) -> None:
        while not condition():
            self.wait(every)

    def settle(self) -> None:
        """Until all work is done. Work that waits for a click gets it."""
        for _ in range(3):
            self.until(lambda: self.state.idle)
            self.go_ahead()
            self.wait(30)

    def go_ahead(self) -> None:
        """Give work that waits its click, and end the script if any has failed."""
        for key, status in list(self.state.worker.set_aside.items()):
            if status.state == "failed":
                raise SystemExit(status.error)
            if status.state == "waiting":
                self.workspace.scheduler.go_ahead(key)

    def ask(self, text: str, **settings: Any) -> None:
        self.state.settings.update(**settings)
        self.workspace.use(Conversation.of(text))
        self.settle()

    def long_prompt(self, tokens: int) -> str:
        """The shortest notes that make this many tokens for the model, which must be idle."""
        tokenizer = self.state.worker.model.tokenizer

        def length(asked: int) -> int:
            return len(prompt_ids(tokenizer, Conversation.of(long_prompt(asked))))

        return long_prompt(bisect_left(range(2 * tokens), tokens, key=length))

    def point(self, widget: QAbstractScrollArea, at: QPointF) -> None:
        none, keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
        move = QMouseEvent(QEvent.Type.MouseMove, at, widget.mapToGlobal(at), none, none, keys)
        QApplication.sendEvent(widget.viewport(), move)


def long_prompt(tokens: int) -> str:
    """Made-up trade notes, of about this many of SmolLM2's tokens with its template."""
    notes = [
        f"The town of {_TOWNS[at % 10]} sells {_GOODS[at % 7]} to {_TOWNS[(3 * at + 1) % 10]}."
        for at in range(max(1, round((tokens - 37) / 10.85)))
    ]
    return " ".join(notes) + " What does the first town sell?"
