"""Making a run: streaming an answer, or reading one that is given."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.engine import common_prefix
from heedmap.engine.generation import Choice, generate, read_answer
from heedmap.errors import Check, InputError, never_cancel
from heedmap.model.config import require_head
from heedmap.ops.batch import Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.model import Model
from heedmap.runs.notices import as_read, notice_answer, notice_unread
from heedmap.runs.run import Prediction, Request, Run, Stop, Timing
from heedmap.runs.sinks import find_sinks, guess_sinks
from heedmap.text.answer_text import AnswerText
from heedmap.text.chat import encode_prompt, require_readable_prompt, whole_prompt_ids
from heedmap.text.conversation import Message
from heedmap.text.reasoning import Budget
from heedmap.text.tokenizer import Token
from heedmap.text.turns import encode_turn

_Item = TypeVar("_Item")
_ROWS_AT_ONCE = 64
_READING = "Reading the prompt"


def stream_answer(
    model: Model, request: Request, reporter: Reporter = SILENT, draft: Sequence[int] = ()
) -> Iterator[Run]:
    """A Run for each pass that gives new tokens, and last the finished one.

    `draft` is an answer's ids from before an edit. It changes the speed, and not the result.
    """
    request, prompt = prepare(model, _with_given_turn(model, request), reporter)
    if request.answer is None:
        yield from _generate(model, request, prompt, reporter, draft)
    else:
        yield _read(model, request, prompt, reporter)


def answer(model: Model, request: Request, reporter: Reporter = SILENT) -> Run:
    return last(stream_answer(model, request, reporter))


def estimate_reading(model: Model, request: Request) -> float:
    """Seconds until the first token, given what the engine holds already."""
    tokens = encode_prompt(model.tokenizer, request.conversation, model.engine.config.token_limit)
    ids = tuple(token.id for token in tokens)
    shared = min(common_prefix(model.engine.cache.ids, ids), len(ids) - 1)
    return model.estimate_seconds([Branch(ids[shared:], shared)], scored=1)


def last(items: Iterator[_Item]) -> _Item:
    """Run a stream of ever more complete results to its end."""
    return deque(items, maxlen=1)[0]


def spell_out(model: Model, choice: Choice) -> Prediction:
    return Prediction(choice, tuple(map(model.tokenizer.token_text, choice.top_ids)))


def prepare(
    model: Model, request: Request, reporter: Reporter
) -> tuple[Request, tuple[Token, ...]]:
    """The request as this model reads it, and its prompt's tokens."""
    request = _checked(model, request, reporter)
    return request, _traced_prompt(model, request, reporter)


def prepare_ids(
    model: Model, request: Request, reporter: Reporter
) -> tuple[Request, tuple[int, ...]]:
    """As `prepare`. Tracing tokens to their words takes a GPU longer than reading them does."""
    request = _checked(model, request, reporter)
    ids = whole_prompt_ids(model.tokenizer, request.conversation, model.engine.config.token_limit)
    return request, ids or tuple(token.id for token in _traced_prompt(model, request, reporter))


def _traced_prompt(model: Model, request: Request, reporter: Reporter) -> tuple[Token, ...]:
    limit = model.engine.config.token_limit
    prompt = encode_prompt(model.tokenizer, request.conversation, limit)
    notice_unread(request.conversation, prompt, reporter)
    if len(prompt) == limit:
        raise InputError(
            f"The prompt fills the limit of {limit:,} tokens, and leaves no room for an answer. "
            "Shorten it."
        )
    return prompt


def given_ids(model: Model, request: Request, prompt_length: int) -> tuple[int, ...]:
    """The ids of `request.answer`, if the model can read them after the prompt."""
    given, limit = request.answer or (), model.engine.config.token_limit
    ids = model.tokenizer.encode_answer(given) if isinstance(given, str) else given
    if not all(0 <= token < model.engine.config.vocabulary for token in ids):
        raise InputError(
            "The held answer has tokens that this model lacks. Write it again, or let it go."
        )
    if prompt_length + len(ids) > limit:
        raise InputError(
            f"The prompt and the answer are {prompt_length + len(ids):,} tokens long, and the "
            f"limit is {limit:,}. Shorten one."
        )
    return ids


def budget_for(model: Model, request: Request, prompt: Sequence[int]) -> Budget:
    """Room for reasoning is set aside only where the template or the request leads to some."""
    tokenizer = model.tokenizer
    reasons = tokenizer.template is not None and tokenizer.template.reasoning_marks is not None
    reasoning = request.max_reasoning if reasons or request.conversation.thinking else 0
    return Budget(tokenizer.token_text, prompt, request.max_tokens, reasoning)


