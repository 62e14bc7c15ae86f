"""Answering many requests, where only the text is wanted and no attention is kept."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self

from heedmap.engine.batching import Continuation, generate_many
from heedmap.engine.engine import common_prefix
from heedmap.errors import InputError
from heedmap.ops.batch import Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.answering import budget_for, estimate_reading, given_ids, prepare_ids
from heedmap.runs.model import Model
from heedmap.runs.run import Request, Run
from heedmap.text.answer_text import AnswerText, reply_of
from heedmap.text.reasoning import Budget
from heedmap.text.tokenizer import Token

Ending = Literal["end", "max_tokens", "max_reasoning", "limit", "enough", "error"]
_PROGRESS_SECONDS = 0.1


@dataclass(frozen=True)
class Answer:
    text: str = ""
    tokens: tuple[Token, ...] = ()  # as `Run.answer_tokens`, the end token included
    stop: Ending | None = None  # None while it grows
    error: str = ""  # why the model could not read the request
    reply_start: int = 0  # as in a `Run`

    @classmethod
    def of(cls, run: Run) -> Self:
        stop: Ending = "end" if run.stop == "end" else "max_tokens"
        return cls(run.answer, run.answer_tokens, stop, reply_start=run.reply_start)

    @property
    def reply(self) -> str:
        """Its text without the reasoning."""
        return reply_of(self.text, self.tokens, self.reply_start)

    @property
    def has_reply(self) -> bool:
        return not self.error and (not self.reply_start or self.reply_start < len(self.tokens))

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(token.id for token in self.tokens)


class _Writing(NamedTuple):
    request: int
    answer_start: int
    text: AnswerText
    budget: Budget


class _Progress:
    """Counts rows of the model, and not answers, since those that run together end together."""

    def __init__(self, reporter: Reporter, label: str, count: int) -> None:
        self._report, self._count = partial(reporter.progress, label), count
        self._last_prompt: Sequence[int] = ()
        self._started = self._read = self._written = self._allowed = 0
        self._reported_at = time.monotonic()
        self._report(0, count)

    def note(self, sequence: Continuation) -> None:
        """It has gained a token."""
        if len(sequence.ids) == sequence.prompt_length + 1:
            prompt, self._last_prompt = self._last_prompt, sequence.ids[:-1]
            self._read += sequence.prompt_length - common_prefix(prompt, self._last_prompt)
            self._started += 1
            self._allowed += sequence.max_tokens
        self._written += 1
        if sequence.done:
            self._allowed -= sequence.max_tokens - len(sequence.answer)

    def report(self) -> None:
        if self._started and (now := time.monotonic()) - self._reported_at >= _PROGRESS_SECONDS:
            total = (self._read + self._allowed) * self._count // self._started
            self._report(self._read + self._written, total + 1)
            self._reported_at = now

    def finish(self) -> None:
        self._report(self._count, self._count)


def stream_answers(
    model: Model,
    requests: Iterable[Request],
    reporter: Reporter = SILENT,
    *,
    draft: Sequence[int] = (),
    enough: Callable[[int, Answer], bool] | None = None,
    growing: bool = False,
    label: str = "",
) -> Iterator[tuple[int, Answer]]:
    """Each request's index and answer, in the order in which they finish.

    A request's own `answer` is an opening that is held: the model writes up to `max_tokens` more.
    A request that the model cannot read fails alone. With a `label`, progress is reported.

    `draft` is a guess at the answers, which changes only the speed. `enough` is asked as an answer
    grows, and ends it by returning True. With `growing`, unfinished answers are yielded too.
    """
    tokenizer, limit = model.tokenizer, model.engine.config.token_limit
    writing: dict[Continuation, _Writing] = {}
    settled: deque[tuple[int, Answer]] = deque()  # with no pass

    progress = None
    if label and (requests := list(requests)):
        progress = _Progress(reporter, label, len(requests))

    def sequences() -> Iterator[Continuation]:
        for index, asked in enumerate(requests):
            reporter.check()
            try:
                request, prompt = prepare_ids(model, asked, reporter)
                opening = given_ids(model, request, len(prompt))
            except InputError as error:
                settled.append((index, Answer(stop="error", error=str(error))))
                continue
            ids = prompt + opening
            if len(ids) == limit:
                settled.append((index, Answer(*tokenizer.decode_answer(opening, True), "limit")))
                continue
            choosing = request.sampling, request.heads_off, draft[len(opening) :]
            held = replace(request, max_tokens=request.max_tokens + len(opening))
            own = _Writing(
                index, len(prompt), AnswerText(tokenizer), budget_for(model, held, prompt)
            )
            sequence = Continuation(ids, own.budget.most - len(opening), *choosing)
            writing[sequence] = own
            for token in opening:
                own.text.add(token)
                own.budget.take(token)
            yield sequence

    engine, report = model.engine, progress.report if progress else lambda: None
    for sequence in generate_many(
        engine, sequences(), tokenizer.end_ids, reporter.check, after_pass=report
    ):
        while settled:
            yield settled.popleft()
        index, answer_start, text, budget = writing[sequence]
        sequence.done |= budget.take(sequence.ids[-1])
        stop: Ending | None = None
        if sequence.done:
            stop = "end" if sequence.ids[-1] in tokenizer.end_ids else budget.spent or "limit"
        elif enough or growing:
            so_far = Answer(*text.add(sequence.ids[-1]), reply_start=budget.reply_start)
            if enough and enough(index, so_far):
                sequence.done, stop = True, "enough"
            elif growing:
                yield index, so_far
        if progress:
            progress.note(sequence)
        if stop:
            del writing[sequence]
            spelled = tokenizer.decode_answer(sequence.ids[answer_start:], True)
            yield index, Answer(*spelled, stop, reply_start=budget.reply_start)
    if progress:
        progress.finish()
    yield from settled


def draft_answers(
    model: Model, requests: Sequence[Request], usual_tokens: int, reporter: Reporter = SILENT
) -> dict[Request, tuple[int, ...]]:
    """Answers written side by side, from which `stream_answer` then makes each run in one pass.

    That reads a prompt twice, so one is left out if it is long beside the usual answer.
    """
    costs = model.engine.costs
    reading = costs.seconds([Branch((0,) * usual_tokens)], usual_tokens)
    saved = costs.decoding_seconds(usual_tokens) - 2 * reading
    wanted = []
    for request in dict.fromkeys(requests):
        with suppress(InputError):  # Its own run reports that.
            if request.answer is None and estimate_reading(model, request) < saved:
                wanted.append(request)
    answers = stream_answers(
        model, wanted if len(wanted) > 1 else (), Reporter(check=reporter.check)
    )
    return {wanted[index]: answer.ids for index, answer in answers}
