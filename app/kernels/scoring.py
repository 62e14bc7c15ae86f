"""The output head on the device: from residual rows to log-probabilities, KL and top tokens."""

from collections.abc import Iterator

import numpy as np

from heedmap.arrays import Floats
from heedmap.kernels.device import round_up
from heedmap.kernels.multiply import multiply, normalise
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import CUT, Linear, Norm
from heedmap.kernels.scratch import FEW_ROWS, Rows, Scratch
from heedmap.kernels.tables import Shape
from heedmap.ops.batch import Batch, Scores

_CHUNK = 1024  # as in score_chunks.wgsl
_SUMMARY_BYTES = 40
_CANDIDATE_BYTES = 8
_WINDOW_BYTES = 128 << 20
_NO_PICK = 0xFFFF_FFFF


class Scoring:
    """The buffers and dispatches that score the picked rows of one shape of batch."""

    def __init__(
        self, space: Scratch, shape: Shape, picks: BufferView, choices: BufferView
    ) -> None:
        self._space = space
        self._shape = shape
        self._choices = choices
        self._picks = picks
        self.results = space.rows("scores", shape.picks, 4 + 2 * shape.top)
        self.logits: list[Rows] = []  # window by window, if the batch keeps them

    def dispatches(
        self, residual: Rows, norm: Norm, head: Linear, cap: float
    ) -> Iterator[Dispatch]:
        space, shape = self._space, self._shape
        rows = residual
        fused_norm: Norm | None = norm
        if not ((shape.is_step or shape.slot_step) and shape.picks == shape.rows <= FEW_ROWS):
            rows, fused_norm = space.rows("normed", shape.picks, residual.columns), None
            yield normalise(space, residual, norm, rows, self._picks)

        chunks = -(-head.outputs // _CHUNK)
        slots = shape.picks * chunks
        common = {
            "summaries": space.scratch("summaries", _SUMMARY_BYTES * slots),
            "candidates": space.scratch("candidates", _CANDIDATE_BYTES * slots * shape.top),
        }
        room = min(_WINDOW_BYTES, space.device.binding_limit) // (4 * shape.picks)
        for first, window in head.windows(max(1, room // CUT) * CUT):
            name = f"logits {len(self.logits)}"
            logits = space.rows(name, shape.picks, round_up(window.outputs, 4))
            if shape.keep_logits:
                self.logits.append(logits)
            yield from multiply(space, rows, window, logits, norm=fused_norm)
            if cap:
                yield _cap_logits(space, logits, cap)
            yield space.dispatch(
                "score_chunks.wgsl",
                {},
                {
                    "first_token": first,
                    "tokens": window.outputs,
                    "chunks": chunks,
                    "top": shape.top,
                },
                {"logits": logits.view, "picks": self._picks, **common},
                (-(-window.outputs // _CHUNK), shape.picks, 1),
                f"[{shape.picks}, {window.outputs}]",
                logits.bytes,
            )
        chooser = _NO_PICK if shape.chooser is None else shape.chooser
        yield space.dispatch(
            "score_merge.wgsl",
            {},
            {"chunks": chunks, "top": shape.top, "chooser": chooser},
            {"scores": self.results.view, "choices": self._choices, "picks": self._picks, **common},
            (shape.picks, 1, 1),
            f"[{shape.picks}, {chunks}]",
            slots * (_SUMMARY_BYTES + _CANDIDATE_BYTES * shape.top),
        )


def _cap_logits(space: Scratch, logits: Rows, cap: float) -> Dispatch:
    quads = logits.columns // 4
    return space.dispatch(
        "cap_logits.wgsl",
        {"cap": cap},
        {"row_quads": quads},
        {"logits": logits.view},
        (-(-quads // 256), logits.count, 1),
        f"[{logits.count}, {logits.columns}]",
        2 * logits.bytes,
    )


def unpack_scores(results: Floats, batch: Batch) -> Scores:
    """Read the scores from the layout of score_merge.wgsl."""
    pairs = results.reshape(len(batch.branches), len(batch.targets), 2 + batch.top, 2)
    return Scores(
        logprob=pairs[..., 0, 0],
        kl=pairs[..., 0, 1],
        log_odds=pairs[..., 1, 0],
        rival_logprob=pairs[..., 1, 1],
        top_ids=pairs[..., 2:, 0].astype(np.int64),
        top_logprobs=pairs[..., 2:, 1],
    )
