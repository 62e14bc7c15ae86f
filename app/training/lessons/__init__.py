"""Lessons: built-in data, with settings that are known to work on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from heedmap.text.chat_files import Dialogue
from heedmap.text.conversation import Conversation
from heedmap.training.lessons import induction, stories
from heedmap.training.sources import Source

_MOST_EXAMPLES = 100_000
_FEWEST_EXAMPLES = 1000


@dataclass(frozen=True)
class Lesson:
    """Built-in data, and the settings that work on it.

    `sources` takes a seed, how many examples there should be, and the context.
    """

    settings: Mapping[str, Any]
    sources: Callable[[int, int, int], list[Source]]


def count_examples(drawn: int) -> int:
    """How many examples a lesson makes.

    Enough that a short run sees none twice, though a tenth is held out.
    """
    return min(max(drawn + drawn // 8, _FEWEST_EXAMPLES), _MOST_EXAMPLES)


def _induction(seed: int, count: int, context: int) -> list[Source]:
    return [Source("spans", "examples", lambda: induction.repeated_spans(seed, count, context + 1))]


def _stories(seed: int, count: int, context: int) -> list[Source]:
    return [
        Source(
            "conversations",
            "examples",
            lambda: (
                Dialogue(Conversation(one.messages)) for one in stories.dialogues(seed, count)
            ),
            weight=15,
            has_conversations=True,
        ),
        Source("stories", "examples", lambda: stories.plain_stories(seed, count // 15), weight=1),
    ]


LESSONS = {
    "induction": Lesson(
        {
            "tokenizer": "chars",
            "layers": 2,
            "width": 64,
            "heads": 4,
            "context": 40,
            "token_limit": 64,
            "batch": 32,
            "steps": 600,
            "rate": 3e-3,
            "warm_up": 50,
            "final_rate": 0.5,
            "weight_decay": 0.0,
            "tied": False,
        },
        _induction,
    ),
    "stories": Lesson(
        {
            "tokenizer": "bpe:1536",
            "layers": 4,
            "width": 96,
            "heads": 4,
            "context": 256,
            "batch": 32,
            "accumulate": 2,
            "steps": 8000,
            "rate": 3e-3,
            "save_every": 1000,
        },
        _stories,
    ),
}
