"""Reasoning: what a model writes between two marks before it replies."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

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
