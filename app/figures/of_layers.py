"""The figures of the logit lens."""

import numpy as np

from app.attention.maps import Block
from app.figures.axis import Axis
from app.figures.grid import Grid
from app.figures.of_attention import token_label
from app.figures.of_steering import answer_axis
from app.figures.scale import Scale, share
from app.figures.view import View
from app.measurements.lens import LENS, by_layer
from app.runs.run import Run
from app.text.wording import label, shorten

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
