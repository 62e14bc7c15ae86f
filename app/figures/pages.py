"""Each view as a page, built from the same figures that the window shows."""

from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from heedmap.attention.maps import GAP, Target, reading, render
from heedmap.attention.thumbnails import ThumbnailBuilder, Thumbnails
from heedmap.errors import Check, InputError, never_cancel
from heedmap.explain.aligned_maps import align, head_changes
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.mattered import WeighAttention
from heedmap.explain.circuits.question import subject
from heedmap.explain.comparison import Comparison
from heedmap.explain.lens import LENS
from heedmap.explain.steering import rank
from heedmap.explain.two_models import ModelComparison
from heedmap.figures import of_attention, of_comparison, of_heads, of_layers, of_steering
from heedmap.figures.atlas import Atlas
from heedmap.figures.bars import Bars
from heedmap.figures.caption import attention_notes, caption, context_bands
from heedmap.figures.circuit_pages import cell_page, margin_page, patch_page
from heedmap.figures.grid import Grid
from heedmap.figures.of_conversation import conversation_page
from heedmap.figures.page import Band, Page, Part, fixed_band, text_band
from heedmap.figures.prose import Prose, Tint
from heedmap.figures.view import PageName, View
from heedmap.model.config import require_head
from heedmap.report import two_models
from heedmap.report.comparison import verdict_text
from heedmap.report.steering import explain
from heedmap.runs.answering import last
from heedmap.runs.run import Run
from heedmap.text.wording import nats

_MOST_BARS = 16
_NARROW = 560  # below it, what stands side by side goes one above the other


@dataclass(frozen=True)
class Figure:
    """All that decides what an exported image shows."""

    subject: Run | Comparison | ModelComparison
    name: PageName
    view: View
    thumbnails: Thumbnails | None = None  # if the window has them already
    bare: bool = False  # with no title, prompt or caption
    colour_top: float | None = None  # the end of its main colour scale; None: its largest value

    @property
    def run(self) -> Run:
        subject = self.subject
        return subject if isinstance(subject, Run) else (subject.a, subject.b)[self.view.side]


def build_page(figure: Figure, check: Check = never_cancel) -> Page:
    def fitted(part: Part, band: Band) -> Part:
        top = figure.colour_top if band.stretches else None
        if isinstance(part, Atlas) and top:
            return part.with_top(top)
        if isinstance(part, Grid) and top:
            part = replace(part, scale=replace(part.scale, top=top))
        if isinstance(part, Grid) and figure.bare:
            rows, columns = (
                axis.changed(name=axis.name_within(0)) for axis in (part.rows, part.columns)
            )
            return replace(part, rows=rows, columns=columns)
        return part

    require_target(figure.run, figure.view.target)
    page = _whole_page(figure, check).with_parts(fitted)
    for part, _ in (pair for band in page.bands for pair in band.parts):
        if isinstance(part, Grid) and part.whole_labels:
            needed = part.width_for_every_label() + 2 * page.margin
            page = replace(page, narrowest=max(page.narrowest, needed))
    return page.bare() if figure.bare else page


def _whole_page(figure: Figure, check: Check) -> Page:
    run, view = figure.run, figure.view
    match figure.name:
        case "why":
            return conversation_page(run, view)
        case "heads":
            return _heads(run, view, figure.thumbnails, check)
        case "head":
            return _head(run, view, check)
        case "cell":
            return cell_page(run, view)
        case "steering":
            return _steering(run, view)
        case "layers" | "lens":
            question = view.question(run, SplitMargin)
            waterfall = figure.name == "layers" and of_layers.margin_waterfall(run, question)
            return margin_page(run, question, waterfall) if waterfall else _lens(run, view)
    if isinstance(figure.subject, Run):
        raise InputError("That view needs two wordings. Make one with `heedmap compare`.")
    if figure.name == "compare":
        return _compare(figure.subject, view, check)
    return patch_page(figure.subject, figure.name)


def require_target(run: Run, target: Target) -> None:
    require_head((target.layer or 0, target.head or 0), run.activations)


