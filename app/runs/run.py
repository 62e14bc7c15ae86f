"""A prompt, its answer, and all that has been measured on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.activations import Activations
from heedmap.engine.experiments import Base
from heedmap.engine.generation import Choice
from heedmap.engine.sampling import GREEDY, Sampling
from heedmap.errors import InputError
from heedmap.model.config import Head
from heedmap.runs.model import ModelInfo
from heedmap.text.answer_text import reply_of
from heedmap.text.chat import unread
from heedmap.text.conversation import Conversation, Spans
from heedmap.text.reasoning import DEFAULT_MAX_REASONING, TAIL, reply_start, split_reasoning
from heedmap.text.tokenizer import Token

if TYPE_CHECKING:
    from heedmap.runs.measurement import Measurement

_Result = TypeVar("_Result")
Stop = Literal["end", "max_tokens", "max_reasoning", "limit", "given"]
DEFAULT_MAX_TOKENS = 48
NEAR_TIE = 0.4  # nats between the two likeliest tokens, such as 40% and 27%


@dataclass(frozen=True)
class Prediction:
    """The model's view of one place in the answer, with its likeliest tokens spelled out."""

    choice: Choice
    top_texts: tuple[str, ...]

    @property
    def near_tie(self) -> bool:
        """So close a call that rounding, or a cosmetic edit, could turn it."""
        first, second, *_ = self.choice.top_logprobs
        return first - second < NEAR_TIE


@dataclass(frozen=True)
class Request:
    conversation: Conversation
    max_tokens: int = DEFAULT_MAX_TOKENS
    answer: str | tuple[int, ...] | None = None  # text or ids to explain, in place of generating
    sampling: Sampling = GREEDY
    heads_off: frozenset[Head] = frozenset()
    max_reasoning: int = DEFAULT_MAX_REASONING  # tokens, which do not count towards `max_tokens`


@dataclass(frozen=True)
class Timing:
    first_token_seconds: float
    tokens_per_second: float | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """A prompt's answer, and all that has been measured on it.

    Immutable: each new token or measurement makes a new Run with the same `identity`.
    """

    model: ModelInfo
    request: Request
    tokens: tuple[Token, ...]  # template and prompt, then the answer
    answer: str  # all that the model wrote: any reasoning, and then its reply
    predictions: tuple[Prediction, ...]  # one for each answer token
    activations: Activations  # while streaming, the newest token has none yet
    timing: Timing
    sinks: tuple[int, ...]
    stop: Stop | None = None  # None while the answer streams
    # Both are [softmax layer, head, key]: shares of attention, which recurrent layers do not have.
    newest_read: Floats | None = None  # while streaming: the newest token's row
    answer_read: Floats | None = None  # once done: the answer's mean row
    # Newest last. None stands for a result that is shown, but not measured yet.
    results: Mapping["Measurement[Any]", Any] = field(default_factory=dict)
    identity: object = field(default_factory=object, repr=False)

    def result(self, measurement: "Measurement[_Result]") -> _Result | None:
        return self.results.get(measurement.key)

    def with_result(self, measurement: "Measurement[_Result]", result: _Result | None) -> "Run":
        key = measurement.key
        others = {other: kept for other, kept in self.results.items() if other != key}
        return replace(self, results=others | {key: result})

    def newest(self, name: str) -> "Measurement[Any] | None":
        """Of the measurements with this name, the one that JSON and figures show."""
        return next((key for key in reversed(list(self.results)) if key.name == name), None)

    def showing(self, measurement: "Measurement[Any]") -> "Run":
        """With this one as the newest of its name. Those with other parameters are kept."""
        if self.newest(measurement.key.name) == measurement.key:
            return self
        return self.with_result(measurement, self.result(measurement))

    @property
    def done(self) -> bool:
        return self.stop is not None

    @property
    def prompt_length(self) -> int:
        return len(self.tokens) - len(self.predictions)

    @property
    def answer_tokens(self) -> tuple[Token, ...]:
        return self.tokens[self.prompt_length :]

    @cached_property
    def reply_start(self) -> int:
        """The first answer token after any reasoning. While that goes on, there is none yet."""
        return reply_start(self._prompt_end, [token.text for token in self.answer_tokens])

    @property
    def reasoning(self) -> str | None:
        split = split_reasoning("".join(self._prompt_end), self.answer)
        return split.reasoning if split else None

    @property
    def reply(self) -> str:
        """The answer without its reasoning."""
        return reply_of(self.answer, self.answer_tokens, self.reply_start)

    @cached_property
    def unread(self) -> Spans:
        """What the chat template dropped or rewrote."""
        return unread(self.request.conversation, self.tokens[: self.prompt_length])

    @property
    def _prompt_end(self) -> list[str]:
        return [token.text for token in self.tokens[: self.prompt_length][-TAIL:]]

    def row_writing(self, token: int) -> int:
        """The row of a map that writes this token of the answer: that of the token before it."""
        return self.prompt_length + token - 1

    @property
    def logprobs(self) -> Floats:
        return np.array([each.choice.logprob for each in self.predictions], np.float32)

    @property
    def base(self) -> Base:
        ids = tuple(token.id for token in self.tokens)
        return Base(ids[: self.prompt_length], ids[self.prompt_length :], self.request.heads_off)


def require_done(run: Run) -> None:
    if not run.done:
        raise InputError("The answer is not finished. Let it finish, or run the prompt again.")
