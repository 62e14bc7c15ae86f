"""The chances of texts that the model did not write, each counted as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import accumulate, pairwise
from math import exp

import numpy as np
import regex

from heedmap.engine.experiments import pack
from heedmap.engine.generation import Choice, score_residual
from heedmap.errors import Check
from heedmap.explain.ablate import ablations
from heedmap.explain.answer_words import text_of
from heedmap.explain.edits import UNCHANGED
from heedmap.explain.verdict import Subject
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import knock_outs
from heedmap.runs.model import Model
from heedmap.runs.run import Run

END_OF_ANSWER = ""
"""As a runner-up: the model would stop there."""

_LISTED, _BEAM = 5, 8
_LONGEST_WORD = 8  # tokens
_LETTER = r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}\p{WB=Numeric}\p{WB=Extend}]"
# Spaces, then a word or any one character.
_FIRST_WORD = regex.compile(rf" *(?:{_LETTER}+(?:['’]{_LETTER}+)*|\X)?")


@dataclass(frozen=True)
class RunnerUp:
    """A word that the model might have written in the subject's place."""

    text: str  # fit to be a question's `versus`
    chance: float  # of the whole word
    is_answer: bool = False


def read_endings(
    model: Model,
    run: Run,
    opening: tuple[int, ...],
    endings: Sequence[tuple[int, ...]],
    check: Check,
) -> list[list[Choice]]:
    """The model's view of each ending after the prompt and this opening of an answer.

    An ending gets a choice for each of its tokens, and one more for what would follow it.
    """
    engine, base = model.engine, run.base
    held = base.prompt + opening
    writes = knock_outs(base.heads_off)
    branches = [Branch((held[-1], *ending), len(held) - 1, writes) for ending in endings]
    batches = (
        Batch(group, keep_residual=True) for group in pack(branches, engine.backend.batch_rows)
    )
    outputs = engine.run_all(held, base.heads_off, batches, check)
    rows = np.concatenate([each.residual for each in outputs if each.residual is not None])
    choices = score_residual(engine, rows, [t for each in endings for t in (*each, 0)], check)
    edges = accumulate((len(each) + 1 for each in endings), initial=0)
    return [choices[start:end] for start, end in pairwise(edges)]


def find_runners_up(model: Model, run: Run, subject: Subject, check: Check) -> tuple[RunnerUp, ...]:
    """The likeliest whole words in the subject's place, by a beam search, with it and its rival."""
    tokenizer, first = model.tokenizer, subject.tokens[0]
    own = text_of(run, subject.tokens)
    found = {own: float(run.logprobs[list(subject.tokens)].sum())}
    rival = subject.rival and ablations(run)[UNCHANGED].rival(subject.rival)
    named = {own: found[own]} | ({subject.versus: rival} if subject.versus and rival else {})
    found |= named
    room = model.engine.config.token_limit - run.prompt_length - first

    def spell(ids: tuple[int, ...]) -> str:
        return tokenizer.decode_answer(ids, final=False)[0]

    def goes_on(ids: tuple[int, ...], token: int) -> bool:
        text = spell((*ids, token))
        word = _FIRST_WORD.match(text)
        return token not in tokenizer.end_ids and word is not None and word.end() == len(text)

    choice = run.predictions[first].choice
    beam: dict[tuple[int, ...], float]
    beam = dict(zip(((token,) for token in choice.top_ids), choice.top_logprobs, strict=True))
    for _ in range(min(_LONGEST_WORD, room)):
        least = nlargest(_LISTED, found.values())[-1] if len(found) >= _LISTED else -np.inf
        beam = {
            ids: beam[ids] for ids in nlargest(_BEAM, beam, beam.__getitem__) if beam[ids] > least
        }
        if not beam:
            break
        views, longer = read_endings(model, run, run.base.answer[:first], list(beam), check), {}
        for (ids, logprob), (*_, after) in zip(beam.items(), views, strict=True):
            if ids[-1] in tokenizer.end_ids:
                found.setdefault(END_OF_ANSWER, logprob)
                continue
            text = spell(ids)
            is_whole = text.strip(" ") and not goes_on(ids, after.top_ids[0])
            if is_whole and not own.strip().startswith(text.strip() + " "):
                found.setdefault(text, logprob)
            for token, more in zip(after.top_ids, after.top_logprobs, strict=True):
                if goes_on(ids, token):
                    longer[(*ids, token)] = logprob + more
        beam = longer
    distinct = {text.strip(" "): text for text in sorted(found, key=found.__getitem__)}
    listed = {*nlargest(_LISTED, distinct.values(), found.__getitem__), *named}
    others = (text for text in listed if text in named or text.strip(" ") != own.strip(" "))
    runners_up = (RunnerUp(text, exp(found[text]), text == own) for text in others)
    return tuple(sorted(runners_up, key=lambda each: -each.chance))
