"""Checks on an answer, written as KIND:TEXT, by promptfoo's names where it has one."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import NamedTuple, NoReturn

import regex

from heedmap.text.wording import quoted
from heedmap.text.words import find_sentences
from heedmap.trial.matching import Stretch, count_words, find, find_longest, fold

KINDS = {
    "mentions": "has the text as whole words",
    "mentions-any": "has one of these, between commas, as whole words",
    "equals": "is exactly the text",
    "contains": "has the text anywhere, in the same letter case",
    "icontains": "has the text anywhere, in any letter case",
    "contains-any": "contains one of these, between commas",
    "icontains-any": "the same, in any letter case",
    "contains-all": "contains all of these, between commas",
    "icontains-all": "the same, in any letter case",
    "starts-with": "starts with the text",
    "ends-with": "ends with the text",
    "regex": "matches a regular expression",
    "is-json": "is valid JSON",
    "max-words": "has at most this many words",
    "max-sentences": "has at most this many sentences",
}
LIMITS = ("max-words", "max-sentences")
# promptfoo's kinds that run code or ask another model. Sought as text, they would always fail.
_NOT_OFFERED = regex.compile(
    r"javascript|python|fn|eval|grade|llm-rubric|g-eval|similar|levenshtein|rouge-n|bleu|cost"
    r"|latency|perplexity(-score)?|factuality|classifier|webhook|moderation|answer-relevance"
    r"|(context|model-graded|is-valid)-.+|(is|contains)-(xml|sql|html|json|refusal)|word-count"
)
_FORM = regex.compile(r"(not-)?([a-z][a-z-]*)(?:\([\d.]+\))?(?:\s*(:)(.*))?", regex.S | regex.I)
REGEX_SECONDS = 0.5
_MOST_RUNAWAYS = 3  # after which a regular expression is not tried again
_MOST_REPEATS = 100_000


@dataclass(frozen=True)
class Reply:
    """What the model wrote for one prompt."""

    answer: str = ""
    cut_off: bool = False  # the model had more to say
    error: str = ""  # why there is no answer
    prompt_tokens: int = 0

    @property
    def shown(self) -> str:
        if self.error:
            return f"(no answer: {self.error})"
        return self.answer.strip() + ("…" if self.cut_off else "") or "(an empty answer)"


class Mark(NamedTuple):
    """A part of `Reply.shown` that a check found."""

    start: int
    end: int
    good: bool


class Outcome(NamedTuple):
    check: "Check"
    passed: bool
    marks: tuple[Mark, ...] = ()
    unsure: bool = False  # the answer is cut off, and its rest could change this
    runaway: bool = False
    other_labels: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        """Why it failed."""
        check = self.check
        if self.other_labels:
            return f"also names {', '.join(map(quoted, self.other_labels))}"
        if check.fault or self.runaway:
            return f"{check} {'is not a valid check' if check.fault else 'ran too long'}"
        text = f"no {quoted(check.text)}" if check.source == check.text else str(check)
        return f"{text} (cut off)" if self.unsure else text


@dataclass(frozen=True)
class Check:
    source: str  # as it was written
    kind: str
    text: str
    negated: bool = False
    fault: str = ""  # why it cannot be used; no answer passes it then

    def __str__(self) -> str:
        return self.source

    @cached_property
    def texts(self) -> tuple[str, ...]:
        if not self.kind.endswith(("-any", "-all")):
            return (self.text,)
        items = (item.replace("\\,", ",").strip() for item in regex.split(r"(?<!\\),", self.text))
        return tuple(filter(None, items))

    @property
    def asks_for_text(self) -> bool:
        """Whether an answer passes by having certain words in it."""
        return not self.negated and self.kind not in (*LIMITS, "is-json", "regex")

    def judge(self, reply: Reply, labels: Sequence[str] = ()) -> Outcome:
        """If this expects one of `labels`, the answer must name no other."""
        if reply.error or self.fault:
            return Outcome(self, False)
        answer = reply.answer.strip()
        if self.kind == "mentions" and not self.negated and fold(self.text) in labels:
            return self._judge_label(answer, reply.cut_off, labels)
        try:
            holds, places, final = self._search(answer)
        except TimeoutError:
            return Outcome(self, False, runaway=True)
        unsure = reply.cut_off and not final
        passed = holds != self.negated
        if unsure and self.kind in LIMITS:
            passed = False  # or cutting every answer short would keep any limit
        good = self.negated if self.kind in LIMITS else not self.negated
        return Outcome(self, passed, tuple(Mark(*place, good) for place in places), unsure)

    def _judge_label(self, answer: str, cut_off: bool, labels: Sequence[str]) -> Outcome:
        own, named = fold(self.text), find_longest(labels, answer)
        marks = tuple(Mark(*place, label == own) for place, label in named)
        others = tuple(dict.fromkeys(label for _, label in named if label != own))
        found = any(mark.good for mark in marks)
        unsure = cut_off and not others
        return Outcome(self, found and not others, marks, unsure, False, others if found else ())

    def _search(self, answer: str) -> tuple[bool, list[Stretch], bool]:
        """Whether it holds, what to mark, and whether a longer answer would fare the same."""
        kind = self.kind
        if kind in LIMITS:
            parts = count_words(answer) if kind == "max-words" else sentences_of(answer)
            over = parts[int(self.text) :]
            return not over, [(over[0][0], len(answer))] if over else [], bool(over)
        if kind == "is-json":
            return is_json(answer), [], not answer.startswith(("{", "[", '"'))
        if kind == "regex":
            place = _expression(self.text).search(answer)
            return place is not None, [place] if place else [], bool(place) and "$" not in self.text
        whole = kind.startswith("mentions")
        found = [find(text, answer, whole or kind[0] == "i", whole) for text in self.texts]
        places = [place for some in found for place in some]
        if kind in ("equals", "starts-with"):
            places = [place for place in places if place[0] == 0]
        if kind in ("equals", "ends-with"):
            places = [place for place in places if place[1] == len(answer)]
        holds = all(found) if kind.endswith("-all") else bool(places)
        long_enough = len(answer) > len(self.text)
        final = {"equals": long_enough, "starts-with": holds or long_enough, "ends-with": False}
        return holds, places, final.get(kind, holds)


@lru_cache(maxsize=1 << 12)
def parse_check(source: str) -> Check:
    """Text with no kind must appear as whole words. A slip is kept in the check's `fault`."""
    source = source.strip()
    form = _FORM.fullmatch(source)
    kind, text = (form[2].lower(), (form[4] or "").strip()) if form else ("", "")
    if not form or not (form[3] or "-" in kind):
        return Check(source, "mentions", source)
    if kind in KINDS:
        fault = _fault(kind, text)
    elif _NOT_OFFERED.fullmatch(form[2]):
        fault = f"Heedmap has no check {kind}. Its kinds are {', '.join(KINDS)}"
    elif form[3] and form[2] == kind and (meant := get_close_matches(kind, KINDS, 1, 0.8)):
        fault = f"write {meant[0]}:, or put mentions: before text that is meant as it stands"
    else:
        return Check(source, "mentions", source)
    fault = fault and f"The check {quoted(source, 60)} cannot be used: {fault}."
    return Check(source, kind, text, bool(form[1]), fault)


