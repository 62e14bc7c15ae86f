"""Continuous batching: many answers are written side by side, and share each pass over the weights.

Rows that a pass has to spare check guesses at the tokens to come. A guess changes only the speed.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise, takewhile

from heedmap.engine.engine import Engine
from heedmap.engine.sampling import GREEDY, Sampler, Sampling
from heedmap.engine.slots import Lease, SlotPool, default_budget
from heedmap.errors import Check, never_cancel
from heedmap.model.config import Head
from heedmap.ops.batch import Batch, Branch, Outputs
from heedmap.ops.sites import knock_outs

MOST_SEQUENCES = 64
# An answer first gets room for so many tokens. One that outgrows it is read again with more.
_FIRST_ROOM = 256
_MOST_SCORED = 128  # rows in a pass, each with a whole vocabulary of logits


class Continuation:
    """A prompt and the answer that is being written for it. Set `done` to end it early."""

    def __init__(
        self,
        prompt: Sequence[int],
        max_tokens: int,
        sampling: Sampling = GREEDY,
        heads_off: frozenset[Head] = frozenset(),
        draft: Sequence[int] = (),
    ) -> None:
        self.ids = list(prompt)  # and then the answer's
        self.prompt_length = len(prompt)
        self.max_tokens = max_tokens
        self.heads_off = heads_off
        self.sampler = None if sampling.is_greedy else Sampler(sampling)
        self.guesser = _Guesser(prompt, draft)
        self.done = False

    @property
    def answer(self) -> list[int]:
        return self.ids[self.prompt_length :]


class _Guesser:
    """Follows the draft, and then wherever it or the prompt has the last two tokens."""

    def __init__(self, prompt: Sequence[int], draft: Sequence[int]) -> None:
        self._text = (*prompt, *draft)
        self._at = len(prompt)
        self.streak = 0  # tokens in a row that it had right

    def guess(self, count: int) -> Sequence[int]:
        return self._text[self._at : self._at + count]

    def note(self, before: int, token: int) -> None:
        if self.guess(1) == (token,):
            self._at, self.streak = self._at + 1, self.streak + 1
        else:
            self._at, self.streak = self._after.get((before, token), len(self._text)), 0

    @cached_property
    def _after(self) -> dict[tuple[int, int], int]:
        return {pair: at for at, pair in enumerate(pairwise(self._text), 2)}


@dataclass(eq=False)
class _Running:
    sequence: Continuation
    lease: Lease
    length: int  # that it has room for
    cached: int  # positions


def generate_many(
    engine: Engine,
    sequences: Iterable[Continuation],
    end_ids: Collection[int] = (),
    check: Check = never_cancel,
    budget: int | None = None,
) -> Iterator[Continuation]:
    """Yields a sequence each time it has gained a token. At its last, it is `done`.

    Each must leave room for a token, and is taken from `sequences` only when its turn is near.
    Their keys and values take at most `budget` bytes, unless one alone needs more. The base
    sequence is read where a prompt begins with it, and is not changed.
    """
    scheduler = _Scheduler(engine, sequences, budget or default_budget(engine))
    while scheduler.admit(check):
        batch, parts = scheduler.next_batch()
        outputs = engine.run(batch, check)
        for running, first, guess in parts:
            sequence = running.sequence
            for row in range(len(guess) + 1):
                token = _choose(sequence, outputs, first + row)
                sequence.guesser.note(sequence.ids[-1], token)
                running.cached = len(sequence.ids)
                sequence.ids.append(token)
                sequence.done = token in end_ids or len(sequence.ids) == _end(engine, sequence)
                yield sequence
                check()
                if sequence.done or guess[row : row + 1] != (token,):
                    break


class _Scheduler:
    """Decides which sequences run, and which of their tokens are in each pass.

    Rows are given out in the order of admission. So a prompt that others read is always computed
    before theirs, or in the same pass.
    """

    def __init__(self, engine: Engine, sequences: Iterable[Continuation], budget: int) -> None:
        self._engine = engine
        self._budget = budget
        self._pool = SlotPool(engine, budget)
        self._source = iter(sequences)
        self._waiting: deque[Continuation] = deque()
        self._running: list[_Running] = []

    def admit(self, check: Check) -> bool:
        """Give the places of finished sequences to waiting ones. False when none is left."""
        self._retire()
        waiting = self._waiting
        unread = sum(len(one.sequence.ids) - one.cached for one in self._running)
        while len(self._running) < MOST_SEQUENCES and unread < self._engine.backend.batch_rows:
            check()
            waiting.extend(islice(self._source, max(0, 2 - len(waiting))))
            if not waiting:
                break
            sequence = waiting[0]
            room = max(_FIRST_ROOM, 2 * len(sequence.answer))
            length = min(len(sequence.ids) + room, _end(self._engine, sequence))
            alike = len(waiting) > 1 and waiting[1].heads_off == sequence.heads_off
            following = waiting[1].ids if alike else ()
            lease = self._pool.lease(sequence.ids, length, sequence.heads_off, following)
            if lease is None:
                break
            self._running.append(_Running(waiting.popleft(), lease, length, lease.prefix_length))
            unread += len(sequence.ids) - lease.prefix_length
        return self.admit(check) if self._pool.is_lost else bool(self._running)

    def next_batch(self) -> tuple[Batch, list[tuple[_Running, int, tuple[int, ...]]]]:
        """And each sequence that it gives a token, with its first scored branch and its guess.

        Only a branch's last row is scored, so each token of a guess is a branch of its own.
        """
        branches: list[Branch] = []
        parts = []
        left, ahead = self._engine.backend.batch_rows, self._guess_length()
        known = range(self._engine.config.vocabulary)
        for running in self._running:
            if left <= 0:
                break
            sequence, slot = running.sequence, running.lease.slot
            writes, count = knock_outs(sequence.heads_off), len(sequence.ids)
            tokens = tuple(sequence.ids[running.cached : running.cached + left])
            branches.append(Branch(tokens, running.cached, writes, slot=slot))
            running.cached += len(tokens)
            left -= len(tokens)
            if running.cached == count:
                guess = sequence.guesser.guess(min(ahead, running.length - count - 1))
                guess = tuple(takewhile(known.__contains__, guess))
                parts.append((running, len(branches) - 1, guess))
                branches += (
                    Branch((t,), at, writes, slot=slot) for at, t in enumerate(guess, count)
                )
                left -= len(guess)
        sampled = any(running.sequence.sampler for running, *_ in parts)
        return Batch(tuple(branches), targets=(0,), top=1, keep_logits=sampled), parts

    def _guess_length(self) -> int:
        """Guesses fill the rows that cost next to nothing.

        More are worth their arithmetic only if they save whole passes, which takes every
        sequence's guess to be right.
        """
        running = self._running
        rows = sum(len(one.sequence.ids) - one.cached for one in running)
        spare = self._engine.costs.spare_rows(rows) // len(running)
        streak = min(one.sequence.guesser.streak for one in running)
        return min(max(spare, streak), _MOST_SCORED // len(running) - 1)

    def _retire(self) -> None:
        if lost := self._pool.is_lost:  # Another job has had the cache meanwhile.
            self._pool = SlotPool(self._engine, self._budget)
        for running in self._running[::-1]:
            sequence = running.sequence
            if lost or sequence.done or len(sequence.ids) == running.length:
                self._running.remove(running)
                if not lost:
                    self._pool.release(running.lease)
                if not sequence.done:
                    self._waiting.appendleft(sequence)


def _end(engine: Engine, sequence: Continuation) -> int:
    return min(sequence.prompt_length + sequence.max_tokens, engine.config.token_limit)


def _choose(sequence: Continuation, outputs: Outputs, branch: int) -> int:
    if sequence.sampler:
        assert outputs.logits is not None
        return sequence.sampler.choose(outputs.logits[branch, 0], sequence.ids)
    assert outputs.scores is not None
    return int(outputs.scores.top_ids[branch, 0, 0])
