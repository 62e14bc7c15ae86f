"""Writing an answer token by token, or reading one that is given."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.arrays import Floats
from app.engine.activations import Activations
from app.engine.engine import Engine
from app.engine.sampling import GREEDY, Sampler, Sampling
from app.errors import Check, never_cancel
from app.model.config import Head
from app.ops.batch import LAST_CHOICE, Batch, Branch, Outputs, Scores

TOP_CHOICES = 5


@dataclass(frozen=True)
class Choice:
    """An answer token, with the model's own probabilities at that place."""

    id: int
    logprob: float
    top_ids: tuple[int, ...]
    top_logprobs: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Step:
    choice: Choice
    read: Floats  # [layer, head, key]: the attention row that produced it
    activations: Activations  # of every token before it


def generate(
    engine: Engine,
    prompt: Sequence[int],
    max_tokens: int,
    end_ids: Collection[int] = (),
    sampling: Sampling = GREEDY,
    heads_off: frozenset[Head] = frozenset(),
    check: Check = never_cancel,
) -> Iterator[Step]:
    """Once exhausted, the engine's record holds every token, the answer's last included."""
    end = min(len(prompt) + max_tokens, engine.config.token_limit)
    sampler = None if sampling.is_greedy else Sampler(sampling)
    # The target is a placeholder: the token is not known until its row is scored.
    scoring: dict[str, Any] = {
        "targets": (0,),
        "top": TOP_CHOICES,
        "keep_logits": sampler is not None,
    }

    def step_batch(token: int, position: int) -> Batch:
        return engine.storing_batch((token,), position, **scoring)

    engine.rewind(prompt[:-1], end, heads_off)
    outputs = engine.extend(prompt, check, **scoring)
    record = engine.record
    running: Callable[[], Outputs] | None = None
    for position in range(len(prompt), end):
        choice = _choose(outputs, sampler, record.ids)
        last = choice.id in end_ids or position + 1 == end
        activations = record.activations()
        read = activations.row(position - 1) if outputs.attention is None else outputs.attention
        yield Step(choice, read, activations)

        if engine.record is not record:  # Another job has had the cache meanwhile.
            engine.rewind(record.ids, end, heads_off)
            engine.extend(record.ids, check)
            record, running = engine.record, None
        batch = step_batch(choice.id, position)
        awaited = running or engine.submit(batch, check)
        # A greedy choice stays on the device, so the next pass can queue behind this one.
        ahead = sampler is None and not last
        running = engine.submit(step_batch(LAST_CHOICE, position + 1), check) if ahead else None
        outputs = engine.verify(batch, awaited())
        record.append((choice.id,), outputs)
        if last:
            return


def read_answer(
    engine: Engine,
    prompt: Sequence[int],
    answer: Sequence[int],
    heads_off: frozenset[Head] = frozenset(),
    check: Check = never_cancel,
) -> list[Choice]:
    """Score exactly these answer tokens, in one pass."""
    ids = [*prompt, *answer]
    engine.hold(ids, heads_off, check)
    rows = engine.record.residual(len(prompt) - 1, len(ids) - 1)
    return score_residual(engine, rows, answer, check)


def score_residual(
    engine: Engine, rows: Floats, targets: Sequence[int], check: Check
) -> list[Choice]:
    """Send residual rows straight to the output head."""
    branch = Branch(tuple(targets))
    batch = Batch((branch,), branch.tokens, top=TOP_CHOICES, layers=range(0), residual=rows)
    scores = engine.run(batch, check).scores
    assert scores is not None
    return [
        _choice(scores, index, token, scores.logprob[0, index])
        for index, token in enumerate(targets)
    ]


def _choose(outputs: Outputs, sampler: Sampler | None, earlier: Sequence[int]) -> Choice:
    scores = outputs.scores
    assert scores is not None
    likeliest, logprob = int(scores.top_ids[0, 0, 0]), scores.top_logprobs[0, 0, 0]
    if sampler is None:
        return _choice(scores, 0, likeliest, logprob)
    assert outputs.logits is not None
    logits = outputs.logits[0, 0]
    token = sampler.choose(logits, earlier)
    return _choice(scores, 0, token, logprob + (logits[token] - logits[likeliest]))


def _choice(scores: Scores, index: int, token: int, logprob: np.float32) -> Choice:
    top_ids, top_logprobs = scores.top_ids[0, index], scores.top_logprobs[0, index]
    return Choice(token, float(logprob), tuple(top_ids.tolist()), tuple(top_logprobs.tolist()))
