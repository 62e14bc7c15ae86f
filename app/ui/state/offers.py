"""“Go ahead” as a message, for long work that has no panel to wait in."""

from app.text.wording import duration
from app.ui.state.messages import Message, Messages
from app.ui.state.worker import Worker


class Offers:
    """Each stands for exactly as long as its task waits."""

    def __init__(self, worker: Worker, messages: Messages) -> None:
        self._worker, self._messages = worker, messages
        self._made: dict[str, Message] = {}
        worker.changed.connect(self._dismiss_moot)

    def make(self, name: str) -> None:
        task, seconds = self._worker.waiting[name]
        text = f"{task.label} will take about {duration(seconds)}."
        go_ahead = "Go ahead", lambda: self._worker.confirm(name)
        self._made[name] = self._messages.offer(text, go_ahead)

    def withdraw(self) -> None:
        for name in list(self._made):
            self._worker.drop(name)

    def _dismiss_moot(self) -> None:
        for name in self._made.keys() - self._worker.waiting.keys():
            self._messages.dismiss(self._made.pop(name))
