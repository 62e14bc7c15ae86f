"""Drawing batches without replacement, from several sources mixed by weight.

The order is a pure function of the seed and of how many rows each source has given, so those
counts are all that a checkpoint needs, and no table grows with the corpus.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from heedmap.arrays import Ints
from heedmap.engine.trainer import Examples
from heedmap.training.chat_examples import uncounted
from heedmap.training.corpus import Corpus

DrawnCounts = tuple[int, ...]
"""How many rows have been drawn from each source."""

_ROUNDS = 4
_LENGTH_STEP = 32  # a GPU plans each shape of batch anew, so lengths come in few sizes


class BatchSampler:
    def __init__(
        self, corpora: Sequence[Corpus], weights: Sequence[float], seed: int, context: int
    ) -> None:
        self._corpora = corpora
        self._weights = weights
        self._seed = seed
        self._context = context

    def draw(self, place: DrawnCounts, count: int) -> tuple[list[Ints], DrawnCounts]:
        """The next rows, and the place after them."""
        drawn, rows = list(place), []
        for _ in range(count):
            source = self._most_behind(drawn, range(len(drawn)))
            corpus = self._corpora[source]
            epoch, position = divmod(drawn[source], corpus.count)
            key = _hash(self._seed, source, epoch)
            rows.append(corpus.row(shuffled(position, corpus.count, key), key))
            drawn[source] += 1
        return rows, tuple(drawn)

    def held_out(self, count: int) -> list[Ints]:
        """At most `count` rows, always the same: mixed like the rest, and evenly spread."""
        taken = [0] * len(self._corpora)
        for _ in range(count):
            if left := [i for i, one in enumerate(self._corpora) if taken[i] < one.held_count]:
                taken[self._most_behind(taken, left)] += 1
        return [
            corpus.held_row(index * corpus.held_count // share)
            for corpus, share in zip(self._corpora, taken, strict=True)
            for index in range(share)
        ]

    def batches(self, rows: Sequence[Ints], size: int) -> list[Examples]:
        """Rows of like length share a batch, so that little of it is padding."""
        ordered = sorted(rows, key=len)
        return [self._padded(ordered[at : at + size]) for at in range(0, len(ordered), size)]

    def _most_behind(self, drawn: Sequence[int], among: Sequence[int]) -> int:
        return min(among, key=lambda source: (drawn[source] + 0.5) / self._weights[source])

    def _padded(self, rows: Sequence[Ints]) -> Examples:
        longest = max(map(len, rows)) - 1
        length = min(-(-longest // _LENGTH_STEP) * _LENGTH_STEP, self._context)
        marked = np.full((len(rows), length + 1), uncounted(0), np.int64)
        for into, row in zip(marked, rows, strict=True):
            into[: len(row)] = row
        ids = unmarked(marked)
        return Examples(ids[:, :-1], ids[:, 1:], marked[:, 1:] >= 0)


def unmarked(tokens: Ints) -> Ints:
    """The plain ids, counted or not."""
    return np.where(tokens < 0, ~tokens, tokens)


def shuffled(position: int, count: int, key: int) -> int:
    """What stands at `position` in a shuffle of range(count).

    A Feistel network permutes all numbers of so many bits. It is applied again until the number
    is below `count`.
    """
    half = (max(count - 1, 1).bit_length() + 1) // 2
    mask = (1 << half) - 1
    while True:
        left, right = position >> half, position & mask
        for round_number in range(_ROUNDS):
            left, right = right, left ^ (_hash(key, round_number, right) & mask)
        position = left << half | right
        if position < count:
            return position


def _hash(*numbers: int) -> int:
    """The same in every version of Python and NumPy, as resuming needs."""
    data = b"".join(number.to_bytes(8, "little") for number in numbers)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")
