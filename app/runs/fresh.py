"""Answering many requests, where only the text is wanted and no attention is kept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from heedmap.engine.generation import generate
from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter
from heedmap.runs.answering import given_ids, prepare
from heedmap.runs.model import Model
from heedmap.runs.run import Request
from heedmap.text.tokenizer import Token

Ending = Literal["end", "max_tokens", "limit", "enough", "error"]


@dataclass(frozen=True)
class Answer:
    text: str = ""
    tokens: tuple[Token, ...] = ()  # as `Run.answer_tokens`, the end token included
    stop: Ending | None = None  # None while it grows
    error: str = ""  # why the model could not read the request

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(token.id for token in self.tokens)


def stream_answers(
    model: Model,
    requests: Iterable[Request],
    reporter: Reporter = SILENT,
    *,
    draft: Sequence[int] = (),
    enough: Callable[[int, Answer], bool] | None = None,
    growing: bool = False,
) -> Iterator[tuple[int, Answer]]:
    """Each request's index and answer, in the order in which they finish.

    A request's own `answer` is an opening that is held: the model writes up to `max_tokens` more.
    A request that the model cannot read fails alone. Progress is the caller's to report.

    `draft` is a guess at the answers, which changes only the speed. `enough` is asked as an answer
    grows, and ends it by returning True. With `growing`, unfinished answers are yielded too.
    """
    tokenizer, limit = model.tokenizer, model.engine.config.token_limit

    def spell(ids: Sequence[int], stop: Ending | None) -> Answer:
        return Answer(*tokenizer.decode_answer(ids, final=stop is not None), stop)

    for index, asked in enumerate(requests):
        try:
            request, prompt = prepare(model, asked, reporter)
            ids = list(given_ids(model, request, len(prompt)))
        except InputError as error:
            yield index, Answer(stop="error", error=str(error))
            continue
        full = len(prompt) + len(ids) + request.max_tokens > limit
        stop: Ending = "limit" if full else "max_tokens"
        for step in generate(
            model.engine,
            [*(token.id for token in prompt), *ids],
            request.max_tokens,
            tokenizer.end_ids,
            request.sampling,
            request.heads_off,
            reporter.check,
            draft[len(ids) :],
        ):
            ids.append(step.choice.id)
            if ids[-1] in tokenizer.end_ids:
                stop = "end"
                break
            if enough and enough(index, spell(ids, None)):
                stop = "enough"
                break
            if growing:
                yield index, spell(ids, None)
        yield index, spell(ids, stop)
