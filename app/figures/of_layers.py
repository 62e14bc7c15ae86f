"""The figures of a run's layers: a margin as it builds up, and the logit lens."""

import numpy as np

from heedmap.arrays import Floats
from heedmap.attention.maps import Block
from heedmap.explain.circuits.direct import SplitMargin, by_block
from heedmap.explain.lens import LENS, by_layer
from heedmap.figures.axis import Axis
from heedmap.figures.grid import Grid
from heedmap.figures.of_attention import token_label
from heedmap.figures.of_steering import answer_axis
from heedmap.figures.scale import Scale
from heedmap.figures.view import View
from heedmap.figures.waterfall import Waterfall
from heedmap.runs.run import Run
from heedmap.text.wording import label, shorten, signed, spaced_label

_CHANCE = Scale("chance", "attention", 1)
_GUESSES = 10


def layers_overview(run: Run, view: View) -> Grid:
    lens = run.result(LENS)
    assert lens
    tokens = answer_axis(run, view, "answer token").changed(marked=(view.answer_token(run) or 0,))
    return _by_layer("Each token's own chance", tokens, np.exp(lens.logprobs).T)


def layers_guesses(run: Run, view: View) -> Grid:
    """For one answer token: its own chance, and that of each layer's top guess."""
    lens = run.result(LENS)
    assert lens
    index = view.answer_token(run) or 0
    own, guesses = run.answer_tokens[index], by_layer(run, lens, index)
    likeliest = sorted(guesses, key=lambda guess: -guess.choice.top_logprobs[0])
    texts = {own.id: own.text} | {g.choice.top_ids[0]: g.top_texts[0] for g in likeliest}
    tokens = list(texts)[:_GUESSES]
    # A layer's chances are known only for its likeliest tokens.
    known = [
        dict(zip(g.choice.top_ids, g.choice.top_logprobs, strict=True)) | {own.id: g.choice.logprob}
        for g in guesses
    ]
    chances = np.exp(
        [[of.get(token, np.nan) for of in known] for token in tokens], dtype=np.float32
    )
    rows = Axis(
        "top guesses", [shorten(spaced_label(texts[at]), 14) for at in tokens], stressed=(0,)
    )
    name = shorten(token_label(run, run.prompt_length + index), 14)
    return _by_layer(f"On the way to “{name}”", rows, chances)


def _by_layer(title: str, rows: Axis, chances: Floats) -> Grid:
    layers = Axis("after layer", [str(layer) for layer in range(chances.shape[1])])
    return Grid(title, rows, layers, Block(chances), _CHANCE, aspect=None, largest_cell=(64, 30))


def margin_waterfall(run: Run, question: SplitMargin) -> Waterfall | None:
    """The margin after each block.

    With the lens's top guesses at the margin's first token, if they have been read.
    """
    if (shares := run.result(question)) is None:
        return None
    lens = run.result(LENS)
    guesses = by_layer(run, lens, min(question.tokens, default=0)) if lens else ()
    start = {"embedding": shares.embedding, "biases": shares.final_bias, "entropy": shares.entropy}
    start["soft cap"] = shares.soft_cap
    return Waterfall(
        {name: share for name, share in start.items() if share and signed(share) != "0"},
        by_block(shares),
        [label(guess.top_texts[0]) for guess in guesses],
    )


def margin_sentence(run: Run, question: SplitMargin, layer: int | None = None) -> str:
    """A sentence about one layer or, with none, about the block that adds most."""
    shares = run.result(question)
    assert shares
    steps = by_block(shares)
    if layer is None:
        layer, block = divmod(int(steps.argmax()), 2)
        return (
            f"The margin ends at {signed(shares.margin)}. Layer {layer}'s "
            f"{('attention', 'MLP')[block]} adds most: {signed(steps.max())}."
        )
    head = int(np.abs(shares.heads[layer]).argmax())
    return (
        f"In layer {layer}, attention adds {signed(steps[layer, 0])} (head {layer}.{head}: "
        f"{signed(shares.heads[layer, head])}), and the MLP "
        f"{signed(steps[layer, 1])}."
    )
