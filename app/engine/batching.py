"""Continuous batching: many answers are written side by side, and share each pass over the weights.

Rows that a pass has to spare check guesses at the tokens to come. A guess changes only the speed.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from heedmap.engine.engine import Engine
from heedmap.engine.sampling import GREEDY, Sampler, Sampling
from heedmap.engine.slots import Lease, SlotPool, default_budget
from heedmap.errors import Check, never_cancel
from heedmap.model.config import Head
from heedmap.ops.batch import LAST_CHOICE, Batch, Branch, Outputs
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
    cached: int  # positions, once the passes under way have run
    branch: int = 0  # its first in the newest pass
    is_retired: bool = False


class _Pass(NamedTuple):
    pool: SlotPool
    batch: Batch
    outputs: Callable[[], Outputs]
    # Each sequence that it gives a token, with its first branch and its guess.
    writers: list[tuple[_Running, int, tuple[int, ...]]]


def generate_many(
    engine: Engine,
    sequences: Iterable[Continuation],
    end_ids: Collection[int] = (),
    check: Check = never_cancel,
    budget: int | None = None,
    after_pass: Callable[[], None] = lambda: None,
) -> Iterator[Continuation]:
    """Yields a sequence each time it has gained a token. At its last, it is `done`.

    Each must leave room for a token, and is taken from `sequences` only when its turn is near.
    Their keys and values take at most `budget` bytes, unless one alone needs more. The base
    sequence is read where a prompt begins with it, and is not changed.
    """
    scheduler = _Scheduler(engine, sequences, budget or default_budget(engine))
    under_way: _Pass | None = None
    while scheduler.admit(check):
        following = scheduler.submit(check) if not under_way or scheduler.can_run_ahead() else None
        if under_way and not under_way.pool.is_lost:
            yield from _take_tokens(engine, under_way, end_ids, check)
            after_pass()
        under_way = following


def _take_tokens(
    engine: Engine, finished: _Pass, end_ids: Collection[int], check: Check
) -> Iterator[Continuation]:
    outputs = engine.verify(finished.batch, finished.outputs())
    for running, first, guess in finished.writers:
        sequence = running.sequence
        for row in range(0 if running.is_retired else len(guess) + 1):
            token = _choose(sequence, outputs, first + row)
            sequence.guesser.note(sequence.ids[-1], token)
            running.cached += row > 0  # A right guess is in the cache already.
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
        self._is_guessing = False  # the newest pass holds a guess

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

    def can_run_ahead(self) -> bool:
        """A GPU is given the next pass before the host has this one's tokens, and so never waits.

        That rules out sampling and guesses, so a guess that is going well comes first.
        """
        return (
            self._engine.chains_steps
            and not self._is_guessing
            and not any(one.sequence.sampler for one in self._running)
            and not self._guess_length(trusted=True)
        )

    def submit(self, check: Check) -> _Pass | None:
        """Only a branch's last row is scored, so each token of a guess is a branch of its own."""
        branches: list[Branch] = []
        writers = []
        left, ahead = self._engine.backend.batch_rows, self._guess_length()
        known = range(self._engine.config.vocabulary)
        recurrent, extended = self._engine.config.recurrent, set()
        for running in self._running:
            # A recurrent layer's state can be read only after the pass that writes it.
            if recurrent and running.lease.prefix in extended:
                continue
            if running.cached < len(running.lease.ids):
                extended.add(running.lease)
            sequence, slot, start = running.sequence, running.lease.slot, running.cached
            tokens = tuple(sequence.ids[start : start + left]) or (LAST_CHOICE - running.branch,)
            if left <= 0 or start + 1 == running.length:
                continue
            writes, running.branch = knock_outs(sequence.heads_off), len(branches)
            branches.append(Branch(tokens, start, writes, slot=slot))
            running.cached = end = start + len(tokens)
            left -= len(tokens)
            if end >= len(sequence.ids):
                guess = sequence.guesser.guess(min(ahead, running.length - end - 1))
                guess = tuple(takewhile(known.__contains__, guess))
                writers.append((running, running.branch, guess))
                branches += (Branch((t,), at, writes, slot=slot) for at, t in enumerate(guess, end))
                left -= len(guess)
        if not branches:
            return None
        self._is_guessing = any(guess for *_, guess in writers)
        sampled = any(running.sequence.sampler for running, *_ in writers)
        batch = Batch(tuple(branches), targets=(0,), top=1, keep_logits=sampled)
        return _Pass(self._pool, batch, self._engine.submit(batch, check), writers)

    def _guess_length(self, trusted: bool = False) -> int:
        """Guesses fill the rows that cost next to nothing.

        More are worth their arithmetic only if they save whole passes, which takes every
        sequence's guess to be right.
        """
        running = self._running
        if self._engine.config.recurrent:  # A wrong guess cannot be taken out of its state.
            return 0
        unread = [len(one.sequence.ids) - one.cached for one in running]
        streak = min(one.sequence.guesser.streak for one in running)
        spare = self._engine.costs.spare_rows(sum(unread)) // len(running)
        most = min(max(0 if trusted else spare, streak), _MOST_SCORED // len(running) - 1)
        return most if trusted or min(unread) > 0 else 0

    def _retire(self) -> None:
        if lost := self._pool.is_lost:  # Another job has had the cache meanwhile.
            self._pool = SlotPool(self._engine, self._budget)
        for running in self._running[::-1]:
            sequence = running.sequence
            if lost or sequence.done or len(sequence.ids) == running.length:
                self._running.remove(running)
                running.is_retired = True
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
