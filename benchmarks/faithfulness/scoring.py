"""How well each way of ranking words finds the key word, and leaves the fillers alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from app.runs.measurement import Json
from benchmarks.faithfulness.cases import Case

TOP = 3
FILLERS_ALLOWED = 0.05


@dataclass(frozen=True)
class Method:
    name: str
    step: float  # thresholds are multiples of this
    unit: str


METHODS = LENGTH, ATTENTION, ALONE, DEFAULT, DEEP, HIDE = (
    Method("Word length", 1, "characters"),
    Method("Attention", 0.1, "% of attention"),
    Method("Leave-one-out", 0.5, "floors"),
    Method("Leave-one-out with groups (the default)", 0.5, "floors"),
    Method("--deep", 0.5, "floors"),
    Method("--hide", 0.5, "floors"),
)


@dataclass(frozen=True)
class Outcome:
    """One method on one prompt."""

    key: float  # the best score of a mention of the key word, or of its group
    in_top: bool
    fillers: tuple[float, ...]
    strong: float | None = None  # the score from which Heedmap says so


@dataclass(frozen=True)
class Tally:
    prompts: int
    in_top: int
    strong: int
    fillers: int
    strong_fillers: int


def judge(case: Case, scored: Json) -> Outcome:
    """A tie counts against the key word, and a group and each of its words take a place each."""
    parts = scored["parts"]
    # A filler that the prompt repeats is taken at its highest, alone or in its group.
    fillers = tuple(max(score for start, score in parts if start == at) for at in case.fillers)
    key = max(score for start, score in parts if start in case.keys)
    rivals = sum(score >= key for start, score in parts if start not in case.keys)
    return Outcome(key, rivals < TOP, fillers, scored["strong"])


def calibrate(method: Method, outcomes: Sequence[Outcome]) -> float:
    """The lowest threshold at which few enough fillers are strong."""
    fillers = sorted((score for outcome in outcomes for score in outcome.fillers), reverse=True)
    must_stay_under = fillers[int(FILLERS_ALLOWED * len(fillers))]
    return method.step * max(1, math.floor(must_stay_under / method.step) + 1)


def tally(outcomes: Sequence[Outcome], threshold: float | None) -> Tally:
    """With no threshold, by Heedmap's own verdicts."""
    held = [(outcome, threshold or outcome.strong or math.inf) for outcome in outcomes]
    fillers = [score >= strong for outcome, strong in held for score in outcome.fillers]
    return Tally(
        prompts=len(outcomes),
        in_top=sum(outcome.in_top for outcome in outcomes),
        strong=sum(outcome.key >= strong for outcome, strong in held),
        fillers=len(fillers),
        strong_fillers=sum(fillers),
    )


def chance_in_top(words: int, mentions: int) -> float:
    """That a random order puts a mention of the key word in the top three."""
    return 1 - math.comb(words - mentions, TOP) / math.comb(words, TOP)
