"""The point of an answer: the fact, name, number, label or choice that was asked for."""

from collections.abc import Iterator
from dataclasses import dataclass

from heedmap.explain.answer_words import answer_words
from heedmap.explain.request import request_words
from heedmap.explain.verdict import Subject
from heedmap.progress import Reporter
from heedmap.runs.measurement import Measurement, require
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans


@dataclass(frozen=True)
class Point:
    tokens: tuple[int, ...] = ()  # of the answer; none if it has no point, as a poem has none
    options: Spans = ()  # those that the prompt lists, if the point is one of them
    rival: str | None = None  # the likeliest of the others

    def subject(self, run: Run) -> Subject:
        return Subject.of(self.tokens, self.rival) if self.tokens else Subject.whole(run)


@dataclass(frozen=True)
class FindPoint(Measurement[Point]):
    name = "point"
    label = "Finding the point"
    result_type = Point

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Point]:
        asked = {word.casefold() for word in request_words(run.request.conversation)}
        new = (w for w in answer_words(run) if w.is_content and w.text.casefold() not in asked)
        yield Point(next((word.tokens for word in new), ()))

    def validate(self, run: Run, result: Point) -> None:
        require(
            all(0 <= at < len(run.predictions) for at in result.tokens),
            "it lies outside the answer",
        )


POINT = FindPoint()


def point_of(run: Run) -> Point:
    return run.result(POINT) or Point()


def with_point(model: Model, run: Run, reporter: Reporter) -> Run:
    return run if POINT.is_done(run) else POINT.finish(model, run, reporter)
