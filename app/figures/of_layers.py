"""The figures of a run's layers: a margin as it builds up, and the logit lens."""

import math

import numpy as np

from heedmap.attention.maps import Block
from heedmap.explain.circuits.direct import SplitMargin, by_block, starting_margin
from heedmap.explain.lens import LENS, by_layer
from heedmap.figures.axis import Axis
from heedmap.figures.grid import Grid
from heedmap.figures.of_attention import token_label
from heedmap.figures.of_steering import answer_axis
from heedmap.figures.scale import Scale, share
from heedmap.figures.view import View
from heedmap.figures.waterfall import Waterfall
from heedmap.runs.run import Run
from heedmap.text.wording import label, shorten, signed

_CHANCE = Scale("chance", "attention", 1)
_RANKS = ("first", "second", "third")


def layers_overview(run: Run, view: View) -> Grid:
    lens = run.result(LENS)
    assert lens
    return Grid(
        title="Each token's own chance",
        rows=_layer_axis(run),
        columns=answer_axis(run, view, "answer token").changed(
            marked=(view.answer_token(run) or 0,)
        ),
        block=Block(np.exp(lens.logprobs)),
        scale=_CHANCE,
        aspect=None,
        largest_cell=(48, 36),
        colour_bar=False,
    )


def layers_guesses(run: Run, view: View) -> Grid:
    """For one answer token: its own chance, then the top guesses, after each layer."""
    lens = run.result(LENS)
    assert lens
    index = view.answer_token(run) or 0
    name = shorten(token_label(run, run.prompt_length + index), 14)
    guesses = by_layer(run, lens, index)
    logprobs = [(g.choice.logprob, *g.choice.top_logprobs[: len(_RANKS)]) for g in guesses]
    chances = np.exp(np.array(logprobs, np.float32))

    def text(layer: int, column: int) -> str:
        guess = f"{shorten(label(guesses[layer].top_texts[column - 1]), 9)} " if column else ""
        return guess + share(chances[layer, column])

    return Grid(
        title=f"On the way to “{name}”",
        rows=_layer_axis(run),
        columns=Axis("its own chance, then the top guesses", [name, *_RANKS]),
        block=Block(chances),
        scale=_CHANCE,
        cell_text=text,
        aspect=None,
        largest_cell=(130, 36),
    )


def _layer_axis(run: Run) -> Axis:
    return Axis("after layer", [str(layer) for layer in range(run.activations.layers)])


def margin_waterfall(run: Run, question: SplitMargin) -> Waterfall | None:
    """The margin after each block.

    With the lens's top guesses at the margin's first token, if they have been read.
    """
    if (shares := run.result(question)) is None:
        return None
    lens = run.result(LENS)
    guesses = [
        (label(each.top_texts[0]), share(math.exp(each.choice.top_logprobs[0])))
        for each in (by_layer(run, lens, min(question.tokens, default=0)) if lens else ())
    ]
    return Waterfall(starting_margin(shares), by_block(shares), guesses)


def margin_sentence(run: Run, question: SplitMargin, layer: int | None = None) -> str:
    """A sentence about one layer or, with none, about the block that adds most."""
    shares = run.result(question)
    assert shares
    steps = by_block(shares)
    if layer is None:
        layer, block = divmod(int(steps.argmax()), 2)
        return (
            f"The margin ends at {signed(shares.margin)}. Layer {layer}'s "
            f"{('attention', 'feed-forward block')[block]} adds most: {signed(steps.max())}."
        )
    head = int(np.abs(shares.heads[layer]).argmax())
    return (
        f"In layer {layer}, attention adds {signed(steps[layer, 0])} (head {layer}.{head}: "
        f"{signed(shares.heads[layer, head])}), and the feed-forward block "
        f"{signed(steps[layer, 1])}."
    )
