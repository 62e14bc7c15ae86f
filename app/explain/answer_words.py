"""The answer as whole words, and which of them are worth asking about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex

from heedmap.runs.run import Run
from heedmap.text.words import find_token_units, find_words

# English words that a sentence's grammar supplies. Negations, numbers, "yes", "he" and "she"
# are left out on purpose: a prompt does decide those.
_GRAMMAR_WORDS = """
    a an the this that these those some any each such
    i i'm i'd i'll i've me my we we're we'll us our you you're you'd you'll you've your
    it it's its they they're them their there there's here here's that's let's
    am is are was were be been being has have had having do does did
    can could will would shall should may might must
    of in on at to for from by with as into onto about than through
    and or but so if then because while also too very just
    what which who whom whose when where how why
"""
_GRAMMAR = frozenset(_GRAMMAR_WORDS.split())
_SPACED_LETTER = regex.compile(r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}]")
_MEANINGFUL = regex.compile(r"[\p{L}\p{N}\p{Extended_Pictographic}]")


@dataclass(frozen=True)
class AnswerWord:
    text: str
    start: int  # code points in the answer
    end: int
    tokens: tuple[int, ...]
    is_content: bool  # a whole word that is neither punctuation nor mere grammar


def is_grammar(word: str) -> bool:
    return word.casefold().replace("’", "'") in _GRAMMAR or not _MEANINGFUL.search(word)


def answer_words(run: Run, with_reasoning: bool = False) -> tuple[AnswerWord, ...]:
    tokens = run.answer_tokens
    token_at: dict[int, list[int]] = {}
    for index, token in enumerate(tokens):
        for offset in range(token.start, token.end):
            token_at.setdefault(offset, []).append(index)
    prompt_end = run.tokens[run.prompt_length - 1]
    joins_prompt = prompt_end.role == "prompt" and _SPACED_LETTER.match(prompt_end.text[-1:])
    words = []
    split = find_token_units if is_spelt_out(run) else find_words
    for span in split(run.answer, [(token.start, token.end) for token in tokens]):
        held = {index for offset in range(span.start, span.end) for index in token_at[offset]}
        is_content = not (span.start == 0 and joins_prompt) and not is_grammar(span.text)
        is_content |= split is find_token_units
        words.append(AnswerWord(span.text, span.start, span.end, tuple(sorted(held)), is_content))
    return tuple(word for word in words if with_reasoning or word.tokens[-1] >= run.reply_start)


def is_spelt_out(run: Run) -> bool:
    """Whether a model of characters reads one string of letters. Those then stand for words."""
    text = run.request.conversation.text
    is_one_word = len(text) > 1 and text.isascii() and text.isalnum()
    return is_one_word and [token.text for token in run.tokens[: run.prompt_length]] == list(text)


def text_of(run: Run, tokens: Sequence[int]) -> str:
    """From the first of these answer tokens to the last. The end token has no text."""
    first, last = run.answer_tokens[min(tokens)], run.answer_tokens[max(tokens)]
    return run.answer[first.start : last.end]


@lru_cache(maxsize=512)
def vocabulary(text: str) -> tuple[str, ...]:
    """A text's words in the form in which they are compared: no case, and no possessive."""
    return tuple(word_key(word.text) for word in find_words(text, []))


def word_key(word: str) -> str:
    return word.casefold().replace("’", "'").removesuffix("'s")


def same_word(key: str, other: str) -> bool:
    """Whether two keys are the same but for a plural's ending."""
    short, long = sorted((key, other), key=len)
    return short == long or (len(short) > 3 and long in (f"{short}s", f"{short}es"))
