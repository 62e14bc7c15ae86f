"""Short requests: is the headline about the point, and does it name a right cause?"""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from benchmarks.faithfulness.bench import Bench, share
from heedmap.explain.finding import Finding
from heedmap.report import sentences
from heedmap.text.conversation import Conversation


@dataclass(frozen=True)
class Case:
    kind: str
    conversation: Conversation
    point: str  # a pattern; empty if the answer has no point
    cause: str


@dataclass(frozen=True)
class Scored:
    case: Case
    headline: str
    on_point: bool
    right_cause: bool
    checked: int  # content words and phrases
    strong: tuple[
        bool, ...
    ]  # for each that is called strong: whether its fresh answer bears it out


def read(tuning: bool, spanish: bool = False) -> list[Case]:
    kinds = tomllib.loads(Path(__file__).with_name("requests.toml").read_text(encoding="utf-8"))
    rows = {"spanish": kinds.pop("spanish")}
    if not spanish:
        rows = {kind: own[0 if tuning else 1 :: 2] for kind, own in kinds.items()}
    return [
        Case(kind, Conversation.of(text, system=system or None), point, cause)
        for kind, own in rows.items()
        for prompt, point, cause in own
        for system, _, text in [prompt.rpartition(" || ")]
    ]


def measure(bench: Bench, cases: list[Case]) -> dict[str, str]:
    answers = bench.answers([case.conversation for case in cases])
    right = [
        c for c, text in zip(cases, answers, strict=True) if not c.point or _has(c.point, text)
    ]
    found = list(
        bench.each(right, Scored, lambda c: score(c, bench.why(bench.run(c.conversation))))
    )
    pointed = [each for each in found if each.case.point]
    open_ended = [each for each in found if not each.case.point]
    called = sum(len(each.strong) for each in found)
    return {
        "Answered rightly": share(case in right for case in cases if case.point),
        "The headline is about the point": share(each.on_point for each in pointed),
        "… and names a right cause": share(each.on_point and each.right_cause for each in pointed),
        "Open requests: no point is claimed": share(each.on_point for each in open_ended),
        "… a right cause is named": share(each.right_cause for each in open_ended),
        "Called strong, of the words checked": share(
            at < called for at in range(sum(e.checked for e in found))
        ),
        "… borne out by the fresh answer": share(true for each in pointed for true in each.strong),
    }


def score(case: Case, finding: Finding) -> Scored:
    """Only the first cause that the headline names counts, or else the sentence that it quotes."""
    source = finding.source.sentence if finding.source else None
    named = source if finding.is_copied else finding.lead
    listed = [each for each in finding.listed if not each.grammar]
    return Scored(
        case,
        sentences.headline(finding),
        _has(case.point, finding.text) and finding.has_point
        if case.point
        else not finding.has_point,
        named is not None and _has(case.cause, named.text),
        len(listed),
        tuple(
            _is_another_answer(case, finding.run.answer, each.answer_without)
            for each in listed
            if each.verdict == "strong"
        ),
    )


def _is_another_answer(case: Case, own: str, fresh: str | None) -> bool:
    """By the labelled point and a plain count of words, and not by Heedmap's own rule."""
    if fresh is None:
        return False
    short, long = sorted(len(text.split()) for text in (own, fresh))
    return not _has(case.point, fresh) or long >= 2 * short


def _has(pattern: str, text: str) -> bool:
    return re.search(rf"(?<!\w)(?:{pattern})(?!\w)", text, re.IGNORECASE) is not None
