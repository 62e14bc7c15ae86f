"""The four-bit tax: what rounding a model's weights saves, and what it changes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from heedmap.arrays import Floats
from heedmap.diagnostics.statistics import spearman
from heedmap.diagnostics.tax.results import PrecisionTax, PromptTax, QuestionKind, Tax, TaxQuestion
from heedmap.engine.engine import common_prefix
from heedmap.engine.generation import generate
from heedmap.errors import Check
from heedmap.explain.steering import Steer, rank
from heedmap.model.config import every_head
from heedmap.model.matrix import PRECISIONS
from heedmap.ops.batch import Batch, Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.answering import answer
from heedmap.runs.model import Model, ModelOptions, load_model
from heedmap.runs.run import DEFAULT_MAX_TOKENS, Request, Run
from heedmap.text.conversation import Conversation

# A short, sure answer can survive rounding that changes every open one, so both kinds are asked.
BUILT_IN: dict[QuestionKind, tuple[str, ...]] = {
    "closed": (
        "What is the capital of France?",
        "How many days are there in a week?",
        "Which planet is closest to the Sun?",
    ),
    "open": (
        "Explain why the sky is blue.",
        "Write a short poem about the sea.",
        "Suggest a good way to learn a language.",
    ),
}
_TIMED_TOKENS = 16
_ROWS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class _Reading:
    """How one precision reads the answer that `full` wrote."""

    run: Run
    logprobs: Floats  # [answer token, vocabulary]


def measure_tax(
    options: ModelOptions,
    prompts: Sequence[str] = (),
    reporter: Reporter = SILENT,
    *,
    like: Conversation | None = None,
    max_tokens: int = DEFAULT_MAX_TOKENS,
) -> Tax:
    """Measure what rounding the weights changes.

    Loads each precision in turn, whichever `options` names, and drops it before the next.
    Each prompt takes the place of the last message of `like`.
    """
    questions = [TaxQuestion(text, "given") for text in prompts] or [
        TaxQuestion(text, kind) for kind, texts in BUILT_IN.items() for text in texts
    ]
    like = like or Conversation.of("")
    requests = [Request(like.with_text(question.text), max_tokens) for question in questions]
    full: list[_Reading] = []
    results = []
    for precision in PRECISIONS:
        options = replace(options, precision=precision)
        model = load_model(options, reporter, [request.conversation for request in requests])
        options = replace(options, name=model.info.name)
        results.append(_measure_precision(model, requests, full, reporter))
        del model
    return Tax(full[0].run.model.name, tuple(questions), tuple(results))


def _measure_precision(
    model: Model, requests: Sequence[Request], full: list[_Reading], reporter: Reporter
) -> PrecisionTax:
    """The first call fills `full`, which later ones are compared with."""
    label = f"Measuring {model.info.precision}"
    quiet = replace(reporter, progress=SILENT.progress)
    prompts = []
    for index, request in enumerate(requests):
        reporter.progress(label, index, len(requests))
        own = answer(model, request, quiet)
        fixed = full[index].run if index < len(full) else own
        reading = _read(model, replace(own.request, answer=fixed.base.answer), quiet)
        if index == len(full):
            full.append(reading)
        prompts.append(_compare(full[index], reading, own))
    speed = _tokens_per_second(model, full[0].run.base.prompt, reporter.check)
    reporter.progress(label, len(requests), len(requests))
    info, resident = model.info, model.engine.backend.resident_bytes
    return PrecisionTax(info.precision, info.backend, info.adapter, resident, speed, tuple(prompts))


def _read(model: Model, request: Request, reporter: Reporter) -> _Reading:
    run = answer(model, request, reporter)
    engine, rows = model.engine, range(run.prompt_length - 1, len(run.tokens) - 1)
    # Two precisions are never loaded together, so whole distributions must wait on the host.
    logprobs = np.empty((len(rows), engine.config.vocabulary), np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        residual, unused = engine.cache.residual(part.start, part.stop), (0,) * len(part)
        batch = Batch(
            (Branch(unused),), unused, layers=range(0), residual=residual, keep_logits=True
        )
        logits = engine.run(batch, reporter.check).logits
        assert logits is not None
        shifted = logits[0] - logits[0].max(axis=1, keepdims=True)
        total = np.exp(shifted).sum(axis=1, keepdims=True)
        logprobs[start : start + len(part)] = shifted - np.log(total)
    return _Reading(Steer(afresh=False).finish(model, run, reporter), logprobs)


def _compare(full: _Reading, rounded: _Reading, own: Run) -> PromptTax:
    kl = np.vecdot(np.exp(full.logprobs), full.logprobs - rounded.logprobs)
    agrees = full.logprobs.argmax(axis=1) == rounded.logprobs.argmax(axis=1)
    before, after = _word_scores(full.run), _word_scores(rounded.run)
    words = sorted(before.keys() & after.keys())
    shared = common_prefix(full.run.base.answer, own.base.answer)
    return PromptTax(
        answer=own.answer,
        answer_tokens=tuple(token.text for token in own.answer_tokens),
        parts_at=None if own.base.answer == full.run.base.answer else shared,
        kl_per_token=tuple(np.maximum(kl, 0).tolist()),
        top1_agreement=float(agrees.mean()),
        attention_moved=_attention_moved(full.run, rounded.run),
        steering_spearman=(
            spearman([before[word] for word in words], [after[word] for word in words])
            if len({before[word] for word in words}) > 1
            else None
        ),
        top_word=max(after, key=after.__getitem__)[1] if after else None,
    )


def _word_scores(run: Run) -> dict[tuple[int, str], float]:
    """By each measured word's place and text."""
    ranking = rank(run)
    assert ranking
    places = {word: index for index, word in enumerate(ranking.steering.words)}
    words = (row for row in ranking.measured if row.kind == "word")
    return {(places[row.part], row.part.text): row.kl or 0 for row in words}


def _attention_moved(full: Run, rounded: Run) -> float:
    """The share of a head's attention that lands elsewhere, on average over the answer's rows."""
    rows = np.arange(full.prompt_length - 1, len(full.tokens) - 1)
    total = 0.0
    for layer in range(full.activations.layers):
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            gaps = full.activations.shares(layer, part) - rounded.activations.shares(layer, part)
            total += float(np.abs(gaps).sum()) / 2
    return total / (len(every_head(full.activations)) * len(rows))


def _tokens_per_second(model: Model, prompt: Sequence[int], check: Check) -> float:
    """The same number of tokens at every precision, wherever its answer would have ended."""
    prompt = prompt[: max(1, model.engine.config.token_limit - _TIMED_TOKENS)]
    steps = generate(model.engine, prompt, _TIMED_TOKENS, check=check)
    arrivals = [time.perf_counter() for _ in steps]
    arrivals.append(time.perf_counter())  # The last token is run too, for its keys.
    return 1 / float(np.median(np.diff(arrivals)))
