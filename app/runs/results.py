"""What the model predicted, and what steering found. Plain data, which needs no model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.experiments import Effect
from heedmap.engine.generation import Choice
from heedmap.text.conversation import Spans

Unit = Literal["word", "sentence", "token"]
Method = Literal["delete", "hide"]  # hidden tokens keep their places, and no other reads them
Verdict = Literal["strong", "weak", "unclear"]
HeadRole = Literal["previous-token", "duplicate-token", "induction", "sink"]

FLOOR_PER_ROOT_TOKEN = 0.2
# Both are from the calibration halves of benchmarks.faithfulness.
STRONG_FLOORS = 3.5
STRONG_FLOORS_HIDDEN_FROM_ONE_TOKEN = 1.3
NEAR_TIE = 0.15  # nats between the two likeliest tokens


@dataclass(frozen=True, eq=False)
class Removal:
    """A part of the prompt, and what happens to the answer without it."""

    text: str
    spans: Spans  # a group has several, all in one message
    attention: float
    effect: Effect | None = None  # None: not measured alone
    deep: float | None = None
    moves_sink: bool = False  # it holds the first token, whose role passes to the next
    deep_per_token: Floats | None = None  # these add up to `deep`

    @property
    def message(self) -> int:
        return self.spans[0].message

    @property
    def kl(self) -> float | None:
        return self.effect.total if self.effect else None

    def overlaps(self, message: int | None, start: int, end: int) -> bool:
        return any(at == message and start < b and a < end for at, a, b in self.spans)


@dataclass(frozen=True, eq=False)
class Control:
    """A cosmetic edit. What it does to the answer is noise."""

    edit: str
    effect: Effect


@dataclass(frozen=True)
class DeepFit:
    subsets: int
    held_out: int
    r_squared: float  # both on the held-out subsets
    spearman: float

    def __str__(self) -> str:
        return (
            f"fitted {self.subsets} subsets, and predicts {self.held_out} others with "
            f"R² {self.r_squared:.2f} and rank agreement {self.spearman:.2f}"
        )


@dataclass(frozen=True, eq=False)
class Steering:
    unit: Unit
    words: tuple[Removal, ...]  # of every message, in order
    sentences: tuple[Removal, ...] = ()
    groups: tuple[Removal, ...] = ()
    phrases: tuple[Removal, ...] = ()
    controls: tuple[Control, ...] = ()
    deep: DeepFit | None = None
    complete: bool = False
    method: Method = "delete"

    @property
    def removals(self) -> tuple[Removal, ...]:
        return self.words + self.groups + self.phrases + self.sentences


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

    def report(self) -> dict[str, object]:
        top = zip(self.choice.top_ids, self.top_texts, self.choice.top_logprobs, strict=True)
        listed = [{"id": token, "text": text, "logprob": logprob} for token, text, logprob in top]
        return {"logprob": self.choice.logprob, "top": listed}


def noise_floor(controls: tuple[Control, ...], chosen: list[int]) -> float:
    """The KL below which an effect cannot be told from noise.

    For these answer tokens: the controls' median, or a bound that grows with their count.
    """
    shifts = [control.effect.kl[chosen].sum() for control in controls]
    return max(float(np.median(shifts or [0])), FLOOR_PER_ROOT_TOKEN * len(chosen) ** 0.5)


def strong_floors(method: Method, tokens: int) -> float:
    """How many noise floors make an effect strong.

    Over few answer tokens a hidden filler word seldom passes the floor, so less is asked.
    """
    if method == "delete":
        return STRONG_FLOORS
    return float(min(STRONG_FLOORS, STRONG_FLOORS_HIDDEN_FROM_ONE_TOKEN * tokens**0.25))


def verdict(kl: float, floor: float, strong_from: float) -> Verdict:
    """Judge an effect against the noise floor.

    Never "no effect": below the floor, an effect only cannot be told from noise.
    """
    if kl >= strong_from:
        return "strong"
    return "weak" if kl >= floor else "unclear"
