"""Keys that name each piece of work, and the pure function that lists the work still to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from heedmap.runs.measurement import Measurement
from heedmap.runs.model import ModelOptions
from heedmap.runs.run import Request, Run


@dataclass(frozen=True)
class AnswerKey:
    """All that shapes an answer. A run made for another key is stale."""

    model: ModelOptions
    request: Request
    edition: int = 0  # of the model's files


@dataclass(frozen=True)
class MeasurementKey:
    answer: AnswerKey
    measurement: Measurement[Any]


@dataclass(frozen=True)
class ComparisonKey:
    a: AnswerKey
    b: AnswerKey


Key = AnswerKey | MeasurementKey | ComparisonKey


@dataclass(frozen=True)
class Answer:
    """A run, with the key that it was made for."""

    key: AnswerKey
    run: Run
    opened: bool = False  # it came from a file, so nothing is measured unasked
    finished: frozenset[Measurement[Any]] = frozenset()  # these have run to their end

    def lacks(self, measurement: Measurement[Any]) -> bool:
        return not (self.opened or measurement in self.finished or measurement.is_done(self.run))


def work_to_do(
    submitted: Sequence[AnswerKey],
    answers: Mapping[AnswerKey, Answer],
    asked: Sequence[MeasurementKey] = (),
    comparison: ComparisonKey | None = None,
    wanted: Sequence[MeasurementKey] = (),
) -> list[Key]:
    """List the work that is left.

    In order: answers, what the user asked for, the comparison, and what the views want.
    """
    done = {key for key in submitted if key in answers and answers[key].run.done}
    work: list[Key] = [key for key in submitted if key not in done]
    work += [key for key in asked if key.answer in done]
    if comparison and {comparison.a, comparison.b} <= done:
        work.append(comparison)
    work += [k for k in wanted if k.answer in done and answers[k.answer].lacks(k.measurement)]
    return list(dict.fromkeys(work))