def _heads(run: Run, view: View, thumbnails: Thumbnails | None, check: Check) -> Page:
    atlas, shown = of_heads.atlas(run, view, thumbnails), of_heads.head_values(run, view)
    title = shown.title if shown else "Attention in every layer and head"
    notes = [shown.method] if shown else []
    if shown is None:
        if thumbnails is None:
            set_aside = of_attention.set_aside(run, view)
            builder = ThumbnailBuilder(run, view.fold, view.by_value, set_aside)
            list(builder.extend(run, check=check))
            atlas = replace(atlas, thumbnails=builder.snapshot())
        notes += [
            "in each tile, rows are queries and columns are keys",
            *attention_notes(run, view),
        ]
        if thumbnails and not thumbnails.exact:
            notes.append("drawn from a sample of rows")
    if atlas.layout:
        notes.append(of_heads.SIGNED_KEY)
    if atlas.badges:
        notes.append(of_heads.BADGE_KEY)
    if atlas.dimmed is not None:
        notes.append(f"all but {view.role} heads are dimmed")
    band = Band([(atlas, 1)], atlas.natural_height, stretches=True)
    narrowest = max(400, 11 * atlas.layers + 150)
    return Page(title, [band], caption(run, *notes), narrowest, context_bands(run))


def _head(run: Run, view: View, check: Check) -> Page:
    plane = of_attention.plane_of(run, view)
    block = last(render(plane, view.window, check=check))
    grid = of_attention.on_paper(of_attention.head_map(run, view, plane, block), plane.tokens)
    grid = replace(grid, title="", aspect=1.1)
    band = Band([(grid, 1)], grid.natural_height, stretches=True)
    title, notes = view.target.title(run.activations), list(attention_notes(run, view))
    if plane.gradient:
        question = view.question(run, WeighAttention)
        title += f": attention that mattered for {subject(run, question.tokens, question.versus)}"
        notes = ["each weight times the margin's gradient at it: an estimate of its effect"]
    elif view.row is not None:
        weights = reading(run, view.row, view.target, view.by_value)
        bars = of_attention.reading_bars(run, view, weights, 8)
        bars = replace(bars, title=of_attention.reading_title(run, view))
        band = Band(
            [(grid, 0.72), (bars, 0.28)],
            lambda width: max(grid.natural_height(0.7 * width), bars.height),
            stretches=True,
            narrow=(_NARROW + 100, [band, fixed_band(bars, bars.height)]),
        )
    if plane.size > 256:
        notes.append("a pixel shows its strongest cell")
    return Page(title, [band], caption(run, *notes), 360, context_bands(run))


def _steering(run: Run, view: View) -> Page:
    ranking = rank(run, view.chosen)
    if not ranking or not ranking.measured:
        raise InputError(
            "This run has no steering to draw. Measure it first (--no-steer skips it)."
        )
    prompt, answer = run.request.conversation, run.answer_tokens
    size = 15 if sum(len(message.content) for message in prompt.messages) < 600 else 11
    texts = [
        *(
            Prose(message.content, of_steering.tints(ranking, at), prompt.source(at), size)
            for at, message in enumerate(prompt.messages)
        ),
        Prose(
            run.answer,
            [Tint(answer[at].start, answer[at].end, 0.5, "muted") for at in view.chosen],
            "answer",
            12,
        ),
    ]
    bars = of_steering.ranking_bars(ranking, ranking.measured[:_MOST_BARS])
    sentence, method = (
        Prose(explain(ranking, ranking.measured[0]), size=12),
        ranking.steering.method,
    )
    grid = of_steering.shift_grid(run, view, of_steering.ranked_shifts(ranking), method)
    bands = [
        *(text_band(text) for text in texts if text.text),
        fixed_band(bars, bars.height),
        text_band(sentence),
        Band([(grid, 1)], lambda _: 110 + min(22 * len(grid.rows), 560), stretches=True),
    ]
    changed = "with it hidden" if method == "hide" else "without it"
    notes = [
        f"shift: KL(whole prompt ‖ prompt {changed}), summed over "
        + ("the marked answer tokens" if view.chosen else "the answer"),
        f"noise floor: {nats(ranking.judge.noise_floor)} nats",
    ]
    if len(ranking.measured) > _MOST_BARS:
        notes.append(f"the strongest {_MOST_BARS} of {len(ranking.measured)} are ranked")
    return Page("What steers the answer", bands, caption(run, *notes), narrowest=400)


