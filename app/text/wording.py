"""Numbers and tokens as people read them, the same in the terminal, the window and exports."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from heedmap.model.config import Head

_MARKS = {"\n": "↵", "\r": "␍", "\t": "⇥"}
_JOINERS = "\u200c\u200d"  # they shape emoji and scripts, and show through their neighbours


def percent(share: float) -> str:
    """One decimal, for shares that are compared with each other."""
    return "<0.1%" if 0 < share < 0.0005 else f"{100 * share:.1f}%"


def chance(probability: float) -> str:
    """A probability in percent.

    As short as a sentence needs, yet never rounded to certainty or to nothing.
    """
    value = 100 * probability
    if value < 0.01:
        return "under 0.01%"
    if value >= 99.95:
        return f"{min(value, 99.99):.2f}%"
    if value >= 99.5:
        return f"{value:.1f}%"
    return f"{value:.1g}%" if value < 0.95 else f"{value:.0f}%"


def short_chance(probability: float) -> str:
    """As `chance`, for a table or a chip: "<0.01%"."""
    return chance(probability).replace("under ", "<")


def chance_arrow(before: float, after: float) -> str:
    """A change of chance for a table, as in "78% → 1%"."""
    return f"{short_chance(before)} → {short_chance(after)}"


def chance_change(before: float, after: float) -> str:
    """A change of chance for a sentence, as in "falls from 78% to 1%"."""
    old, new = chance(before), chance(after)
    if old == new:
        return f"stays near {old}" if old[0].isdigit() else f"stays {old}"
    return f"{'falls' if after < before else 'rises'} from {old} to {new}"


def nats(kl: float) -> str:
    return f"{kl:.1f}" if abs(kl) >= 0.995 else f"{kl:.2f}"


def signed(value: float) -> str:
    """A margin, or a part of one."""
    text = f"{abs(value):.{1 if abs(value) >= 9.995 else 2}f}"
    return "0" if not float(text) else f"+{text}" if value > 0 else f"−{text}"


def duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def speed(first_token_seconds: float, tokens_per_second: float | None) -> str:
    if tokens_per_second is None:
        return f"read in {1000 * first_token_seconds:,.0f} ms"
    rate = f"{tokens_per_second:.{0 if tokens_per_second >= 10 else 1}f}"
    return f"first token {1000 * first_token_seconds:,.0f} ms · {rate} tokens/s"


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 word" and "1,200 words"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def head_names(heads: Iterable[Head]) -> str:
    return ", ".join(f"{layer}.{head}" for layer, head in sorted(heads))


def visible(text: str) -> str:
    """The text on one line, with nothing invisible.

    Line ends and tabs get marks, and other invisible characters their code.
    """
    return "".join(map(_visible_character, text))


def printable(text: str) -> str:
    """The text with its lines, and with no escape code for a terminal to obey."""
    return "".join(c if c in "\n\t" else _visible_character(c) for c in text)


@lru_cache(maxsize=1 << 14)
def label(text: str) -> str:
    """A token on an axis or in a sentence: without its spaces, unless that is all it is."""
    return visible(text.strip(" ")) or "␣" * len(text)


def spaced_label(text: str) -> str:
    """A token in a list of tokens, where " Mary" and "Mary" must be told apart."""
    return f"␣{label(text)}" if text.startswith(" ") and text.strip(" ") else label(text)


def shorten(text: str, length: int = 40) -> str:
    """At most `length` characters, ending on a whole word unless that loses over half of them."""
    if len(text) <= length:
        return text
    space = text.rfind(" ", length // 2, length)
    return f"{text[:space].rstrip(' .,;:') if space > 0 else text[: length - 1]}…"


def quoted(text: str, length: int = 40) -> str:
    """A word or a phrase inside a sentence: in quotation marks, and cut to `length`."""
    return f"“{shorten(label(text), length)}”"


def _visible_character(character: str) -> str:
    if character in _MARKS:
        return _MARKS[character]
    hidden = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")
    return f"U+{ord(character):04X}" if hidden and character not in _JOINERS else character
