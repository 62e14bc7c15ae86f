"""Carrying a token on to the end of its word, so that no sentence has to quote a piece."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex

from heedmap.engine.experiments import Base, pack
from heedmap.errors import Check
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import knock_outs
from heedmap.runs.model import Model
from heedmap.runs.run import Run

_LONGEST_WORD = 8  # tokens
_LETTER = r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}\p{WB=Numeric}\p{WB=Extend}]"
# Spaces, then a word or any one character. It is whole once something else has followed it.
_FIRST_WORD = regex.compile(rf" *(?:{_LETTER}+(?:['’]{_LETTER}+)*|(?P<single>\X))?")


@dataclass(frozen=True)
class Opening:
    """The answer's tokens `first` to `kept`, and then `ids`, as the start of a word."""

    first: int
    kept: int
    ids: tuple[int, ...]
    branch: Callable[[Base], Branch | None] | None = None  # None: after the prompt as it is


def finish_words(model: Model, run: Run, openings: Sequence[Opening], check: Check) -> list[str]:
    """The likeliest whole word from each opening, with its space. Empty where the answer ends."""
    base, engine = run.base, model.engine
    written = [opening.ids for opening in openings]

    def spelled(at: int) -> tuple[str, bool]:
        ids = base.answer[openings[at].first : openings[at].kept] + written[at]
        text = model.tokenizer.decode_answer(ids, final=False)[0]
        word = _FIRST_WORD.match(text)
        assert word
        ends = ids[-1] in model.tokenizer.end_ids
        return word[0], ends or word["single"] is not None or word.end() < len(text)

    def branch(at: int) -> Branch | None:
        opening = openings[at]
        if len(base.prompt) + opening.kept + len(written[at]) > engine.config.token_limit:
            return None
        if opening.branch is None:
            return Branch(written[at], len(base.prompt) + opening.kept, knock_outs(base.heads_off))
        # A base's last answer token is only scored, so any will do.
        answer = (*base.answer[: opening.kept], *written[at], 0)
        return opening.branch(Base(base.prompt, answer, base.heads_off))

    for _ in range(_LONGEST_WORD):
        unfinished = (at for at in range(len(openings)) if not spelled(at)[1])
        branches = {at: found for at in unfinished if (found := branch(at))}
        if not branches:
            break
        groups = pack(list(branches.values()), engine.backend.batch_rows)
        batches = (Batch(group, targets=(0,), top=1) for group in groups)
        outputs = engine.run_all(base.inputs, base.heads_off, batches, check)
        chosen = [int(ids[0, 0]) for out in outputs if out.scores for ids in out.scores.top_ids]
        for at, token in zip(branches, chosen, strict=True):
            written[at] += (token,)
    return [spelled(at)[0] for at in range(len(openings))]
