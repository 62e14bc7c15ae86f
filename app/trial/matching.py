"""Finding a text in an answer, whatever its letter case, its spaces or the form of its accents."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import regex

Stretch = tuple[int, int]

# Chinese, Japanese and Thai put no spaces round a word, and Korean joins its particles on.
_LETTER = r"[[\p{WB=ALetter}\p{WB=Hebrew_Letter}\p{WB=Numeric}\p{M}]--\p{Hangul}]"
_INSIDE_WORD = regex.compile(
    rf"(?<={_LETTER})(?:{_LETTER}|'(?!s\b)\p{{L}})|(?<=\p{{L}}{{3}}'|n')\p{{Ll}}{{1,2}}\b"
    r"|(?<=\d)[.,]\d|(?<=\d[.,])\d",
    regex.VERSION1,
)
_QUOTES = str.maketrans("‘’“”", "''\"\"")


@lru_cache(maxsize=1 << 12)
def _folded(text: str, any_case: bool) -> tuple[str, Sequence[int]]:
    """The text in a form that compares well, and where each of its characters came from."""
    if text.isascii():
        return text.lower() if any_case else text, range(len(text) + 1)
    parts, origins = [], list[int]()
    for found in regex.finditer(r"\X", text):
        part = unicodedata.normalize("NFKC", found[0]).translate(_QUOTES)
        parts.append(part.casefold() if any_case else part)
        origins += [found.start()] * len(parts[-1])
    return "".join(parts), [*origins, len(text)]


def fold(text: str) -> str:
    return " ".join(_folded(text, True)[0].split())


@lru_cache(maxsize=1 << 12)
def _pattern(text: str, any_case: bool) -> regex.Pattern[str]:
    return regex.compile(r"\s+".join(map(regex.escape, _folded(text, any_case)[0].split())))


def find(sought: str, text: str, any_case: bool = True, whole: bool = True) -> list[Stretch]:
    """Each place in `text`. A `whole` match neither starts nor ends inside a word or a number."""
    folded, origins = _folded(text, any_case)
    return [
        (origins[found.start()], origins[found.end()])
        for found in _pattern(sought, any_case).finditer(folded, overlapped=True)
        if not (whole and any(_INSIDE_WORD.match(folded, edge) for edge in found.span()))
    ]


def find_longest(sought: Iterable[str], text: str) -> list[tuple[Stretch, str]]:
    """Whole matches in order, without those inside a longer one, as "spam" is in "not spam"."""
    places = [(place, each) for each in sought for place in find(each, text)]
    kept: list[tuple[Stretch, str]] = []
    for place, each in sorted(places, key=lambda found: (found[0][0], -found[0][1])):
        if not kept or place[0] >= kept[-1][0][1]:
            kept.append((place, each))
    return kept


def count_words(text: str) -> list[Stretch]:
    """Words as a word processor counts them: between spaces, or a character each in Chinese."""
    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}"
    runs = regex.finditer(rf"[{unspaced}]|[^\s{unspaced}]+", text)
    return [run.span() for run in runs if any(map(str.isalnum, run[0]))]
