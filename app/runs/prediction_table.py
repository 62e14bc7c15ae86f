"""Rows of predictions as arrays: the form in which the lens keeps them, and files store them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.engine.generation import Choice
from heedmap.runs.measurement import require, require_arrays
from heedmap.runs.run import Prediction
from heedmap.text.tokenizer import Token


@dataclass(frozen=True, eq=False)
class PredictionTable:
    logprobs: Floats  # [row, answer token], of the answer's own tokens
    top_ids: Ints  # [row, answer token, rank]
    top_logprobs: Floats
    ids: tuple[int, ...]  # each of the top ids once,
    texts: tuple[str, ...]  # and its text

    @classmethod
    def of(cls, rows: Sequence[Sequence[Prediction]]) -> Self:
        choices = [[each.choice for each in row] for row in rows]
        texts = {
            token: text
            for row in rows
            for each in row
            for token, text in zip(each.choice.top_ids, each.top_texts, strict=True)
        }
        return cls(
            np.array([[choice.logprob for choice in row] for row in choices], np.float32),
            np.array([[choice.top_ids for choice in row] for row in choices], np.int64),
            np.array([[choice.top_logprobs for choice in row] for row in choices], np.float32),
            tuple(texts),
            tuple(texts.values()),
        )

    def rows(self, answer: Sequence[Token], only: slice = slice(None)) -> list[list[Prediction]]:
        """[row][token] for `only` these tokens of the answer."""
        texts = dict(zip(self.ids, self.texts, strict=True))

        def one(token: Token, logprob: float, ids: list[int], top: list[float]) -> Prediction:
            choice = Choice(token.id, logprob, tuple(ids), tuple(top))
            return Prediction(choice, tuple(texts[each] for each in ids))

        arrays = (a[:, only].tolist() for a in (self.logprobs, self.top_ids, self.top_logprobs))
        return [list(map(one, answer[only], *row)) for row in zip(*arrays, strict=True)]

    def validate(self, rows: int, tokens: int) -> None:
        ranks = max(2, self.top_ids.shape[-1])
        require_arrays((rows, tokens), logprobs=self.logprobs)
        require_arrays((rows, tokens, ranks), top_ids=self.top_ids, top_logprobs=self.top_logprobs)
        spelled = set(self.top_ids.ravel().tolist()) <= set(self.ids)
        require(spelled and len(self.ids) == len(self.texts), "it lacks the text of a guess")
