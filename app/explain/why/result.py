"""What `why` measures. Plain numbers: `finding` says what they mean."""

from dataclasses import dataclass, fields

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.explain.why.margin import Margin
from heedmap.text.conversation import Span


@dataclass(frozen=True)
class PromptWord:
    text: str
    message: int
    start: int
    end: int
    relevance: float
    group: int  # the index of its first mention, whatever the letter case

    @property
    def span(self) -> Span:
        return Span(self.message, self.start, self.end)


@dataclass(frozen=True)
class Ablation:
    """What one rerun changed: some words hidden or deleted, or a cosmetic control edit."""

    words: tuple[int, ...] = ()
    deleted: bool = False
    control: str | None = None
    echoes: tuple[tuple[int, ...], ...] = ()  # the answer's own copies, hidden too, by their tokens

    @property
    def mentions(self) -> int:
        return len(self.words) + len(self.echoes)


@dataclass(frozen=True, eq=False)
class Reruns:
    """The answer, read again after each edit."""

    edits: tuple[Ablation, ...]
    margins: Floats  # [edit]
    logprobs: Floats  # [edit, answer token]
    log_odds: Floats  # [edit, answer token]
    top_ids: Ints  # [edit, answer token, guess]
    top_logprobs: Floats  # [edit, answer token, guess]

    def joined(self, more: "Reruns") -> "Reruns":
        arrays = (
            np.concatenate([getattr(self, field.name), getattr(more, field.name)])
            for field in fields(self)[1:]
        )
        return Reruns(self.edits + more.edits, *arrays)

    def only(self, rows: list[int]) -> "Reruns":
        arrays = (getattr(self, field.name)[rows] for field in fields(self)[1:])
        return Reruns(tuple(self.edits[row] for row in rows), *arrays)


@dataclass(frozen=True)
class Replacement:
    """The whole word that the model writes in place of an answer token, after an edit."""

    edit: Ablation
    token: int
    text: str


@dataclass(frozen=True)
class RunnerUp:
    """A likely token in the chosen place, carried on to the end of its word."""

    text: str  # fit to be a question's `versus`
    chance: float  # of its first token
    is_answer: bool


@dataclass(frozen=True, eq=False)
class Why:
    tokens: tuple[int, ...]  # of the answer: those that are explained
    versus: str | None
    margin: Margin
    words: tuple[PromptWord, ...]  # every word of every message, in order
    reruns: Reruns  # the first has no edit at all
    spellings: dict[int, str]  # of each token that wins in a rerun
    cut_off: str = ""  # the rest of the answer's last word, if the answer stops inside it
    runners_up: tuple[RunnerUp, ...] = ()  # where one word is asked about
    replacements: tuple[Replacement, ...] = ()
    complete: bool = False
