"""How much work a pass is, and how fast an engine has lately done its work."""

import time
from collections import deque
from collections.abc import Iterable
from statistics import median_high

from heedmap.errors import never_cancel
from heedmap.model.config import Config
from heedmap.model.weights import count_weights
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.protocol import Backend, Program

_PASSES_REMEMBERED = 5
_ATTENTION_COST = 2  # its multiplications take this many times as long as a matrix's


class CostModel:
    """Estimates how long work will take.

    Work is counted in multiplications. The rate is that of the last few passes that were large
    enough to show it. Before there is one, a single layer is timed.
    """

    def __init__(self, config: Config, backend: Backend, program: Program) -> None:
        self._config = config
        self._backend = backend
        self._program = program
        self._head = config.vocabulary * config.width
        tables = self._head * (1 if config.tied else 2)
        positions = config.positions * config.width if config.learned_positions else 0
        self._layers = count_weights(config) - tables - positions
        # However few its rows, a pass reads every weight and starts every kernel.
        self._least_rows = 256 if backend.is_gpu else 16
        self._step_rows = 48 if backend.is_gpu else 6  # rows that take as long as a decoding step
        self._rates: deque[float] = deque(maxlen=_PASSES_REMEMBERED)
        self._steps: deque[float] = deque(maxlen=_PASSES_REMEMBERED)

    def seconds(self, branches: Iterable[Branch], scored: int = 0) -> float:
        """For these branches in full batches, with this many rows of each scored."""
        work = sum(self.work(branch, scored) for branch in branches)
        return work * (1 + self._least_rows / self._backend.batch_rows) / self._rate

    def scoring_seconds(self, rows: int) -> float:
        """For one pass through the output head alone."""
        return (rows + self._least_rows) * self._head / self._rate

    def decoding_seconds(self, tokens: int, sequences: int = 1) -> float:
        """For so many tokens of each sequence, side by side, after their prompts are read."""
        row = (self._layers + self._head) / self._rate
        step = median_high(self._steps) if self._steps else self._step_rows * row
        return tokens * (step + (sequences - 1) * row)

    def spare_rows(self, rows: int) -> int:
        """How many more rows a pass of this many can take at next to no cost."""
        if not self._backend.is_gpu:
            return -rows % 6
        return -rows % (4 if rows <= 16 else 64)

    def note(self, batch: Batch, seconds: float) -> None:
        # On a GPU, a pass that stores a prompt mostly copies its queries and keys to the host.
        copies = self._backend.is_gpu and batch.store
        if batch.is_step:
            self._steps.append(seconds)
        elif batch.rows >= self._least_rows and batch.layers != range(0) and not copies:
            self._rates.append(self._work_of_pass(batch) / max(seconds, 1e-9))

    def work(self, branch: Branch, scored: int = 0) -> int:
        config, rows = self._config, len(branch.tokens)
        seen = branch.shared + rows // 2
        keys = sum(min(seen, layer.window or seen) for layer in config.attention)
        attention = _ATTENTION_COST * 2 * config.query_width * keys
        return rows * (self._layers + attention) + scored * self._head

    def _work_of_pass(self, batch: Batch) -> float:
        work: float = sum(map(self.work, batch.branches)) + self._least_rows * self._layers
        if batch.layers is not None:
            work *= len(batch.layers) / self._config.layers
        if batch.targets:
            branches = len(batch.branches) + (0 if batch.reference is None else 1)
            scored = len(batch.targets) * branches
            work += (scored + self._least_rows) * self._head
        return work

    @property
    def _rate(self) -> float:
        """The median, since one pass may have met a pause or a new kernel."""
        if len(self._rates) < (2 if self._backend.name == "wgsl" else 1):
            self._time_a_layer()
        return median_high(self._rates)

    def _time_a_layer(self) -> None:
        """It leaves the cache alone. On WGSL, the first of two passes compiles the kernels."""
        branch = Branch((0,) * min(32, self._config.token_limit))
        count = -(-4 * self._least_rows // len(branch.tokens))
        batch = Batch((branch,) * count, layers=range(1))
        for _ in range(2):
            started = time.perf_counter()
            self._backend.submit(self._program, batch, never_cancel)()
            self.note(batch, time.perf_counter() - started)
