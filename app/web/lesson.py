"""The page of a training run: its heads at each snapshot, and its curves."""

import numpy as np

from heedmap.explain.heads import top_heads
from heedmap.text.wording import label, quoted
from heedmap.training.watching import Observation, TrainingFrame
from heedmap.web.document import Curve, Page, Section
from heedmap.web.maps import pack_maps

_MOST_STEPS = 61
_MOST_POINTS = 300


def lesson_page(frame: TrainingFrame) -> Page:
    history, probe = frame.history, frame.probe
    kept = np.unique(np.linspace(0, len(frame.observations) - 1, _MOST_STEPS).round().astype(int))
    seen = [frame.observations[at] for at in kept]
    maps = np.stack([each.maps for each in seen])
    heads = pack_maps(
        "Its heads, step by step",
        lambda row: maps[..., row, : row + 1],
        labels=[[label(text) for text in probe.labels]],
        start=(*top_heads(seen[-1].induction, 1)[0], len(probe.ids) - 1),
        steps=[{"step": each.step, "says": _sentence(frame, each)} for each in seen],
    )
    stride = max(1, len(history.losses) // _MOST_POINTS)
    curves = (
        Curve("Loss", list(enumerate(history.losses.tolist(), 1))[::stride]),
        Curve("Validation loss", history.validation_losses),
        Curve("The best head's induction score", history.induction_scores),
    )
    sections: list[Section] = [heads, *(curve for curve in curves if len(curve.points) > 1)]
    return Page(f"A model learns {history.subject}", sections, history.model)


def _sentence(frame: TrainingFrame, seen: Observation) -> str:
    layer, head = top_heads(seen.induction, 1)[0]
    return (
        f"Step {seen.step:,}: after {quoted(frame.probe.opening.text)} it writes "
        f"{quoted(seen.sample, 120)}. Head {layer}.{head} has the highest induction score, "
        f"{seen.induction.max():.2f}."
    )
