"""Each view as a page, built from the same figures that the window shows."""

from dataclasses import dataclass, replace
from itertools import zip_longest

from app.attention.aligned_maps import align, head_changes
from app.attention.maps import Target, reading, render
from app.attention.thumbnails import ThumbnailBuilder, Thumbnails
from app.errors import Check, InputError, never_cancel
from app.figures import of_attention, of_comparison, of_layers, of_steering
from app.figures.caption import attention_notes, caption
from app.figures.of_conversation import conversation_page
from app.figures.page import Band, Page, text_band
from app.figures.prose import Prose, Tint
from app.figures.view import PageName, View
from app.measurements.comparison_verdict import ComparisonVerdict
from app.measurements.lens import LENS
from app.measurements.ranking import explain, rank
from app.naming import setting
from app.runs.answering import last
from app.runs.comparison import Comparison
from app.runs.run import Run
from app.text.wording import label, nats, shorten

_MOST_BARS = 16
_LONGEST_QUOTE = 260  # characters of a prompt that is only there for context


@dataclass(frozen=True)
class Figure:
    """All that decides what an exported image shows."""

    subject: Run | Comparison
    name: PageName
    view: View
    thumbnails: Thumbnails | None = None  # if the window has them already

    @property
    def run(self) -> Run:
        subject = self.subject
        return subject if isinstance(subject, Run) else (subject.a, subject.b)[self.view.side]


def build_page(figure: Figure, check: Check = never_cancel) -> Page:
    run, view = figure.run, figure.view
    require_target(run, view.target)
    match figure.name:
        case "why":
            return conversation_page(run, view)
        case "heads":
            return _heads(run, view, figure.thumbnails, check)
        case "head":
            return _head(run, view, check)
        case "steering":
            return _steering(run, view)
        case "layers":
            return _layers(run, view)
        case "compare":
            if isinstance(figure.subject, Run):
                raise InputError("That view needs two wordings. Make one with `heedmap compare`.")
            return _compare(figure.subject, view, check)


def require_target(run: Run, target: Target) -> None:
    layers, heads = run.activations.layers, run.activations.heads
    if (target.layer or 0) >= layers or (target.head or 0) >= heads:
        raise InputError(
            f"There is no such head: this model has layers 0 to {layers - 1}, each with heads "
            f"0 to {heads - 1}."
        )


def _context(run: Run) -> list[Band]:
    """The prompt and the answer, after the system prompt and the latest turns."""
    conversation = run.request.conversation
    texts = [(conversation.source(at), m.content) for at, m in enumerate(conversation.messages)]
    texts = [*texts[:1], *texts[1:][-3:], ("answer", run.answer)]
    quotes = ((name, shorten(label(text), _LONGEST_QUOTE)) for name, text in texts if text)
    return [text_band(Prose(text, heading=name, size=12)) for name, text in quotes]


def _heads(run: Run, view: View, thumbnails: Thumbnails | None, check: Check) -> Page:
    atlas = of_attention.atlas(run, view, thumbnails)
    title, notes = of_attention.atlas_title(run, view), []
    if atlas.values is None:
        if thumbnails is None:
            set_aside = of_attention.set_aside(run, view)
            builder = ThumbnailBuilder(run, view.fold, view.by_value, set_aside)
            list(builder.extend(run, check=check))
            atlas = replace(atlas, thumbnails=builder.snapshot())
        notes += ["in each tile, rows read and columns are read", *attention_notes(run, view)]
        if thumbnails and not thumbnails.exact:
            notes.append("drawn from a sample of rows")
    if atlas.badges:
        notes.append(of_attention.BADGE_KEY)
    if atlas.dimmed is not None:
        notes.append(f"all but {view.role} heads are dimmed")
    band = Band([(atlas, 1)], atlas.natural_height, stretches=True)
    return Page(title, [*_context(run), band], caption(run, *notes), narrowest=480)


def _head(run: Run, view: View, check: Check) -> Page:
    plane = of_attention.plane_of(run, view)
    block = last(render(plane, view.window, check=check))
    grid = replace(of_attention.head_map(run, view, plane, block), title="", aspect=1.1)
    band = Band([(grid, 1)], grid.natural_height, stretches=True)
    if view.row is not None:
        weights = reading(run, view.row, view.target, view.by_value)
        bars = of_attention.reading_bars(run, view, weights, 8)
        bars = replace(bars, title=of_attention.reading_title(run, view))
        band = Band(
            [(grid, 0.72), (bars, 0.28)],
            lambda width: max(grid.natural_height(0.7 * width), bars.height),
            stretches=True,
        )
    notes = [*attention_notes(run, view), "a pixel shows its strongest cell" * (plane.size > 256)]
    narrowest = 360 if view.row is None else 640
    return Page(str(view.target), [*_context(run), band], caption(run, *notes), narrowest)


