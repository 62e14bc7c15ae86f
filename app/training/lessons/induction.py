"""Repeated spans of letters, which a model can continue only by looking back for a match."""

import random
from collections.abc import Iterator
from string import ascii_lowercase

TAUGHT_LENGTHS = range(5, 16)
"""With one length, a head that always looks that far back would pass for an induction head."""


def repeated_spans(seed: int, count: int, length: int) -> Iterator[str]:
    """Each is a span of distinct letters, said over and over for `length` letters."""
    chance = random.Random(seed)
    for _ in range(count):
        span = "".join(chance.sample(ascii_lowercase, chance.choice(TAUGHT_LENGTHS)))
        yield (span * length)[:length]
