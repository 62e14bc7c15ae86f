"""A place for one conversation: its text as typed, and the newest run made from it."""

import math

from psygnal import Signal

from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation
from heedmap.ui.state.plan import Answer, AnswerKey

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.06, 0.35


class Pane:
    changed = Signal()
    key: AnswerKey  # of the conversation as it is typed, under the present model and options

    def __init__(self, name: str, side: int, conversation: Conversation) -> None:
        self.name, self.side, self.conversation = name, side, conversation
        self.submitted: AnswerKey | None = None  # lags behind `key` while the user types
        self.answer: Answer | None = None
        self.stale = False  # the run was made for another key

    @property
    def run(self) -> Run | None:
        return self.answer.run if self.answer else None

    @property
    def opened(self) -> bool:
        return self.answer is not None and self.answer.opened

    @property
    def ready(self) -> Run | None:
        """The run, if more can be measured on it."""
        return self.run if self.run and self.run.done and not self.stale else None

    @property
    def typing_pause(self) -> float:
        """Seconds without a key before a rerun. Where answers come quickly, little is wasted."""
        if not (self.run and self.run.done):
            return _LONGEST_PAUSE
        timing = self.run.timing
        writing = len(self.run.predictions) / (timing.tokens_per_second or math.inf)
        return min(max((timing.first_token_seconds + writing) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
