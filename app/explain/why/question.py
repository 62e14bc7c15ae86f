"""The `why` measurement: relevance for every word at once, then real reruns, strongest first."""

from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from typing import Self

from heedmap.errors import InputError
from heedmap.explain.why import alternatives, report
from heedmap.explain.why.finding import Finding
from heedmap.explain.why.margin import EMPTY_RIVAL, find_margin, spacing_notice
from heedmap.explain.why.relevance import weigh_words
from heedmap.explain.why.reruns import Ablator
from heedmap.explain.why.result import Ablation, Reruns, Why
from heedmap.explain.why.validation import validate_why
from heedmap.ops.batch import Branch
from heedmap.progress import Reporter
from heedmap.runs.measurement import Json, Measurement
from heedmap.runs.model import Model
from heedmap.runs.removals import Parts
from heedmap.runs.rerun import estimate_reruns
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation
from heedmap.text.table import Table

USUAL_CHECKS = 10
_RERUNS_A_WORD = 1.5  # with its share of the repeats, the controls and the replacements
_PATIENCE = 30.0  # seconds that the words after those may take, unasked
_BATCH_SECONDS = 0.6  # between results, where reruns are slow enough to watch


@dataclass(frozen=True)
class WhyQuestion(Measurement[Why]):
    tokens: tuple[int, ...] = ()  # of the answer; none means all
    versus: str | None = None
    check: int | None = None  # how many words to rerun. None: all, unless that would take long.

    name = "why"
    label = "Finding the causes"
    result_type = Why

    @property
    def key(self) -> Self:
        return replace(self, check=None)

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Why]:
        """Goes on from an earlier result, and reuses the reruns of every other question."""
        earlier = run.result(self)
        why = replace(earlier, complete=False) if earlier else self._estimated(model, run, reporter)
        ablator = Ablator(model, run, why.margin, why.words)
        for other in run.results.values():
            if isinstance(other, Why):
                why = _with_reruns(model, why, ablator.borrow(other.reruns))
        yield why
        if not why.runners_up:
            why = alternatives.with_cut_off(model, run, why, reporter.check)
            why = alternatives.with_runners_up(model, run, why, reporter.check)
        order = sorted(range(len(why.words)), key=lambda at: -abs(why.words[at].relevance))
        first, rest = order[: self.check][:USUAL_CHECKS], order[USUAL_CHECKS : self.check]
        if self.check is None:
            waits = accumulate(ablator.seconds(_missing(why, ablator.removals(at))) for at in rest)
            rest = rest[: len(list(takewhile(lambda wait: wait < _PATIENCE, waits)))]
        for words in filter(None, (first, rest)):
            why = yield from _check(model, why, ablator, words, len(first) + len(rest), reporter)
            why = alternatives.with_replacements(model, run, why, ablator, reporter.check)
            yield why
        yield replace(why, complete=True)

    def estimate(self, model: Model, run: Run) -> float:
        """A pass forward and one back, and the reruns that were asked for by number."""
        why = run.result(self)
        first = 0 if why else model.estimate_seconds([Branch(run.base.inputs)] * 3)
        if not self.check:
            return first
        left = min(self.check, len(Parts(run).units("word"))) - (_checked(why) if why else 0)
        return first + estimate_reruns(model, run, round(_RERUNS_A_WORD * max(left, 0)), 0.5)

    def is_done(self, run: Run) -> bool:
        why = run.result(self)
        if why is None or not why.complete:
            return False
        every = len(why.words) if len(why.words) > 1 else 0  # a lone word may not be removable
        return Finding(run, why).checked >= min(every if self.check is None else self.check, every)

    @classmethod
    def check_options(cls, options: Namespace, conversation: Conversation) -> None:
        _count(options.check)
        if options.versus == "":
            raise InputError(EMPTY_RIVAL)

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        return [cls(options.chosen, options.versus, _count(options.check))]

    def report(self, run: Run, result: Why, chosen: Sequence[int]) -> Json:
        return {self.name: report.as_json(Finding(run, result))}

    def tables(self, run: Run, result: Why, chosen: Sequence[int]) -> list[Table]:
        return report.as_tables(Finding(run, result))

    def validate(self, run: Run, result: Why) -> None:
        validate_why(run, result)

    def _estimated(self, model: Model, run: Run, reporter: Reporter) -> Why:
        margin = find_margin(model.tokenizer, run, self.tokens, self.versus)
        if notice := spacing_notice(run, self.tokens, self.versus):
            reporter.notice(notice)
        words = weigh_words(model, run, margin, reporter.check)
        unchanged = Ablator(model, run, margin, words).unchanged(reporter.check)
        tokens = self.tokens or tuple(min(at, len(run.predictions) - 1) for at in margin.tokens)
        why = Why(tokens, self.versus, margin, words, unchanged.only([]), {})
        return _with_reruns(model, why, unchanged)


def _check(
    model: Model, why: Why, ablator: Ablator, words: Sequence[int], total: int, reporter: Reporter
) -> Generator[Why, None, Why]:
    """Controls go first, so that every word arrives with its verdict."""
    wanted = [*ablator.controls(), *(edit for at in words for edit in ablator.removals(at))]
    edits = _missing(why, wanted)
    while edits:
        reporter.progress("Checking words", min(_checked(why), total), total)
        each = ablator.seconds(edits[:1])
        count = max(4, int(_BATCH_SECONDS / each))
        for reruns in ablator.rerun(edits[:count], reporter.check):
            why = _with_reruns(model, why, reruns)
            yield why
        edits = edits[count:]
    reporter.progress("Checking words", min(_checked(why), total), total)
    return why


def _checked(why: Why) -> int:
    return sum(edit.mentions == 1 for edit in why.reruns.edits)


def _missing(why: Why, edits: Sequence[Ablation]) -> list[Ablation]:
    made = set(why.reruns.edits)
    return [edit for edit in dict.fromkeys(edits) if edit not in made]


def _with_reruns(model: Model, why: Why, reruns: Reruns) -> Why:
    made = set(why.reruns.edits)
    new = reruns.only([row for row, edit in enumerate(reruns.edits) if edit not in made])
    winners = set(new.top_ids[:, :, 0].ravel().tolist())
    spellings = why.spellings | {token: model.tokenizer.token_text(token) for token in winners}
    return replace(why, reruns=why.reruns.joined(new), spellings=spellings)


def _count(text: str | None) -> int:
    if text is None:
        return USUAL_CHECKS
    if text == "all":
        return 1 << 30
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(
            f"The number of words to check is 0 or more, or “all”; {text!r} is neither."
        )
    return int(text)
