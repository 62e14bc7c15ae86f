"""Which sentences of a system prompt work, and which change nothing."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Self

from heedmap.engine.engine import common_prefix
from heedmap.engine.experiments import rerun
from heedmap.engine.sampling import GREEDY
from heedmap.explain.why.verdicts import is_close_call
from heedmap.ops.batch import Scores
from heedmap.progress import Reporter
from heedmap.runs.alignment import parting
from heedmap.runs.answering import last, stream_answer
from heedmap.runs.controls import control_edits
from heedmap.runs.measurement import Json, Measurement, require
from heedmap.runs.model import Model
from heedmap.runs.rerun import estimate_reruns
from heedmap.runs.results import Verdict
from heedmap.runs.run import Run
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation, Span
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import label, shorten
from heedmap.text.words import find_sentences

_LEAST_NOISE = 0.02  # nats over the whole answer
_WEAK_NOISES = 2
_STRONG_NOISES = 5
_CONTROLS = 3
_LEAD_IN, _QUOTE = 12, 100  # characters
_STRONG_SHARE = 0.25  # of the strongest instruction's shift


@dataclass(frozen=True)
class Instruction:
    text: str
    message: int
    start: int
    end: int
    kl: float | None = None  # of deleting it, over the answer; None until it is rerun
    answer_without: str | None = None  # None until it is written
    parts_at: int | None = None  # the first answer token that differs without it
    tips_near_tie: bool = False

    @property
    def span(self) -> Span:
        return Span(self.message, self.start, self.end)

    @property
    def changes_no_word(self) -> bool:
        return self.answer_without is not None and self.parts_at is None


@dataclass(frozen=True)
class Instructions:
    sentences: tuple[Instruction, ...]
    noise: float = 0.0  # the median shift of cosmetic edits of the system prompt
    complete: bool = False

    def verdict(self, instruction: Instruction) -> Verdict | None:
        if instruction.kl is None:
            return None
        noise = max(self.noise, _LEAST_NOISE)
        if instruction.kl >= _STRONG_NOISES * noise and self.share(instruction) >= _STRONG_SHARE:
            return "weak" if instruction.changes_no_word else "strong"
        return "weak" if instruction.kl >= _WEAK_NOISES * noise else "unclear"

    def share(self, instruction: Instruction) -> float:
        """Its shift from 0 to 1, for a bar. A prompt of idle rules fills none."""
        shifts = (sentence.kl or 0 for sentence in self.sentences)
        return (instruction.kl or 0) / max(_STRONG_NOISES * max(self.noise, _LEAST_NOISE), *shifts)

    def summary(self) -> str:
        """As in "1 of 5 does most of the work"."""
        verdicts = [self.verdict(sentence) for sentence in self.sentences]
        total, strong = len(verdicts), verdicts.count("strong")
        if None in verdicts:
            return "Checking the instructions…"
        if not strong:
            return "It hardly moves this answer" if total == 1 else "None moves this answer much"
        if strong == total:
            every = {1: "It shapes", 2: "Both shape"}.get(total, f"All {total} shape")
            return f"{every} this answer"
        return f"{strong} of {total} {'does' if strong == 1 else 'do'} most of the work"

    def explanation(self, run: Run, instruction: Instruction) -> str:
        if instruction.answer_without is None:
            return "Not checked yet." if instruction.kl is None else "Answering without it…"
        if instruction.changes_no_word:
            return "The answer is the same without it."
        tie = "It only tips a near tie. " if instruction.tips_near_tie else ""
        if not instruction.answer_without:
            return f"{tie}Without it, the model says nothing."
        changed = _from_the_change(run.answer, instruction.answer_without)
        return f"{tie}Without it: “{shorten(changed, _QUOTE - len(tie))}”"

    def with_sentence(self, index: int, instruction: Instruction) -> Self:
        before, after = self.sentences[:index], self.sentences[index + 1 :]
        return replace(self, sentences=(*before, instruction, *after))


@dataclass(frozen=True)
class InstructionsQuestion(Measurement[Instructions]):
    """Deletes each sentence in turn: first under the same answer, then for a fresh one."""

    name = "instructions"
    label = "Checking the instructions"
    result_type = Instructions

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Instructions]:
        """Goes on from an earlier result."""
        report = run.result(self) or Instructions(find_instructions(run.request.conversation))
        yield report
        if any(sentence.kl is None for sentence in report.sentences):
            report = _with_shifts(model, run, report, reporter)
            yield report
        waiting = [at for at, each in enumerate(report.sentences) if each.answer_without is None]
        waiting.sort(key=lambda at: -(report.sentences[at].kl or 0))
        for done, at in enumerate(waiting):
            reporter.progress("Answering without each instruction", done, len(waiting))
            report = report.with_sentence(at, _answered(model, run, report, at, reporter))
            yield report
        yield replace(report, complete=True)

    def estimate(self, model: Model, run: Run) -> float:
        """About half of the fresh answers differ, and those are read again and written."""
        count = len(find_instructions(run.request.conversation))
        writing = model.engine.costs.decoding_seconds(len(run.predictions))
        return estimate_reruns(model, run, count * 3 // 2 + _CONTROLS, 0.3) + writing * count / 2

    def is_done(self, run: Run) -> bool:
        report = run.result(self)
        return report is not None and report.complete

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        wanted = not options.no_instructions and find_instructions(run.request.conversation)
        return [cls()] if wanted else []

    def report(self, run: Run, result: Instructions, chosen: Sequence[int]) -> Json:
        names = "text", "message", "start", "end", "kl", "answer_without", "parts_at"
        sentences = [
            {name: getattr(each, name) for name in names}
            | {"verdict": result.verdict(each), "near_tie": each.tips_near_tie}
            | {"explanation": result.explanation(run, each)}
            for each in result.sentences
        ]
        return {"why": {"instructions": sentences, "instructions_noise": result.noise}}

    def tables(self, run: Run, result: Instructions, chosen: Sequence[int]) -> list[Table]:
        rows = tuple(
            (
                shorten(label(each.text), 44),
                BarCell(result.verdict(each) or "", result.share(each) / 2, 1),
                result.explanation(run, each),
            )
            for each in result.sentences
        )
        summary = result.summary()
        title = f"The instructions: {summary[0].lower()}{summary[1:]}"
        return [Table(title, ("instruction", "moves the answer", ""), rows)] if rows else []

    def validate(self, run: Run, result: Instructions) -> None:
        found = [(each.text, each.span) for each in find_instructions(run.request.conversation)]
        saved = [(each.text, each.span) for each in result.sentences]
        require(saved == found, "its sentences are not the system prompt's")


def find_instructions(conversation: Conversation) -> tuple[Instruction, ...]:
    return tuple(
        Instruction(sentence.text, at, sentence.start, sentence.end)
        for at, message in enumerate(conversation.messages)
        if message.role == "system"
        for sentence in find_sentences(message.content)
    )


def _from_the_change(old: str, new: str) -> str:
    """The new answer from a word or two before it differs, so that the change is in view."""
    same = common_prefix(old, new)
    start = new.rfind(" ", 0, max(0, same - _LEAD_IN)) + 1
    return f"{'…' if start else ''}{label(new[start:])}"


def _with_shifts(model: Model, run: Run, report: Instructions, reporter: Reporter) -> Instructions:
    """Where the answer stays the likeliest at every token, it need not be written again."""
    conversation, base = run.request.conversation, run.base
    cosmetic = control_edits(model.tokenizer, conversation, report.sentences[0].message)
    room = model.engine.config.token_limit - len(base.answer)
    ids_of = partial(prompt_ids, model.tokenizer)
    controls = [ids for ids in map(ids_of, cosmetic.values()) if len(ids) <= room]
    shorter = [ids_of(conversation.without([each.span])) for each in report.sentences]
    branches = [base.branch(ids) for ids in (*shorter, *controls[-_CONTROLS:])]
    shifts: list[float] = []
    unchanged: list[bool] = []
    for scores in rerun(model.engine, base, branches, reporter.check, top=1):
        shifts += scores.kl.sum(axis=1).tolist()
        unchanged += _keeps_answer(run, scores)
        reporter.progress("Removing each instruction", len(shifts), len(branches))
    sentences = tuple(
        replace(each, kl=shift, answer_without=run.answer if same else None)
        for each, shift, same in zip(report.sentences, shifts, unchanged, strict=False)
    )
    return Instructions(sentences, median(shifts[len(sentences) :] or [0.0]))


def _keeps_answer(run: Run, scores: Scores) -> list[bool]:
    is_greedy = run.request.sampling == GREEDY and run.stop in ("end", "max_tokens")
    likeliest = (scores.top_ids[:, :, 0] == run.base.answer).all(axis=1)
    return [is_greedy and bool(kept) for kept in likeliest]


def _answered(
    model: Model, run: Run, report: Instructions, at: int, reporter: Reporter
) -> Instruction:
    instruction = report.sentences[at]
    shorter = run.request.conversation.without([instruction.span])
    request = replace(run.request, conversation=shorter, answer=None)
    fresh = last(stream_answer(model, request, Reporter(check=reporter.check), run.base.answer))
    parts_at = parting(run.answer_tokens, fresh.answer_tokens)
    parted = run.predictions[parts_at:][:1] if parts_at is not None else ()
    was_close = any(is_close_call(each.choice.top_logprobs) for each in parted)
    tips = was_close and run.stop != "given" and report.verdict(instruction) != "strong"
    return replace(instruction, answer_without=fresh.answer, parts_at=parts_at, tips_near_tie=tips)
