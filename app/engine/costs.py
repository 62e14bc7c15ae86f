"""How much work a pass is, and how fast an engine has lately done its work."""

from collections import deque
from collections.abc import Iterable
from statistics import median_high

from heedmap.model.config import Config
from heedmap.model.weights import count_weights
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.protocol import Backend

_PASSES_REMEMBERED = 5
_ATTENTION_COST = 2  # its multiplications take this many times as long as a matrix's


class CostModel:
    """Estimates how long work will take.

    Work is counted in multiplications. Every pass corrects the estimates.
    """

    def __init__(self, config: Config, backend: Backend) -> None:
        self._config = config
        self._is_gpu = backend.is_gpu
        self._batch_rows = backend.batch_rows
        self._head = config.vocabulary * config.width
        tables = self._head * (1 if config.tied else 2)
        positions = config.positions * config.width if config.learned_positions else 0
        self._layers = count_weights(config) - tables - positions
        # However few its rows, a pass reads every weight and starts every kernel.
        self._least_rows = 256 if backend.is_gpu else 16
        self._guess = 5e11 if backend.is_gpu else 5e10
        self._compiling = backend.name == "wgsl"  # Its first pass mostly compiles kernels.
        self._rates: deque[float] = deque(maxlen=_PASSES_REMEMBERED)
        self._steps: deque[float] = deque(maxlen=_PASSES_REMEMBERED)

    def seconds(self, branches: Iterable[Branch], scored: int = 0) -> float:
        """For these branches in full batches, with this many rows of each scored."""
        work = sum(self.work(branch, scored) for branch in branches)
        return work * (1 + self._least_rows / self._batch_rows) / self._rate

    def scoring_seconds(self, rows: int) -> float:
        """For one pass through the output head alone."""
        return (rows + self._least_rows) * self._head / self._rate

    def decoding_seconds(self, tokens: int) -> float:
        if self._steps:
            return tokens * median_high(self._steps)
        return tokens * self._least_rows * (self._layers + self._head) / self._rate

    def spare_rows(self, rows: int) -> int:
        """How many more rows a pass of this many can take at next to no cost."""
        tile = 64 if self._is_gpu else 6
        return -rows % tile

    def note(self, batch: Batch, seconds: float) -> None:
        if self._compiling:
            self._compiling = False
        elif batch.is_step:
            self._steps.append(seconds)
        elif seconds > 0 and (work := self._work_of_pass(batch)):
            self._rates.append(work / seconds)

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
        return median_high(self._rates or [self._guess])
