"""The end of a pass: the final norm, the output head, and the scores of a batch's targets."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Floats
from heedmap.cpu import steps
from heedmap.cpu.memory import floats
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.weights import NormVectors, Panels
from heedmap.model.config import Config
from heedmap.ops.batch import Batch, Scores

_LOGITS_AT_ONCE = 1 << 21
_LEAST_ROWS = 48  # fewer would not repay reading the whole head


class CompiledScoring:
    """Scores a pass's rows on the compiled kernels.

    Rows are scored a few targets at a time, so they lie as [target, branch].
    """

    def __init__(self, config: Config, batch: Batch) -> None:
        self._config = config
        self._batch = batch
        targets = len(batch.targets)
        picks = batch.scored_rows.T
        if batch.reference is not None:  # It follows the batch's own rows in the residual.
            picks = np.column_stack([picks, batch.rows + np.arange(targets)])
        self._picks = np.ascontiguousarray(picks)
        self._targets = np.array(batch.targets, np.int64)
        self._rivals = np.array(batch.rivals or [-1] * targets, np.int64)
        self._summaries = floats(*picks.shape, 5)  # as kernels/score.py has them
        self._top_ids = np.zeros((*picks.shape, batch.top), np.int64)
        self._top_logprobs = floats(*picks.shape, batch.top)
        rows_at_once = max(_LEAST_ROWS, _LOGITS_AT_ONCE // config.vocabulary)
        rounds = 1 if batch.keep_logits else -(-picks.size // rows_at_once)
        self._logits = floats(-(-targets // rounds), picks.shape[1], config.vocabulary)

    def add_steps(
        self, plan: CompiledPlan, residual: Floats, norm: NormVectors, head: Panels
    ) -> Floats:
        """Returns what `Ops.score` does."""
        at_once, branches, vocabulary = self._logits.shape
        normed = floats(at_once * branches, self._config.width)
        for first in range(0, len(self._targets), at_once):
            picks = self._picks[first : first + at_once].ravel()
            rows = len(picks)
            steps.norm(plan, self._config, residual, picks, norm, normed)
            logits = self._logits.reshape(-1, vocabulary)[:rows]
            steps.project(plan, normed[:rows], head, logits)
            shared = {"logits": logits, "vocabulary": vocabulary, "branches": branches}
            shared["summaries"] = self._summaries[first:]
            plan.add(
                "summarise",
                rows,
                targets=self._targets[first:],
                rivals=self._rivals[first:],
                top=self._batch.top,
                cap=self._config.logit_cap,
                top_ids=self._top_ids[first:],
                top_logprobs=self._top_logprobs[first:],
                **shared,
            )
            if self._batch.reference is not None:
                plan.add("diverge", rows, **shared)
        own = self._summaries.swapaxes(0, 1)[: len(self._batch.branches), :, :4]
        points = floats(*own.shape)
        plan.add_host_work(partial(np.copyto, points, own))
        return points.reshape(-1, 4)

    def scores(self) -> Scores:
        logprob, kl, log_odds, rival, _ = self._by_branch(self._summaries).transpose(2, 0, 1)
        top_ids, top_logprobs = self._by_branch(self._top_ids), self._by_branch(self._top_logprobs)
        return Scores(logprob, kl, log_odds, rival, top_ids, top_logprobs)

    def logits(self) -> Floats | None:
        return self._by_branch(self._logits) if self._batch.keep_logits else None

    def _by_branch(self, array: NDArray[Any]) -> NDArray[Any]:
        """A copy as [branch, target, …], without the reference."""
        return array.swapaxes(0, 1)[: len(self._batch.branches)].copy()
