"""Questions on a paragraph: does the point lie in the marked answer, and the source hold it?"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.faithfulness.bench import Bench, share
from heedmap.explain.finding import Finding
from heedmap.report import sentences
from heedmap.text.conversation import Conversation

TEMPLATE = "{context}\n\nQuestion: {query}"
_PARAGRAPHS = 5  # of an article; the halves share no article
_QUESTIONS = 3  # of a paragraph


@dataclass(frozen=True)
class Case:
    context: str
    question: str
    answer: str  # as people marked it
    start: int

    @property
    def conversation(self) -> Conversation:
        return Conversation.of(TEMPLATE.format(context=self.context, query=self.question))


@dataclass(frozen=True)
class Scored:
    answer: str
    headline: str
    inside: bool  # every word of the point is in the marked answer
    overlaps: bool
    right_source: bool


def read(path: Path, tuning: bool) -> list[Case]:
    paragraphs = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        Case(paragraph["context"], each["question"], each["answer"], each["answer_start"])
        for at, paragraph in enumerate(paragraphs)
        if (at // _PARAGRAPHS % 2 == 0) == tuning
        for each in paragraph["questions"][:_QUESTIONS]
    ]


def answered_rightly(bench: Bench, cases: list[Case]) -> list[Case]:
    answers = bench.answers([case.conversation for case in cases])
    return [
        case
        for case, text in zip(cases, answers, strict=True)
        if f" {' '.join(_words(case.answer))} " in f" {' '.join(_words(text))} "
    ]


def measure(bench: Bench, cases: list[Case]) -> dict[str, str]:
    right = answered_rightly(bench, cases)
    found = list(
        bench.each(right, Scored, lambda c: score(c, bench.why(bench.run(c.conversation))))
    )
    return {
        "Answered rightly": share(case in right for case in cases),
        "The point lies in the marked answer": share(each.inside for each in found),
        "… or overlaps it": share(each.overlaps for each in found),
        "The source is the sentence that holds it": share(each.right_source for each in found),
    }


def score(case: Case, finding: Finding) -> Scored:
    point = set(_words(finding.text)) if finding.has_point else set()
    marked, source = set(_words(case.answer)), finding.source.sentence if finding.source else None
    return Scored(
        case.answer,
        sentences.claim(finding),
        bool(point) and point <= marked,
        bool(point & marked),
        source is not None and source.span.start <= case.start < source.span.end,
    )


def _words(text: str) -> list[str]:
    """As SQuAD's own scoring has them: no case, no punctuation and no articles."""
    return [word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")]