def _steering(run: Run, view: View) -> Page:
    ranking = rank(run, view.chosen)
    if not ranking.measured:
        raise InputError("This run has no steering to draw. Measure it first.")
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
    top = replace(ranking, rows=ranking.measured[:_MOST_BARS])
    removal = view.find_removal(run)
    selected = next((at for at, row in enumerate(top.rows) if row.removal is removal), None)
    bars = replace(of_steering.ranking_bars(run, top), selected=selected)
    sentence = Prose(explain(run, removal or top.rows[0].removal, view.chosen), size=12)
    grid = of_steering.steering_grid(run, view, of_steering.grid_rows(ranking))
    bands = [
        *(text_band(text) for text in texts if text.text),
        Band([(bars, 1)], lambda _: bars.height),
        text_band(sentence),
        Band([(grid, 1)], lambda _: 110 + min(22 * len(grid.rows), 560), stretches=True),
    ]
    changed = "with it hidden" if run.hides_words else "without it"
    notes = [
        f"shift: KL(whole prompt ‖ prompt {changed}), summed over "
        + ("the marked answer tokens" if view.chosen else "the answer"),
        f"dashed line: noise floor, {nats(ranking.floor)} nats",
        f"the strongest {_MOST_BARS} of {len(ranking.measured)} are ranked"
        * (len(ranking.measured) > _MOST_BARS),
    ]
    return Page("What steers the answer", bands, caption(run, *notes), narrowest=400)


def _layers(run: Run, view: View) -> Page:
    if not run.result(LENS):
        raise InputError(
            f"This run's layers have not been read. Use {setting('layers', 'the Layers view')}, "
            "and save it again."
        )
    grids = [
        (of_layers.layers_overview(run, view), 0.5),
        (of_layers.layers_guesses(run, view), 0.5),
    ]
    band = Band(grids, lambda _: 110 + max(15 * run.activations.layers, 120), stretches=True)
    note = "logit lens: each layer's output read through the final norm and the output head"
    return Page("The answer, layer by layer", [*_context(run), band], caption(run, note))


def _compare(comparison: Comparison, view: View, check: Check) -> Page:
    aligned = align(comparison, view.fold, view.own_answers)
    planes = of_comparison.planes_of(aligned, view)
    blocks = [last(render(plane, view.window, check=check)) for plane in planes]
    grids = of_comparison.compared_maps(aligned, view, blocks)
    changes = head_changes(comparison, view.own_answers, view.by_value, check)
    atlas = of_comparison.change_atlas(comparison, changes, view)
    bars = of_comparison.shift_bars(comparison)
    prompts, answers = [], []
    earlier: list[list[Prose]] = [[], []]
    for side, run in enumerate((comparison.a, comparison.b)):
        conversation = run.request.conversation
        text = conversation.text
        for at, message in enumerate(conversation.messages[:-1]):
            changed = of_comparison.change_tints(comparison, side, at)
            earlier[side].append(Prose(message.content, changed, message.role, 11))
        changed = of_comparison.change_tints(comparison, side, conversation.last)
        parted = of_comparison.answer_tints(run.answer_tokens, comparison.parts_at, side)
        prompts.append(Prose(text, changed, f"wording {'AB'[side]}", 14 if len(text) < 300 else 10))
        answers.append(Prose(run.answer, parted, "answer", 11))
    share = 1 / len(grids)
    bands = [
        text_band(Prose(ComparisonVerdict(comparison).text, size=13)),
        text_band(*prompts),
        *(text_band(*pair) for pair in zip_longest(*earlier, fillvalue=Prose(""))),
        text_band(*answers),
        Band(
            [(bars, 0.4), (atlas, 0.6)],
            lambda w: min(220, max(150, atlas.natural_height(0.58 * w))),
        ),
        Band(
            [(grid, share) for grid in grids],
            lambda width: grids[-1].natural_height(width * min(share, 0.8)),
            stretches=True,
        ),
    ]
    over = "each wording with its own answer" if view.own_answers else "both read over A's answer"
    notes = over, *attention_notes(comparison.a, view)
    return Page("Two wordings compared", bands, caption(comparison.a, *notes))
