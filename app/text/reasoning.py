"""Reasoning: what a model writes between two marks before it replies."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

DEFAULT_MAX_REASONING = 1024
TAIL = 12
"""The last tokens of a prompt that show whether it has opened the reasoning."""


class Marks(NamedTuple):
    opening: str
    closing: str


MARKS = (
    Marks("<think>", "</think>"),
    Marks("<|channel>thought", "<channel|>"),
    Marks("[THINK]", "[/THINK]"),
)


class Split(NamedTuple):
    reasoning: str  # without its marks
    reply_at: int  # where the reply starts in the text; its end, while the reasoning goes on
    finished: bool


def opened_by(prompt: str) -> Marks | None:
    """The marks of the reasoning that a prompt ends by opening."""
    return next((marks for marks in MARKS if prompt.rstrip().endswith(marks.opening)), None)


def may_open(answer: str) -> bool:
    """Whether an answer so far is the first part of a mark that opens reasoning."""
    text = answer.lstrip()
    return bool(text) and any(marks.opening.startswith(text) for marks in MARKS)


def split_reasoning(prompt: str, answer: str) -> Split | None:
    """None unless the prompt's end or the answer's start opens some reasoning."""
    text = answer.lstrip()
    marks = opened_by(prompt) or next((one for one in MARKS if text.startswith(one.opening)), None)
    if marks is None:
        return None
    reasoning, closing, reply = text.removeprefix(marks.opening).partition(marks.closing)
    return Split(reasoning.strip(), len(answer) - len(reply.lstrip()), bool(closing))


def reply_start(prompt: Sequence[str], answer: Sequence[str]) -> int:
    """The index of the first answer token after the reasoning, given the tokens' texts."""
    split = split_reasoning("".join(prompt[-TAIL:]), "".join(answer))
    return bisect_right(list(accumulate(map(len, answer))), split.reply_at) if split else 0


class Budget:
    """Counts an answer's tokens as they come. Reasoning has a budget of its own."""

    def __init__(
        self, spell: Callable[[int], str], prompt: Sequence[int], reply: int, reasoning: int
    ) -> None:
        self._spell, self._reply = spell, reply
        self._prompt = [spell(token) for token in prompt[-TAIL:]]
        self._texts: list[str] = []
        self._is_reasoning = False
        self.reply_start = 0
        self.spent: Literal["max_tokens", "max_reasoning"] | None = None
        # The empty block with which a template switches reasoning off.
        closed = "".join(self._prompt).rstrip().endswith(tuple(one.closing for one in MARKS))
        self._reasoning = 0 if closed else reasoning
        self.most = reply + self._reasoning

    def take(self, token: int) -> bool:
        """Whether the answer must end with this token."""
        self._texts.append(self._spell(token))
        count = len(self._texts)
        if count <= TAIL or self.reply_start == count - 1:
            split = split_reasoning("".join(self._prompt), "".join(self._texts))
            self._is_reasoning = not split.finished if split else may_open("".join(self._texts))
            self.reply_start = reply_start(self._prompt, self._texts)
        if self._is_reasoning and self._reasoning:
            self.spent = "max_reasoning" if count >= self._reasoning else None
        elif count - self.reply_start >= self._reply or count >= self.most:
            self.spent = "max_tokens"
        return self.spent is not None
