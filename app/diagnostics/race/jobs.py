"""The standard job: a prompt of about 64 tokens, 32 words to remove, and a 32-token answer."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer
from heedmap.text.words import find_words, remove_spans

ANSWER_TOKENS = 32
AT_ONCE = 64  # prompts that are answered side by side

_REQUEST = (
    "Write a story about a {nature} {animal} that lives near the {place} and wants to find a "
    "{colour} {thing} before {season} comes. Keep it {mood} and give every character a short name."
)
_CHOICES = {
    "nature": ("brave", "shy", "clever", "lazy", "hungry", "proud", "tiny", "gentle"),
    "animal": ("fox", "rabbit", "bear", "mouse", "wolf", "frog", "horse", "duck"),
    "place": ("river", "forest", "castle", "village", "ocean", "desert", "bridge", "lake"),
    "colour": ("red", "blue", "golden", "green", "silver", "purple", "black", "white"),
    "thing": ("key", "stone", "feather", "book", "coin", "flower", "map", "bell"),
    "season": ("winter", "spring", "summer", "autumn"),
    "mood": ("funny", "calm", "sad", "simple", "light", "strange"),
}
# A model with no chat template reads this in its place. Its words are never removed.
LEAD = (
    "Below is a task from a class on writing for young readers. The teacher read it aloud, and "
    "then one pupil wrote the answer that follows.\n"
)


@dataclass(frozen=True)
class RaceJob:
    prompt: Conversation
    ids: tuple[int, ...]
    removals: tuple[tuple[int, ...], ...]  # the ids without each word
    edited: Conversation  # with another word in the middle


def make_jobs(tokenizer: Tokenizer, count: int) -> list[RaceJob]:
    """The same ones on every machine, and no two alike."""
    chooser = random.Random(0)
    jobs: dict[Conversation, RaceJob] = {}
    while len(jobs) < count:
        job = _job(tokenizer, _choose(chooser))
        jobs[job.prompt] = job
    return list(jobs.values())


def many_prompts(tokenizer: Tokenizer, job: RaceJob) -> list[Conversation]:
    """Other wordings of the job's prompt, to be answered side by side."""
    chooser = random.Random(job.prompt.text)
    return [_framed(tokenizer, _REQUEST.format(**_choose(chooser))) for _ in range(AT_ONCE)]


def every_wording() -> Iterator[str]:
    """Texts that hold every word a job can have."""
    for at in range(max(map(len, _CHOICES.values()))):
        yield _REQUEST.format(**{slot: words[at % len(words)] for slot, words in _CHOICES.items()})


def _choose(chooser: random.Random) -> dict[str, str]:
    return {slot: chooser.choice(words) for slot, words in _CHOICES.items()}


def _framed(tokenizer: Tokenizer, text: str) -> Conversation:
    raw = not tokenizer.has_template
    return Conversation.of(LEAD + text if raw else text, raw)


def _job(tokenizer: Tokenizer, chosen: dict[str, str]) -> RaceJob:
    framed = partial(_framed, tokenizer)
    text = _REQUEST.format(**chosen)
    shorter = (remove_spans(text, [(word.start, word.end)]) for word in find_words(text, ()))
    colours = _CHOICES["colour"]
    edited = _REQUEST.format(**chosen | {"colour": colours[colours.index(chosen["colour"]) - 1]})
    return RaceJob(
        framed(text),
        prompt_ids(tokenizer, framed(text)),
        tuple(prompt_ids(tokenizer, framed(one)) for one in shorter),
        framed(edited),
    )
