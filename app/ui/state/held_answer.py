"""An answer that is explained as it stands: the model's own, held, or one that the user wrote."""

from functools import partial

from psygnal import Signal

from heedmap.runs.run import Run
from heedmap.text.wording import shorten
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Settings


class HeldAnswer:
    brought_back = Signal()

    def __init__(self, settings: Settings, messages: Notifications) -> None:
        self._settings, self._messages = settings, messages
        self.ids: tuple[int, ...] | None = None  # generated tokens need not re-encode alike

    @property
    def text(self) -> str | None:
        return self._settings.values.held_answer

    @property
    def given(self) -> str | tuple[int, ...] | None:
        """As a request takes it."""
        return None if self.text is None else self.ids or self.text

    def write(self, text: str | None) -> None:
        self.ids = None
        self._settings.update(held_answer=text)

    def take(self, run: Run) -> None:
        """An unfinished answer may end inside a character, so only its text is held."""
        self.replace(run.answer)
        self.ids = run.base.answer if run.done else None

    def replace(self, text: str | None) -> None:
        """What the user wrote is offered back, since nothing else keeps it."""
        written = None if self.ids else self.text
        if written and written != text:
            self._messages.notice(
                f"Your own answer was set aside: “{shorten(written, 60)}”",
                ("Bring it back", partial(self._bring_back, written)),
            )
        self.write(text)

    def _bring_back(self, written: str) -> None:
        self.replace(written)
        self.brought_back.emit()
