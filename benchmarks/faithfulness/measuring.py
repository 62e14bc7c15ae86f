"""Checking one case, and scoring its words by every method."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from app.attention.maps import Target, reading
from app.files import atomic_write
from app.measurements.deep import SteerDeep
from app.measurements.ranking import Ranking, rank
from app.measurements.steering import Steer
from app.runs.answering import answer
from app.runs.measurement import Json
from app.runs.model import Model
from app.runs.removals import tokens_of
from app.runs.results import Removal
from app.runs.run import Request, Run
from app.text.conversation import Conversation
from benchmarks.faithfulness import scoring
from benchmarks.faithfulness.cases import Case

ANSWER_TOKENS = 16


def counts(model: Model, case: Case, kept_in: Path | None = None) -> bool:
    """Decided by the greedy answers alone, so that no score can choose the prompts."""
    if case.contrast is None:
        return True
    texts = (case.text, case.contrast.text)
    return case.contrast.heeded(
        *(answer_text(model, Conversation.of(t, case.raw), kept_in) for t in texts)
    )


def answer_text(model: Model, prompt: Conversation, kept_in: Path | None = None) -> str:
    def generate() -> Json:
        return {"answer": answer(model, Request(prompt, ANSWER_TOKENS)).answer}

    return str(_kept(model, prompt, kept_in, ".answer.json", generate)["answer"])


def measure_case(model: Model, case: Case, kept_in: Path | None = None) -> Json:
    """The answer, its telling tokens, and for each scope what `scores` gives."""
    prompt = Conversation.of(case.text, case.raw)

    def measure() -> Json:
        run = answer(model, Request(prompt, ANSWER_TOKENS))
        deleted = SteerDeep(Steer()).finish(model, Steer().finish(model, run))
        hidden = Steer(method="hide").finish(model, run)
        every = range(len(run.predictions))
        telling = telling_tokens(case, run) or every
        return {
            "answer": run.answer,
            "told": "".join(run.answer_tokens[at].text for at in telling),
            "whole": scores(deleted, hidden, every),
            "telling": scores(deleted, hidden, telling),
        }

    return _kept(model, prompt, kept_in, ".scores.json", measure)


def telling_tokens(case: Case, run: Run) -> list[int]:
    """The answer's tokens that show the key word was heeded. No score has a say in them."""
    start, end = case.contrast.marked(run.answer) if case.contrast else (0, 0)
    return [at for at, t in enumerate(run.answer_tokens) if t.start < end and start < t.end]


def scores(deleted: Run, hidden: Run, tokens: Sequence[int]) -> Json:
    """For these answer tokens, by method: `parts` as [start, score], and Heedmap's `strong`."""
    assert deleted.steering
    words, deleting = deleted.steering.words, rank(deleted, tokens)
    read = np.zeros(len(deleted.tokens))
    for token in tokens:
        row = reading(deleted, deleted.prompt_length + token - 1, Target())
        read[: len(row)] += row / len(tokens)

    def of_words(score: Callable[[Removal], float]) -> Json:
        return {"parts": [(w.spans[0].start, float(score(w))) for w in words], "strong": None}

    def slope(word: Removal) -> float:
        assert word.deep_per_token is not None
        return float(word.deep_per_token[list(tokens)].sum()) / deleting.floor

    return {
        scoring.LENGTH.name: of_words(lambda word: len(word.text)),
        scoring.ATTENTION.name: of_words(
            lambda word: 100 * read[tokens_of(deleted, word.spans)].sum()
        ),
        scoring.ALONE.name: _in_floors(deleting, ("word",)),
        scoring.DEFAULT.name: _in_floors(deleting, ("word", "group")),
        scoring.DEEP.name: of_words(slope),
        scoring.HIDE.name: _in_floors(rank(hidden, tokens), ("word", "group")),
    }


def _in_floors(ranking: Ranking, kinds: Sequence[str]) -> Json:
    rows = (row for row in ranking.measured if row.kind in kinds)
    parts = [(row.removal.spans[0].start, (row.kl or 0) / ranking.floor) for row in rows]
    return {"parts": parts, "strong": ranking.strong_from / ranking.floor}


def _kept(
    model: Model,
    prompt: Conversation,
    folder: Path | None,
    suffix: str,
    compute: Callable[[], Json],
) -> Json:
    """What `folder` already holds, for these weights and this prompt, is reused."""
    if folder is None:
        return compute()
    identity = f"{model.info.revision} {model.info.precision} {prompt.text}"
    name = hashlib.sha256(identity.encode()).hexdigest()[:16]
    path = folder / f"{name}{'.raw' if prompt.raw else ''}{suffix}"
    if path.exists():
        return dict(json.loads(path.read_bytes()))
    result = compute()
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(result), encoding="utf-8")
    return result
