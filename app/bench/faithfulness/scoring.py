"""How well each way of ranking words finds the key word, and leaves the fillers alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from app.analysis.report import Json
from app.bench.faithfulness.cases import Case

TOP = 3
FILLERS_ALLOWED = 0.05


@dataclass(frozen=True)
class Method:
    name: str
    score: Callable[[Json, float], float]  # of a word or a group, given the prompt's noise floor
    step: float  # thresholds are multiples of this
    unit: str
    groups: bool = False


def _in_floors(part: Json, floor: float) -> float:
    return float(part["kl"] / floor)


DEFAULT = Method("Leave-one-out with groups (the default)", _in_floors, 0.5, "floors", groups=True)
METHODS = (
    Method("Word length", lambda word, _: len(word["text"]), 1, "characters"),
    Method("Attention", lambda word, _: 100 * word["attention"], 0.1, "% of attention"),
    Method("Leave-one-out", _in_floors, 0.5, "floors"),
    DEFAULT,
    Method("--deep", lambda word, floor: word["deep"] / floor, 0.5, "floors"),
)


@dataclass(frozen=True)
class Outcome:
    """One method on one prompt."""

    key: float  # the best score of a mention of the key word, or of its group
    in_top: bool
    fillers: tuple[float, ...]


@dataclass(frozen=True)
class Tally:
    prompts: int
    in_top: int
    strong: int
    fillers: int
    strong_fillers: int


def judge(method: Method, case: Case, report: Json) -> Outcome:
    """A tie counts against the key word."""
    steering = report["steering"]
    floor = steering["noise_floor"]
    scores = [(word["start"], method.score(word, floor)) for word in steering["words"]]
    fillers = tuple(score for start, score in scores if start in case.fillers)
    if method.groups:
        scores += [(g["spans"][0][0], method.score(g, floor)) for g in steering["groups"]]
    key = max(score for start, score in scores if start in case.keys)
    rivals = sum(score >= key for start, score in scores if start not in case.keys)
    return Outcome(key, rivals < TOP, fillers)


def calibrate(method: Method, outcomes: Sequence[Outcome]) -> float:
    """The lowest threshold at which few enough fillers are strong."""
    fillers = sorted((score for outcome in outcomes for score in outcome.fillers), reverse=True)
    must_stay_under = fillers[int(FILLERS_ALLOWED * len(fillers))]
    return method.step * max(1, math.floor(must_stay_under / method.step) + 1)


def tally(outcomes: Sequence[Outcome], threshold: float) -> Tally:
    fillers = [score for outcome in outcomes for score in outcome.fillers]
    return Tally(
        prompts=len(outcomes),
        in_top=sum(outcome.in_top for outcome in outcomes),
        strong=sum(outcome.key >= threshold for outcome in outcomes),
        fillers=len(fillers),
        strong_fillers=sum(score >= threshold for score in fillers),
    )


def chance_in_top(words: int, mentions: int) -> float:
    """That a random order puts a mention of the key word in the top three."""
    return 1 - math.comb(words - mentions, TOP) / math.comb(words, TOP)
