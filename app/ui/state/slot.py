"""A place for one wording: its text as typed, and the newest run made from it."""

from PySide6.QtCore import QObject, Signal

from app.measurements.ranking import Ranking, rank
from app.runs.run import Run
from app.text.conversation import Conversation


class Slot(QObject):
    changed = Signal()

    def __init__(self, name: str, side: int, prompt: Conversation) -> None:
        super().__init__()
        self.name, self.side, self.prompt = name, side, prompt
        self.run: Run | None = None
        self.made_for: object = None  # the wording, model and settings that the run answers
        self.stale = False  # they have changed since
        self.opened = False  # the run came from a file, so nothing is measured unasked
        self._ranked: tuple[tuple[object, ...], Ranking] | None = None

    @property
    def ready(self) -> Run | None:
        """The run, if more can be measured on it."""
        return self.run if self.run and self.run.done and not self.stale else None

    def task(self, measurement: str) -> str:
        return f"{self.name}: {measurement}"

    @property
    def shown(self) -> tuple[Run | None, object, bool]:
        """The arguments that make another slot `show` the same."""
        return self.run, self.made_for, self.opened

    def show(
        self, run: Run | None, made_for: object = None, opened: bool = False, stale: bool = False
    ) -> None:
        self.run, self.made_for, self.opened, self.stale = run, made_for, opened, stale
        self.changed.emit()

    def ranking(self, chosen: tuple[int, ...] = ()) -> Ranking:
        """Cached, since several panels ask at every move of the pointer."""
        assert self.run
        chosen = tuple(token for token in chosen if token < len(self.run.predictions))
        key = (self.run.steering, chosen)
        if self._ranked is None or self._ranked[0] != key:
            self._ranked = key, rank(self.run, chosen)
        return self._ranked[1]
