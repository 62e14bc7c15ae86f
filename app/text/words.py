"""The units that steering removes from a prompt, and the text that is left without them."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import regex

# Words as Unicode's Word_Break property defines them, for scripts that are written with spaces.
_MARKS = r"[\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}]*"
_LETTER = rf"[\p{{WB=ALetter}}\p{{WB=Hebrew_Letter}}]{_MARKS}"
_DIGIT = rf"\p{{WB=Numeric}}{_MARKS}"
_CONNECTOR = rf"\p{{Pc}}{_MARKS}"
_INSIDE_WORD = r"[\p{WB=MidLetter}\p{WB=MidNumLet}']"
_INSIDE_NUMBER = r"[\p{WB=MidNum}\p{WB=MidNumLet}']"
_LINK = rf"(?:{_LETTER}(?:{_INSIDE_WORD}(?={_LETTER}))?|{_DIGIT}(?:{_INSIDE_NUMBER}(?={_DIGIT}))?)"
_SPACED_WORD = regex.compile(rf"(?:(?<!\p{{Pc}})\p{{Pc}}++)?{_LINK}(?:{_LINK}|{_CONNECTOR})*")
_WORD = regex.compile(
    rf"{_SPACED_WORD.pattern}"
    r"|(?=[\p{S}\p{Extended_Pictographic}]|[#*]\ufe0f?\u20e3)\X"
    rf"|(?P<unspaced>(?:(?!{_LETTER}|{_DIGIT})[\p{{L}}\p{{N}}]{_MARKS})+)"
    r"|(?<!\S)\p{P}++(?!\S)"
)
_CHARACTER = regex.compile(r"\X")

_LINE_END = r"[\n\v\f\r\x85\u2028\u2029]"
_SPACE = regex.compile(r"[\t\p{Zs}]")
_SPACES = regex.compile(rf"{_SPACE.pattern}*")
# Quotation marks differ by language, so their neighbours decide whether they open or close.
_AFTER_OPENING = regex.compile(
    rf"(?<=(?:\A|{_LINE_END}){_SPACES.pattern}|[\p{{Ps}}¿¡]"
    r"|(?:\A|[\s\p{Ps}\p{Pd}:=])\p{Quotation_Mark}+)"
)
_CLOSING = regex.compile(
    r"\s|\Z|[\p{Pe}\p{Terminal_Punctuation}…]|(?!\p{Ps})\p{Quotation_Mark}(?![\p{L}\p{N}])"
)
_SEAM_CONTEXT = 16

_NOT_A_FULL_STOP = (
    r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|vs|cf|[Ee]\.g|[Ii]\.e|\p{Lu}\.\p{Lu})"
    rf"|(?:\A|{_LINE_END}){_SPACES.pattern}\d{{1,3}})"  # the number of a list item
)
# A straight quotation mark closes if an odd number stand before it on its line.
_INSIDE_QUOTES = r'(?:\A|\n)[^"\n]*(?:"[^"\n]*"[^"\n]*)*"[^"\n]*'
_SENTENCE_END = regex.compile(
    rf"(?:\.(?<!{_NOT_A_FULL_STOP}\.)|(?!\.)[\p{{Sentence_Terminal}}…])"
    r"[\p{Pe}\p{Quotation_Mark}]*+(?=\s)"
    rf"|[。！？]++[\p{{Pe}}\p{{Pf}}]*+(?:(?=\x22)(?<={_INSIDE_QUOTES})\x22)?"
    rf"|{_LINE_END}|\Z"
)


@dataclass(frozen=True)
class Segment:
    """A part of a text. Offsets count code points."""

    text: str
    start: int
    end: int


def find_words(text: str, token_spans: Sequence[tuple[int, int]]) -> list[Segment]:
    """Words, emoji, symbols, and punctuation that stands alone, in order.

    In scripts without spaces, the tokens say where one word ends and the next begins.
    """
    uncuttable = _inside_tokens(token_spans)
    words: list[Segment] = []
    for found in _WORD.finditer(text):
        if found["unspaced"]:
            words += _cut_between_tokens(text, found.start(), found.end(), uncuttable)
        else:
            words.append(Segment(found[0], found.start(), found.end()))
    return words


def find_sentences(text: str) -> list[Segment]:
    """A sentence ends at its closing punctuation, or with its line."""
    ends = [found.end() for found in _SENTENCE_END.finditer(text)]
    return _without_padding(text, zip([0, *ends], ends, strict=False))


def find_token_units(text: str, token_spans: Sequence[tuple[int, int]]) -> list[Segment]:
    """Tokens without their spaces. The tokens that share a character make one unit."""
    units = _cut_between_tokens(text, 0, len(text), _inside_tokens(token_spans))
    return _without_padding(text, ((unit.start, unit.end) for unit in units))


def find_groups(words: Sequence[Segment]) -> list[list[Segment]]:
    """The occurrences of each repeated word, whatever their letter case."""
    groups: dict[str, list[Segment]] = {}
    for word in words:
        groups.setdefault(unicodedata.normalize("NFD", word.text).casefold(), []).append(word)
    return [group for group in groups.values() if len(group) > 1]


def remove_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Delete the spans, and with each the one space that would otherwise betray the gap."""
    kept = ""
    position = 0
    for start, end in _merge_into_phrases(text, spans):
        kept += text[position:start]
        position = end
        following = text[end : end + _SEAM_CONTEXT]
        if _SPACE.match(following) and _AFTER_OPENING.match(kept, len(kept)):
            position += 1
        elif _SPACE.match(kept[-1:]):
            if _CLOSING.match(following) and not _one_word(kept[:-1], following):
                kept = kept[:-1]
        elif _one_word(kept, following) and not _cuts_a_word(text, start, end):
            kept += " "
    return kept + text[position:]


def _inside_tokens(token_spans: Sequence[tuple[int, int]]) -> set[int]:
    return {offset for start, end in token_spans for offset in range(start + 1, end)}


def _cut_between_tokens(text: str, start: int, end: int, uncuttable: set[int]) -> Iterator[Segment]:
    for character in _CHARACTER.finditer(text, start, end):
        cut = character.end()
        if cut == end or cut not in uncuttable:
            yield Segment(text[start:cut], start, cut)
            start = cut


def _without_padding(text: str, spans: Iterable[tuple[int, int]]) -> list[Segment]:
    trimmed = []
    for start, end in spans:
        if core := text[start:end].strip():
            first = text.index(core, start)
            trimmed.append(Segment(core, first, first + len(core)))
    return trimmed


def _merge_into_phrases(text: str, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Spans with nothing but spaces between them go as one."""
    phrases: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if phrases and _SPACES.fullmatch(text[phrases[-1][1] : start]):
            phrases[-1] = (phrases[-1][0], max(end, phrases[-1][1]))
        elif start < end:
            phrases.append((start, end))
    return phrases


def _one_word(left: str, right: str) -> bool:
    """Whether a word would run across the seam if the two were put together."""
    left = left[-_SEAM_CONTEXT:]
    words = _SPACED_WORD.finditer(left + right[:_SEAM_CONTEXT])
    return any(word.start() < len(left) < word.end() for word in words)


def _cuts_a_word(text: str, start: int, end: int) -> bool:
    """A token taken from the middle of a word leaves one word, not two."""
    return _one_word(text[:start], text[start:]) and _one_word(text[:end], text[end:])
