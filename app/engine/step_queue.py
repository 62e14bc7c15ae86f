"""Decoding steps that are queued ahead, so that a GPU never waits for the host."""

import time
from collections import deque
from collections.abc import Callable

from heedmap.engine.engine import Engine
from heedmap.errors import Check
from heedmap.ops.batch import LAST_CHOICE, Batch, Outputs

# A window holds the interpreter for about this long while it paints. It is also the most work
# that is wasted when an answer ends.
_AHEAD_SECONDS = 0.016
_MOST_AHEAD = 16
_SPANS_COUNTED = 4  # The pace is that of so many times _AHEAD_SECONDS.


class StepQueue:
    """A greedy choice stays on the device, so the steps after it need not wait to hear of it.

    `step_batch` makes the batch of a token at a position.
    """

    def __init__(
        self, engine: Engine, step_batch: Callable[[int, int], Batch], check: Check
    ) -> None:
        self._engine = engine
        self._step_batch = step_batch
        self._check = check
        self._queued: deque[Callable[[], Outputs]] = deque()
        self._finished_at: deque[float] = deque(maxlen=_SPANS_COUNTED * _MOST_AHEAD)

    def run(self, token: int, position: int, greedy_steps: int) -> Outputs:
        """This token's step. Up to `greedy_steps` more may follow, each from the last's choice."""
        engine, queued = self._engine, self._queued
        batch = self._step_batch(token, position)
        if not queued:
            queued.append(engine.submit(batch, self._check))
        self._check()
        while len(queued) <= min(greedy_steps, self._depth()):
            following = self._step_batch(LAST_CHOICE, position + len(queued))
            queued.append(engine.submit(following, self._check))
        outputs = engine.verify(batch, queued.popleft()())
        self._finished_at.append(time.perf_counter())
        return outputs

    def clear(self) -> None:
        """Forget the queued steps, since the cache that they extend is gone."""
        self._queued.clear()

    def _depth(self) -> int:
        if not self._engine.chains_steps:
            return 1
        since = time.perf_counter() - _SPANS_COUNTED * _AHEAD_SECONDS
        while self._finished_at and self._finished_at[0] < since:
            self._finished_at.popleft()
        return 1 + len(self._finished_at) // _SPANS_COUNTED
