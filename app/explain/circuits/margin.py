"""The margin: one number for how firmly the model chose some answer tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.engine import common_prefix
from heedmap.engine.experiments import Base
from heedmap.errors import InputError
from heedmap.explain.ablate import Ablation, Rival
from heedmap.explain.why import EMPTY_RIVAL
from heedmap.ops.batch import Scores
from heedmap.runs.run import Run
from heedmap.text.tokenizer import Tokenizer
from heedmap.text.wording import quoted


@dataclass(frozen=True)
class Margin:
    """The summed log-odds of `tokens` or, with a `rival`, one token's logit minus the rival's.

    If a rival only carries on where a given answer stops, the answer has no token to set against
    it. The margin is then that of not carrying on: minus the log-odds of the rival's next token.
    """

    tokens: tuple[int, ...]  # indexes into the answer
    rival: int | None = None  # a token id
    sequel: int | None = None  # the rival's next token, where the answer has none

    @property
    def sign(self) -> int:
        return 1 if self.sequel is None else -1

    def base(self, run: Run) -> Base:
        """The sequence to score."""
        base = run.base
        return base if self.sequel is None else replace(base, answer=(*base.answer, self.sequel))

    def rivals(self, base: Base) -> tuple[int, ...]:
        """As a batch takes them: one for each answer token."""
        return () if self.rival is None else (self.rival,) * len(base.answer)

    @property
    def as_rival(self) -> Rival | None:
        other = self.sequel if self.rival is None else self.rival
        return None if other is None else Rival(self.tokens[0], other)

    def of(self, ablation: Ablation) -> float | None:
        """The margin after an edit. None until that has been rerun."""
        held, rival = ablation.held, self.as_rival
        other = ablation.rival(rival) if rival else None
        if self.sequel is not None:
            return None if other is None else float(np.log(-np.expm1(min(other, -1e-30))) - other)
        if not held or not held.covers(self.tokens):
            return None
        if rival is None:
            return float(held.log_odds[list(self.tokens)].sum())
        return None if other is None else float(held.logprobs[rival.token]) - other

    def read(self, scores: Scores) -> Floats:
        """[branch]"""
        terms = scores.log_odds if self.rival is None else scores.logprob - scores.rival_logprob
        return np.asarray(self.sign * terms[:, list(self.tokens)].sum(axis=1), np.float32)


def find_margin(
    tokenizer: Tokenizer, run: Run, chosen: Sequence[int] = (), versus: str | None = None
) -> Margin:
    """The margin that a question asks about.

    For the chosen answer tokens, or all. `versus` stands in from the first of them on.
    """
    answer = run.base.answer
    tokens = tuple(chosen) or tuple(range(len(answer)))
    if not 0 <= min(tokens) <= max(tokens) < len(answer):
        raise InputError(f"The answer's tokens are numbered 0 to {len(answer) - 1}.")
    if versus is None:
        return Margin(tokens)
    rival = tokenizer.encode_answer(versus)
    if not rival:
        raise InputError(EMPTY_RIVAL)
    shared = common_prefix(answer[tokens[0] :], rival)
    at = tokens[0] + shared
    if shared < len(rival):
        return (
            Margin((at,), rival[shared]) if at < len(answer) else Margin((at,), None, rival[shared])
        )
    if at < len(answer) and run.answer_tokens[at].text[:1].isalnum():
        return Margin((at,))  # The rival is the start of the answer's word, which carries on.
    raise InputError(f"The answer already says {quoted(versus)} there. Give a rival that differs.")
