"""The pages of a margin by layer, of one cell, and of patches."""

from heedmap.errors import InputError
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.inspection import promotion_at
from heedmap.explain.circuits.patching import patches_of
from heedmap.explain.circuits.question import subject
from heedmap.explain.comparison import Pair
from heedmap.figures import of_layers, of_patching
from heedmap.figures.caption import caption, context_bands
from heedmap.figures.of_cell import cell_bands, chosen_cell
from heedmap.figures.page import Band, Page, fixed_band, text_band
from heedmap.figures.prose import Prose
from heedmap.figures.view import PageName, View
from heedmap.figures.waterfall import Waterfall
from heedmap.report.patching import margins_sentence
from heedmap.runs.run import Run
from heedmap.text.wording import quoted

_ROWS = 16


def margin_page(run: Run, question: SplitMargin, waterfall: Waterfall) -> Page:
    sentence = text_band(Prose(of_layers.margin_sentence(run, question), size=12))
    note = "each block's direct share of the margin, with the final norm's divisor held fixed"
    return Page(
        f"{subject(run, question.tokens, question.versus)}, layer by layer",
        [fixed_band(waterfall, waterfall.height, stretches=True)],
        caption(run, note),
        narrowest=max(380, 150 + 11 * len(waterfall.steps)),
        context=[*context_bands(run), sentence],
    )


def cell_page(run: Run, view: View) -> Page:
    if (cell := chosen_cell(run, view)) is None:
        raise InputError("No cell is chosen. Choose one (--cell L.H:Q:K).")
    sentence, *bands = cell_bands(run, cell, _ROWS)
    query, key = (quoted(run.tokens[at].text) for at in (cell.query, cell.key))
    notes = (
        "the products add up to the score, which the softmax turns into the weight",
        "logits are added straight to the output, less their mean"
        if promotion_at(run, cell)
        else "the promoted tokens were not measured",
    )
    return Page(
        f"Why {query} reads {key} in head {cell.layer}.{cell.head}",
        bands,
        caption(run, *notes),
        narrowest=380,
        context=[*context_bands(run), sentence],
    )


def patch_page(comparison: Pair, name: PageName) -> Page:
    if (patches := patches_of(comparison)) is None:
        raise InputError("These wordings have not been patched. Patch them first (--patch).")
    atlas = of_patching.heads_atlas(patches)
    bands, notes = [], []
    if name != "patch:heads":
        outcomes, what = patches.residual, "one layer's input"
        if name == "patch:mlps":
            if patches.mlps is None:
                raise InputError("These patches were saved without the MLPs. Patch them again.")
            outcomes, what = patches.mlps, "one MLP's output"
        grid = of_patching.positions_grid(patches, outcomes)
        bands.append(fixed_band(grid, 70 + 16 * min(len(grid.rows), 48), stretches=True))
        notes.append(f"map: B with {what} at one position taken from A")
    if name in ("patch", "patch:heads"):
        bands.append(Band([(atlas, 1)], lambda w: atlas.natural_height(min(w, 640)), True))
        notes.append("atlas: B with one head's output taken from A at every position")
    wordings = (
        text_band(Prose(run.request.conversation.text, heading=side, size=12))
        for side, run in (("clean A", comparison.a), ("corrupt B", comparison.b))
    )
    return Page(
        "Patching A's activations into B",
        bands,
        caption(comparison.a, *notes),
        narrowest=max(380, 11 * atlas.layers + 150),
        context=[*wordings, text_band(Prose(margins_sentence(patches), size=12))],
    )
