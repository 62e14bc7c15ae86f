"""From one row of attention to the shares that are shown on a text."""

from collections.abc import Mapping

import numpy as np

from heedmap.engine.recurrence import to_shares
from heedmap.figures.of_attention import attention_name, token_in_word
from heedmap.text.wording import percent
from heedmap.ui.state.focus import Focus
from heedmap.ui.widgets.marks import Share
from heedmap.ui.widgets.text_places import Stretch

_MOST_SHOWN, _MOST_NAMED = 16, 5
_LEAST_NAMED = 0.01


def trimmed(text: str, start: int, end: int) -> Stretch:
    """The stretch without the spaces around it, unless that is all it is."""
    piece = text[start:end]
    core = piece.strip(" ")
    first = start + piece.index(core) if core else start
    return (first, first + len(core)) if core else (start, end)


def token_at(places: Mapping[int, Stretch], point: int) -> int | None:
    """The token at this code point or, over a space, the one that follows it."""
    found = (token for token, (start, end) in places.items() if start - 1 <= point < end)
    return next(found, None) if point >= 0 else None


def most_read(focus: Focus, with_template: bool) -> dict[int, float]:
    """The tokens that are worth a mark, strongest first, each with its share."""
    if focus.weights is None:
        return {}
    weights, run = focus.weights.copy(), focus.run
    if focus.view.target.is_signed(run.activations):
        weights = np.abs(to_shares(weights))
    if focus.view.hide_sinks:
        weights[[sink for sink in run.sinks if sink < len(weights)]] = 0
    if not with_template:
        weights[[token.role == "template" for token in run.tokens[: len(weights)]]] = 0
    strongest = np.argsort(-weights)[:_MOST_SHOWN].tolist()
    return {token: float(weights[token]) for token in strongest if weights[token] >= 0.001}


def shares_on(places: Mapping[int, Stretch], read: Mapping[int, float]) -> list[Share]:
    """The marks for the attention that one text gets.

    `places` are one text's tokens. The pieces of one character count together.
    """
    peak, named = max([0.01, *read.values()]), list(read)[:_MOST_NAMED]
    totals: dict[Stretch, float] = {}
    for token in (token for token in read if token in places):
        totals[places[token]] = totals.get(places[token], 0) + read[token]
    tagged = {places[token] for token in named if token in places}
    return [
        Share(
            *place,
            min(1, share / peak) ** 0.6,
            percent(share) if place in tagged and share >= _LEAST_NAMED else "",
        )
        for place, share in totals.items()
    ]


def whose_shares(focus: Focus) -> str:
    run, view = focus.run, focus.view
    layer, head = view.target
    if layer is None:
        who = "all heads on average"
    else:
        who = f"layer {layer} on average" if head is None else str(view.target).lower()
    if view.target.is_signed(run.activations):
        who += " (signed weights, by size)"
    if view.row is None:
        return f"blue: attention of {who}, over the answer"
    if view.row + 1 < run.prompt_length:
        when = f"at “{token_in_word(run, view.row)}”"
    elif view.row + 1 >= len(run.tokens) or not run.done:
        when = "as it writes"
    else:
        when = f"to write “{token_in_word(run, view.row + 1)}”"
    return f"blue: {attention_name(view)} of {who}, {when}"
