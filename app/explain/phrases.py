"""Which neighbouring words to take away together."""

from collections.abc import Iterator

from heedmap.explain.causes import A_SHARE, Cause, Causes
from heedmap.text.conversation import Span

_LONGEST_PHRASE = 5  # words


def possible_phrases(causes: Causes) -> list[Span]:
    """Neighbours that may act together, the likeliest first: each run of content words.

    Grammar words join the run that they lead to, if they matter by themselves.
    """
    found: dict[Span, float] = {}
    for chunk in _chunks(causes):
        top = max(word.score or 0 for word in chunk)
        sentence = causes.sentence_of(chunk[0])
        whole = len(causes.words_in(sentence)) if sentence else 0
        while chunk[0].is_function_word and len(chunk) > 1:
            matters = (chunk[0].score or 0) >= A_SHARE * top
            if matters and not causes.has_point and len(chunk) < whole:
                break
            chunk = chunk[1:]
        has_content = not all(word.is_function_word for word in chunk)
        if has_content and 1 < len(chunk) <= min(_LONGEST_PHRASE, whole - 1):
            span = Span(*chunk[0].span[:2], chunk[-1].span.end)
            found[span] = causes.in_input(chunk[0]) + sum(word.relevance or 0 for word in chunk)
    return sorted(found, key=lambda span: -found[span])


def _chunks(causes: Causes) -> Iterator[list[Cause]]:
    chunk: list[Cause] = []
    for word in (each for each in causes.words if each.outcome and not each.is_option):
        if chunk and not _joins(causes, chunk[-1], word):
            yield chunk
            chunk = []
        chunk.append(word)
    if chunk:
        yield chunk


def _joins(causes: Causes, word: Cause, after: Cause) -> bool:
    gap = Span(word.span.message, word.span.end, after.span.start)
    return (
        after.span.message == gap.message
        and not causes.conversation.quote(gap).strip(" ")
        and after.holds_point == word.holds_point
        and (word.is_function_word or not after.is_function_word)
    )
