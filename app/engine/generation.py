"""Writing an answer token by token, or reading one that is given."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.activations import Activations
from heedmap.engine.engine import Engine, OnReading
from heedmap.engine.sampling import GREEDY, Sampler, Sampling
from heedmap.engine.step_queue import StepQueue
from heedmap.errors import Check, never_cancel
from heedmap.model.config import Head
from heedmap.ops.batch import Batch, Branch, Outputs, Scores

TOP_CHOICES = 5
# With the token before them they fill a tile of 64 rows, which costs about five decoding steps.
_DRAFT_AT_ONCE = 63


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
    activations: Activations  # of every token before it
    attention: Floats | None = None  # `read`, if the pass handed it back
    next_is_ready: bool = False  # the same pass gave the next step too

    @property
    def read(self) -> Floats:
        """[layer, head, key]: the attention row that produced it."""
        if self.attention is None:
            return self.activations.row(len(self.activations) - 1)
        return self.attention


def generate(
    engine: Engine,
    prompt: Sequence[int],
    max_tokens: int,
    end_ids: Collection[int] = (),
    sampling: Sampling = GREEDY,
    heads_off: frozenset[Head] = frozenset(),
    check: Check = never_cancel,
    draft: Sequence[int] = (),
    on_reading: OnReading | None = None,
    is_last: Callable[[int], bool] = lambda token: False,
) -> Iterator[Step]:
    """Generate an answer, a token at a time.

    Once exhausted, the engine's record holds every token, the answer's last included.
    `draft` is a guess at the answer, which changes only the speed. It is checked many tokens to a
    pass, and decoding starts where it stops being what is chosen. `is_last` is asked of each
    token in turn, and can end the answer before `max_tokens`.
    """
    end = min(len(prompt) + max_tokens, engine.config.token_limit)
    if end <= len(prompt):
        return
    sampler = None if sampling.is_greedy else Sampler(sampling)
    # The answer's last token is always chosen and never guessed, so that it ends the loop below.
    known = range(engine.config.vocabulary)
    draft = draft[: end - len(prompt) - 1]
    draft = tuple(takewhile(lambda token: token in known and token not in end_ids, draft))

    def scoring(rows: int) -> dict[str, Any]:
        """The targets are placeholders: a token is not known until its row is scored."""
        return {"targets": (0,) * rows, "top": TOP_CHOICES, "keep_logits": sampler is not None}

    def step_batch(token: int, position: int) -> Batch:
        return engine.storing_batch((token,), position, **scoring(1))

    guess = draft[:_DRAFT_AT_ONCE]
    engine.rewind(prompt[:-1], end, heads_off)
    outputs = engine.extend([*prompt, *guess], check, on_reading, **scoring(len(guess) + 1))
    record = engine.cache
    steps = StepQueue(engine, step_batch, check)
    while True:
        choices = list(_choose(outputs, guess, sampler, record.ids))
        ending = next((at for at, choice in enumerate(choices, 1) if is_last(choice.id)), None)
        choices, draft = choices[:ending], () if ending else draft
        record.drop_last(len(guess) + 1 - len(choices))
        position, token, activations = len(record.ids), choices[-1].id, record.activations()
        for at, choice in enumerate(choices, position + 1 - len(choices)):
            yield Step(choice, activations.first(at), outputs.attention, at < position)

        if engine.cache is not record:  # Another job has had the cache meanwhile.
            engine.rewind(record.ids, end, heads_off)
            engine.extend(record.ids, check)
            record = engine.cache
            steps.clear()
        draft = draft[len(choices) :] if draft[len(choices) - 1 :][:1] == (token,) else ()
        if guess := draft[:_DRAFT_AT_ONCE]:
            outputs = engine.extend([*record.ids, token, *guess], check, **scoring(len(guess) + 1))
            continue

        last = ending is not None or token in end_ids or position + 1 == end
        greedy_steps = 0 if sampler or last else end - position - 1
        outputs = steps.run(token, position, greedy_steps)
        record.append((token,), outputs)
        if last:
            return


def read_answer(
    engine: Engine,
    prompt: Sequence[int],
    answer: Sequence[int],
    heads_off: frozenset[Head] = frozenset(),
    check: Check = never_cancel,
    on_reading: OnReading | None = None,
) -> list[Choice]:
    """Score exactly these answer tokens, in one pass."""
    ids = [*prompt, *answer]
    engine.hold(ids, heads_off, check, on_reading)
    rows = engine.cache.residual(len(prompt) - 1, len(ids) - 1)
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


def _choose(
    outputs: Outputs, guess: tuple[int, ...], sampler: Sampler | None, ids: Sequence[int]
) -> Iterator[Choice]:
    """The choices for as long as they are the guess, which ends `ids`, and the one after that."""
    scores = outputs.scores
    assert scores is not None
    for row in range(len(guess) + 1):
        token = likeliest = int(scores.top_ids[0, row, 0])
        logprob = scores.top_logprobs[0, row, 0]
        if sampler:
            assert outputs.logits is not None
            logits = outputs.logits[0, row]
            token = sampler.choose(logits, ids[: len(ids) - len(guess) + row])
            logprob += logits[token] - logits[likeliest]
        yield _choice(scores, row, token, logprob)
        if guess[row : row + 1] != (token,):
            return


def _choice(scores: Scores, index: int, token: int, logprob: np.float32) -> Choice:
    top_ids, top_logprobs = scores.top_ids[0, index], scores.top_logprobs[0, index]
    return Choice(token, float(logprob), tuple(top_ids.tolist()), tuple(top_logprobs.tolist()))