def _with_given_turn(model: Model, request: Request) -> Request:
    """A given answer, or the assistant's last turn, as the model would have had to write it."""
    asked, turn = request.conversation.split_answer()
    if turn and (request.answer is not None or not asked.messages):
        raise InputError("The messages must end with the user's, or with one answer to it.")
    if isinstance(request.answer, str) and request.answer:
        turn = (Message("assistant", request.answer),)
    if not turn:
        return request
    require_readable_prompt(model.tokenizer, asked, model.engine.config.token_limit)
    asked, ids = encode_turn(model.tokenizer, asked, turn)
    is_plain = len(turn) == 1 and ids == model.tokenizer.encode_answer(turn[0].content)
    return replace(request, conversation=asked, answer=turn[0].content if is_plain else ids)


def _checked(model: Model, request: Request, reporter: Reporter) -> Request:
    config = model.engine.config
    if request.max_tokens < 1:
        raise InputError("The longest answer (--max-tokens) must be 1 or more.")
    if request.max_reasoning < 1:
        raise InputError("The longest reasoning (--max-reasoning) must be 1 or more.")
    for layer, head in sorted(request.heads_off):
        require_head((layer, head), config)
    conversation = as_read(model, request.conversation, reporter)
    if isinstance(request.answer, str):
        notice_answer(model.tokenizer, conversation, request.answer, reporter)
    return replace(request, conversation=conversation)


def _generate(
    model: Model,
    request: Request,
    prompt: tuple[Token, ...],
    reporter: Reporter,
    draft: Sequence[int],
) -> Iterator[Run]:
    engine, tokenizer = model.engine, model.tokenizer
    read = [token.id for token in prompt]
    budget = budget_for(model, request, read)
    steps = generate(
        engine,
        read,
        budget.most,
        tokenizer.end_ids,
        request.sampling,
        request.heads_off,
        reporter.check,
        draft,
        partial(reporter.progress, _READING),
        budget.take,
    )
    started = time.perf_counter()
    ids: list[int] = []
    written = AnswerText(tokenizer)
    for step in steps:
        if not ids:
            sinks = guess_sinks(step.activations, step.read)
            timing = Timing(time.perf_counter() - started)
            run = Run(model.info, request, prompt, "", (), step.activations, timing, sinks)
        if not ids or step.attention is None:  # A draft's tokens say nothing of decoding's speed.
            decoding_since, undecoded = time.perf_counter(), len(ids)
        else:
            writing = time.perf_counter() - decoding_since
            timing = replace(timing, tokens_per_second=(len(ids) - undecoded) / writing)
        ids.append(step.choice.id)
        text, tokens = written.add(step.choice.id)
        run = replace(
            run,
            tokens=prompt + tokens,
            answer=text,
            predictions=(*run.predictions, spell_out(model, step.choice)),
            activations=step.activations,
            newest_read=None if step.next_is_ready else step.read,
            timing=timing,
        )
        if not step.next_is_ready:
            yield run

    stop: Stop = "end" if ids[-1] in tokenizer.end_ids else budget.spent or "limit"
    if stop == "limit":
        reporter.notice(f"The answer stopped at the limit of {engine.config.token_limit:,} tokens.")
    elif stop == "max_reasoning":
        reporter.notice(
            f"The model was still reasoning after {len(ids):,} tokens, so there is no answer. "
            "Allow longer reasoning (--max-reasoning)."
        )
    text, tokens = tokenizer.decode_answer(ids, final=True)
    run = replace(run, tokens=prompt + tokens, answer=text, activations=engine.cache.activations())
    yield _finished(run, stop, reporter.check)


def _read(model: Model, request: Request, prompt: tuple[Token, ...], reporter: Reporter) -> Run:
    ids = given_ids(model, request, len(prompt))
    if not ids:
        raise InputError("The answer to explain is empty. Write one, or let the model answer.")
    started = time.perf_counter()
    read, on_reading = [token.id for token in prompt], partial(reporter.progress, _READING)
    choices = read_answer(model.engine, read, ids, request.heads_off, reporter.check, on_reading)
    timing = Timing(time.perf_counter() - started)
    text, tokens = model.tokenizer.decode_answer(ids, final=True)
    predictions = tuple(spell_out(model, choice) for choice in choices)
    # The engine may hold a longer sequence that begins with this one.
    held, count = model.engine.cache.activations(), len(prompt) + len(ids)
    activations = held.first(count)
    run = Run(
        model.info, request, prompt + tokens, text, predictions, activations, timing, sinks=()
    )
    return _finished(run, "given", reporter.check)


def _finished(run: Run, stop: Stop, check: Check) -> Run:
    return replace(
        run,
        stop=stop,
        sinks=find_sinks(run.activations, check),
        newest_read=None,
        answer_read=mean_answer_row(run, check=check),
    )


def mean_answer_row(run: Run, by_value: bool = False, check: Check = never_cancel) -> Floats:
    """[softmax layer, head, key]: the mean of the rows that produced the answer's tokens."""
    activations = run.activations
    rows = np.arange(run.prompt_length - 1, len(run.tokens) - 1)
    total = np.zeros((*activations.queries.shape[1:3], len(run.tokens)), np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        total[..., : some[-1] + 1] += activations.sum_weights(some, 1, by_value, check)
    return total / np.float32(len(rows))
