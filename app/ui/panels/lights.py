"""From one row of attention to the lights under a text."""

from collections.abc import Mapping

import numpy as np

from app.ui.state.focus import Focus
from app.ui.widgets.marks import Light
from app.ui.widgets.text_places import Span

_MOST_LIGHTS = 48


def trimmed(text: str, start: int, end: int) -> Span:
    """Without the spaces around it, unless that is all it is."""
    piece = text[start:end]
    core = piece.strip(" ")
    first = start + piece.index(core) if core else start
    return (first, first + len(core)) if core else (start, end)


def lights(focus: Focus, spans: Mapping[int, Span]) -> list[Light]:
    """`spans` places tokens in the text. The pieces of one character light up together."""
    if focus.weights is None:
        return []
    weights = focus.weights
    tokens = np.fromiter((token for token in spans if token < len(weights)), np.int64)
    shares: dict[Span, float] = {}
    for token in tokens[np.argsort(-weights[tokens])[:_MOST_LIGHTS]].tolist():
        shares[spans[token]] = shares.get(spans[token], 0) + float(weights[token])
    return [Light(*span, share) for span, share in shares.items() if share >= 0.0005]


def peak(focus: Focus) -> float:
    """One scale for the prompt and the answer, without whatever is set aside."""
    if focus.weights is None:
        return 1.0
    weights, run, view = focus.weights.copy(), focus.run, focus.view
    if view.hide_sinks:
        weights[[sink for sink in run.sinks if sink < len(weights)]] = 0
    if view.fold:
        weights[[token.role == "template" for token in run.tokens[: len(weights)]]] = 0
    return max(float(weights.max()), 0.01)


def token_at(spans: Mapping[int, Span], point: int) -> int | None:
    """Over a space, the token that follows it."""
    found = (token for token, (start, end) in spans.items() if start - 1 <= point < end)
    return next(found, None) if point >= 0 else None
