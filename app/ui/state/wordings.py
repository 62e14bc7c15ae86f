"""The wordings that the user ran or settled on."""

from app.text.conversation import Conversation
from app.ui.state.settings import Settings

_MOST = 200


class Wordings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paused_at: Conversation | None = None

    @property
    def cards(self) -> tuple[Conversation, ...]:
        return self._settings.values.wordings

    def add(self, prompt: Conversation, paused: bool = False) -> None:
        """A card made by a mere pause in typing gives way to the sentence that it grows into."""
        if not paused and prompt == self._paused_at:
            self._paused_at = None
        if not (prompt.text.strip() or prompt.system) or prompt in self.cards:
            return
        unfinished = self._paused_at
        grown = unfinished and prompt.text.startswith(unfinished.text)
        others = [card for card in self.cards if not (grown and card == unfinished)]
        self._paused_at = prompt if paused else None
        self._settings.update(wordings=(prompt, *others)[:_MOST])

    def remove(self, prompt: Conversation) -> None:
        self._settings.update(wordings=tuple(card for card in self.cards if card != prompt))

    def other_than(self, prompt: Conversation) -> Conversation | None:
        return next((card for card in self.cards if card != prompt), None)
