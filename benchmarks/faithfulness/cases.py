"""Turning a template into a prompt whose key word and fillers are known.

<Angle brackets> mark the key word, and <key/other> also gives the word of its contrast. Each ~
takes a filler, and {braces} mark a wrong answer that the prompt offers. [a|b] is a in the
calibration half and b in the test half.
"""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Literal, get_args

Half = Literal["calibration", "test"]
FILLERS = ("really", "just", "actually", "now", "basically", "perhaps", "maybe", "also")


@dataclass(frozen=True)
class Template:
    text: str
    # Patterns for the answer and for the contrast's. Left out, each must name its own key word,
    # and before the wrong answer: naming both with their owners swapped is not heeding it.
    markers: tuple[str, str] | None = None
    raw: bool = False


@dataclass(frozen=True)
class Contrast:
    """The same prompt with another key word, and what tells the two answers apart."""

    text: str
    markers: tuple[str, str]

    def heeded(self, answer: str, contrast_answer: str) -> bool:
        """Each answer has its own marker and lacks the other's. An empty marker asks nothing."""
        answers = (answer, contrast_answer)
        return all(
            re.search(marker, own, re.IGNORECASE) and not re.search(marker, other, re.IGNORECASE)
            for marker, own, other in zip(self.markers, answers, answers[::-1], strict=True)
            if marker
        )

    def marked(self, answer: str) -> tuple[int, int]:
        """Where the answer has its own marker; an empty span if it has or needs none."""
        found = re.search(self.markers[0], answer, re.IGNORECASE)
        return found.span("named" if "named" in found.re.groupindex else 0) if found else (0, 0)


@dataclass(frozen=True)
class Case:
    kind: str
    half: Half
    text: str
    keys: tuple[int, ...]  # where each mention of the key word starts
    fillers: tuple[int, ...]
    raw: bool = False
    contrast: Contrast | None = None
    key: str = ""


def build_cases(templates: Mapping[str, Sequence[Template | str]]) -> list[Case]:
    """Every template once in each half."""
    return [
        _fill(kind, Template(template) if isinstance(template, str) else template, half)
        for half in get_args(Half)
        for kind, of_kind in templates.items()
        for template in of_kind
    ]


def deal_cases(templates: Mapping[str, Sequence[Template]]) -> list[Case]:
    """Every template in one half only. They alternate within a kind, its raw ones last."""
    return [
        _fill(kind, template, half)
        for kind, of_kind in templates.items()
        for template, half in zip(sorted(of_kind, key=lambda t: t.raw), cycle(get_args(Half)))
    ]


def _fill(kind: str, template: Template, half: Half) -> Case:
    marked = _for_half(template.text, half)
    unused = random.Random(marked).sample(FILLERS, marked.count("~"))
    text, other_text, key, other_key, wrong = "", "", "", "", ""
    keys, fillers = [], []
    for piece in re.split(r"(<.*?>|{.*?}|~)", marked):
        own = other = piece
        if piece.startswith("<"):
            keys.append(len(text))
            key, _, other_key = piece[1:-1].partition("/")
            own, other = key, other_key
        elif piece.startswith("{"):
            own = other = wrong = piece[1:-1]
        elif piece == "~":
            fillers.append(len(text))
            own = other = unused.pop()
        text, other_text = text + own, other_text + other
    first, second = template.markers or (_named_before(key, wrong), _named_before(other_key, wrong))
    markers = (_for_half(first, half), _for_half(second, half))
    contrast = Contrast(other_text, markers) if other_key else None
    return Case(kind, half, text, tuple(keys), tuple(fillers), template.raw, contrast, key)


def _named_before(word: str, wrong: str) -> str:
    """The first mention: a later one could be copied from the answer itself."""
    return rf"(?s)^((?!\b{wrong}\b).)*?\b(?P<named>{word})\b"


def _for_half(text: str, half: Half) -> str:
    return re.sub(r"\[(.*?)\|(.*?)\]", r"\1" if half == "calibration" else r"\2", text)