def _lens(run: Run, view: View) -> Page:
    if not run.result(LENS):
        raise InputError(
            "This run's layers have not been read. Use the Layers view (--layers), "
            "and save it again."
        )
    grids = of_layers.layers_overview(run, view), of_layers.layers_guesses(run, view)
    bands = [fixed_band(grid, 90 + 16 * min(len(grid.rows), 48), stretches=True) for grid in grids]
    note = "logit lens: each layer's output read through the final norm and the output head"
    return Page("The answer, layer by layer", bands, caption(run, note), 440, context_bands(run))


def _compare(comparison: Comparison | ModelComparison, view: View, check: Check) -> Page:
    if not comparison.maps_agree:
        raise InputError(f"{two_models.NO_MAP} Export a page (.html), or another view.")
    if isinstance(comparison, Comparison):
        title, verdict = "Two wordings compared", verdict_text(comparison)
        names, bars = ("wording A", "wording B"), of_comparison.shift_bars(comparison)
    else:
        title = " against ".join(two_models.model_names(comparison))
        verdict, names = two_models.causes_table(comparison).title, ("A", "B")
        view, bars = replace(view, own_answers=True), Bars(())
    aligned = align(comparison, view.fold, view.own_answers)
    planes = of_comparison.planes_of(aligned, view)
    blocks = [last(render(plane, view.window, check=check)) for plane in planes]
    positions = np.where(aligned.tokens[0] == GAP, *aligned.tokens[::-1])  # A's, or else B's
    grids = [
        of_attention.on_paper(grid, positions)
        for grid in of_comparison.compared_maps(aligned, view, blocks)
    ]
    changes = head_changes(comparison, view.own_answers, view.by_value, check)
    atlas = of_comparison.change_atlas(comparison, changes, view)
    prompts, answers = [], []
    earlier: list[list[Prose]] = [[], []]
    for side, run in enumerate((comparison.a, comparison.b)):
        conversation = run.request.conversation
        text = conversation.text
        for at, message in enumerate(conversation.messages[:-1]):
            changed = of_comparison.change_tints(comparison, side, at)
            earlier[side].append(Prose(message.content, changed, message.role, 11))
        changed = of_comparison.change_tints(comparison, side, conversation.last)
        other = (comparison.b, comparison.a)[side]
        parted = of_comparison.answer_tints(run.answer, other.answer, side)
        prompts.append(Prose(text, changed, names[side], 14 if len(text) < 300 else 10))
        answers.append(Prose(run.answer, parted, "answer", 11))
    share = 1 / len(grids)
    context = [
        text_band(Prose(verdict, size=13)),
        text_band(*prompts),
        *(text_band(*pair) for pair in zip_longest(*earlier, fillvalue=Prose(""))),
        text_band(*answers),
        Band(
            [(bars, 0.4), (atlas, 0.6)],
            lambda w: min(220, max(150, atlas.natural_height(0.58 * w))),
            narrow=(_NARROW + 120, [fixed_band(bars, bars.height), _natural(atlas)]),
        ),
    ]
    needed = len(grids) * (grids[0].width_for_every_label() + 20)
    maps = Band(
        [(grid, share) for grid in grids],
        lambda width: grids[-1].natural_height(width * min(share, 0.8)),
        stretches=True,
        narrow=(max(_NARROW, needed), [_natural(grid, stretches=True) for grid in grids]),
    )
    over = "each with its own answer" if view.own_answers else "both read over A's answer"
    notes = over, *attention_notes(comparison.a, view)
    narrowest = max(440, 11 * atlas.layers + 150)
    return Page(title, [maps], caption(comparison.a, *notes), narrowest, context)


def _natural(part: Grid | Atlas, stretches: bool = False) -> Band:
    return Band([(part, 1)], part.natural_height, stretches)
