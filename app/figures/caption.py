"""The words around a figure: its prompt, where its numbers come from, and what was left out."""

from collections.abc import Iterable

from heedmap.figures.of_attention import spreads_thin, token_label
from heedmap.figures.page import Band, text_band
from heedmap.figures.prose import Prose
from heedmap.figures.view import View
from heedmap.runs.run import Run
from heedmap.text.wording import counted, head_names, label, percent, shorten

_LONGEST_QUOTE = 260  # characters of a prompt that is only there for context


def caption(run: Run, *notes: str) -> str:
    info, request = run.model, run.request
    facts = [
        info.short_name,
        info.precision_note,
        f"knocked out: {head_names(request.heads_off)}" if request.heads_off else "",
        "the answer was given, not generated" if run.stop == "given" else "",
        f"sampled with seed {request.sampling.seed}" if request.sampling.temperature else "",
        *notes,
        "Heedmap",
    ]
    return " · ".join(fact for fact in facts if fact)


def context_bands(run: Run) -> list[Band]:
    """The prompt and the answer, after the system prompt and the latest turns."""
    conversation = run.request.conversation
    texts = [(conversation.source(at), m.content) for at, m in enumerate(conversation.messages)]
    texts = [*texts[:1], *texts[1:][-3:], ("answer", run.reply)]
    quotes = ((name, shorten(label(text), _LONGEST_QUOTE)) for name, text in texts if text)
    return [text_band(Prose(text, heading=name, size=12)) for name, text in quotes]


def attention_notes(run: Run, view: View) -> Iterable[str]:
    if view.target.is_signed(run.activations):
        yield "the exact weight of each token's value in the head's output; rows do not sum to 1"
    if view.by_value:
        yield "weights times value norms"
    if spreads_thin(run):
        yield "square-root colour scale"
    folded = sum(token.role == "template" for token in run.tokens[: run.prompt_length - 1])
    if view.fold and folded:
        yield f"{counted(folded, 'template token')} folded away"
    if run.sinks and run.answer_read is not None:
        names = ", ".join(f"“{token_label(run, sink)}”" for sink in run.sinks)
        share = percent(float(run.answer_read[:, :, run.sinks].sum(axis=2).mean()))
        heads = "softmax heads" if run.activations.signed_layers else "heads"
        verb = "set aside" if view.hide_sinks else "in the scale"
        yield f"sinks {verb}: {names} ({share} of the answer's attention, over all {heads})"
