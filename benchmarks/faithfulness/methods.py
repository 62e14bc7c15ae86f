"""The ways of ranking a prompt's words, behind one call each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from heedmap.attention.maps import Target, reading
from heedmap.explain.deep import SteerDeep
from heedmap.explain.parts import Parts
from heedmap.explain.ranking import rank
from heedmap.explain.steering import Steer
from heedmap.explain.why.finding import Finding
from heedmap.explain.why.question import USUAL_CHECKS, WhyQuestion
from heedmap.runs import results
from heedmap.runs.model import Model
from heedmap.runs.run import Run


@dataclass(frozen=True)
class Scored:
    """A word of the prompt. Each mention is one, and so is the group of them where it is rerun."""

    text: str
    start: int
    score: float
    strong: bool | None = None  # by Heedmap's own verdict, if the method gives one
    causes_decision: bool | None = None


@dataclass(frozen=True)
class Question:
    tokens: tuple[int, ...] = ()  # of the answer; none means all
    versus: str | None = None  # only the methods of `why` can use it


Scores = list[list[Scored]]  # for each question
Ranker = Callable[[Model, Run, Sequence[Question]], Scores]


def _by_attention(model: Model, run: Run, questions: Sequence[Question]) -> Scores:
    parts = Parts(run)

    def scores(question: Question) -> list[Scored]:
        rows = [reading(run, run.row_writing(at), Target()) for at in _tokens(run, question)]
        read = np.sum([row[: run.prompt_length] for row in rows], axis=0)
        return [
            Scored(word.text, word.spans[0].start, float(read[parts.tokens(word.spans)].sum()))
            for word in parts.units("word")
        ]

    return list(map(scores, questions))


def _by_steering(
    method: results.Method, model: Model, run: Run, questions: Sequence[Question]
) -> Scores:
    run = Steer(method=method).finish(model, run)
    return [
        [
            Scored(
                row.removal.text, row.removal.spans[0].start, row.kl or 0, row.verdict == "strong"
            )
            for row in rank(run, question.tokens).rows
        ]
        for question in questions
    ]


def _by_regression(model: Model, run: Run, questions: Sequence[Question]) -> Scores:
    steering = SteerDeep(Steer()).finish(model, Steer().finish(model, run)).steering
    assert steering
    return [
        [
            Scored(word.text, word.spans[0].start, float(slopes[_tokens(run, question)].sum()))
            for word in steering.words
            if (slopes := word.deep_per_token) is not None
        ]
        for question in questions
    ]


def _by_why(check: int, model: Model, run: Run, questions: Sequence[Question]) -> Scores:
    """Each question starts afresh, as a command does."""

    def scores(question: Question) -> list[Scored]:
        asked = WhyQuestion(question.tokens, question.versus, check)
        why = asked.finish(model, run).result(asked)
        assert why
        finding = Finding(run, why)
        causes = {link.cause for decision in finding.decisions for link in decision.causes}
        return [
            Scored(
                found.word.text,
                found.word.start,
                found.score,
                found.verdict == "strong" if check else None,
                found.index in causes if check else None,
            )
            for found in finding.words
        ]

    return list(map(scores, questions))


def _tokens(run: Run, question: Question) -> list[int]:
    return list(question.tokens or range(len(run.predictions)))


METHODS: dict[str, Ranker] = {
    "attention": _by_attention,
    "delete": partial(_by_steering, "delete"),
    "hide": partial(_by_steering, "hide"),
    "deep": _by_regression,
    "relevance": partial(_by_why, 0),
    "why": partial(_by_why, USUAL_CHECKS),
}
