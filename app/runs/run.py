"""A prompt, its answer, and all that has been measured on them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from app.arrays import Floats
from app.engine.activations import Activations
from app.engine.experiments import Base
from app.engine.sampling import GREEDY, Sampling
from app.errors import InputError
from app.model.config import Head
from app.runs.model import ModelInfo
from app.runs.results import Guess, HeadEffects, HeadRoles, Steering, WhatIf
from app.text.chat import Prompt
from app.text.tokenizer import Token

Stop = Literal["end", "max_tokens", "limit", "given"]
DEFAULT_MAX_TOKENS = 48


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    max_tokens: int = DEFAULT_MAX_TOKENS
    answer: str | tuple[int, ...] | None = None  # text or ids to explain, in place of generating
    sampling: Sampling = GREEDY
    heads_off: frozenset[Head] = frozenset()


@dataclass(frozen=True)
class Timing:
    first_token_seconds: float
    tokens_per_second: float | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """Immutable: each new token or measurement makes a new Run with the same `identity`."""

    model: ModelInfo
    request: Request
    tokens: tuple[Token, ...]  # template and prompt, then the answer
    answer: str
    guesses: tuple[Guess, ...]  # one for each answer token
    activations: Activations  # while streaming, the newest token has none yet
    timing: Timing
    sinks: tuple[int, ...]
    stop: Stop | None = None  # None while the answer streams
    newest_read: Floats | None = None  # while streaming: [layer, head, key] for the newest token
    answer_read: Floats | None = None  # once done: [layer, head, key], the answer's mean row
    steering: Steering | None = None
    other_steering: Steering | None = None  # by the method that is not shown; never saved
    heads: HeadEffects | None = None
    roles: HeadRoles | None = None
    lens: tuple[tuple[Guess, ...], ...] | None = None  # [layer][answer token]
    what_ifs: tuple[WhatIf, ...] = ()
    identity: object = field(default_factory=object, repr=False)

    @property
    def done(self) -> bool:
        return self.stop is not None

    @property
    def prompt_length(self) -> int:
        return len(self.tokens) - len(self.guesses)

    @property
    def answer_tokens(self) -> tuple[Token, ...]:
        return self.tokens[self.prompt_length :]

    @property
    def hides_words(self) -> bool:
        return self.steering is not None and self.steering.method == "hide"

    @property
    def logprobs(self) -> Floats:
        return np.array([guess.choice.logprob for guess in self.guesses], np.float32)

    @property
    def base(self) -> Base:
        ids = tuple(token.id for token in self.tokens)
        return Base(ids[: self.prompt_length], ids[self.prompt_length :], self.request.heads_off)


def require_done(run: Run) -> None:
    if not run.done:
        raise InputError("The answer is not finished. Let it finish, or run the prompt again.")