@lru_cache(maxsize=1 << 12)
def parse_expected(text: str) -> tuple[Check, ...]:
    """One check, or one a line if each line names its kind."""
    lines = [parse_check(line) for line in text.splitlines() if line.strip()]
    if any(check.source == check.text for check in lines):
        return (parse_check(text),)
    return tuple(lines)


def join_checks(sources: Sequence[str]) -> str:
    """As `parse_expected` reads them back."""
    checks = [parse_check(source) for source in sources if source.strip()]
    if len(checks) == 1:
        return checks[0].source
    named = (f"mentions:{c.text}" if c.source == c.text else c.source for c in checks)
    return "\n".join(" ".join(source.splitlines()) for source in named)


def listed(texts: Iterable[object]) -> str:
    """The text of a check that takes several."""
    return ",".join(str(text).replace(",", "\\,") for text in texts)


def sentences_of(answer: str) -> list[Stretch]:
    """A line of punctuation or a lone emoji is no sentence."""
    found = find_sentences(answer)
    return [(each.start, each.end) for each in found if any(map(str.isalnum, each.text))]


def is_json(text: str) -> bool:
    def refuse(name: str) -> NoReturn:
        raise ValueError(name)

    try:
        json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        return False
    return True


class _Expression:
    """A user's regular expression, which may take time without end."""

    def __init__(self, text: str) -> None:
        self._pattern = regex.compile(text)
        self._runaways: set[str] = set()
        self._found: dict[str, Stretch | None] = {}

    def search(self, answer: str) -> Stretch | None:
        if answer not in self._found:
            if answer in self._runaways or len(self._runaways) >= _MOST_RUNAWAYS:
                raise TimeoutError
            try:
                found = self._pattern.search(answer, timeout=REGEX_SECONDS)
            except (TimeoutError, MemoryError) as error:
                self._runaways.add(answer)
                raise TimeoutError from error
            self._found[answer] = found.span() if found else None
        return self._found[answer]


_expression = lru_cache(maxsize=256)(_Expression)


def _fault(kind: str, text: str) -> str:
    if kind == "is-json":
        return "is-json takes no schema" if text else ""
    if kind in LIMITS:
        return "" if regex.fullmatch(r"[0-9]{1,6}", text) else f"give a number, as in {kind}:3"
    if not (text.strip(", ") if kind.endswith(("-any", "-all")) else text):
        return f"give a text after {kind}:"
    if kind == "regex":
        # The library writes counted repeats out, so nested ones can take all memory.
        groups = math.prod(int(count) or 1 for count in regex.findall(r"\)\{(\d{1,12})", text))
        counts = map(int, regex.findall(r"(?<!\))\{(\d{1,12})", text))
        if groups * max([1, *counts]) > _MOST_REPEATS:
            return f"it repeats over {_MOST_REPEATS:,} times"
        try:
            _expression(text)
        except (regex.error, RecursionError, ValueError, KeyError) as error:
            return str(error)
    return ""
