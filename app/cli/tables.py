"""Runs and comparisons as text for people."""

from collections.abc import Iterator, Sequence

from heedmap.attention.aligned_maps import head_changes
from heedmap.cli.terminal import print_tables
from heedmap.explain.catalogue import shown_results
from heedmap.explain.circuits.patching import patches_of
from heedmap.explain.circuits.patching_report import patch_tables
from heedmap.explain.comparison_verdict import ComparisonVerdict
from heedmap.explain.heads import top_shares
from heedmap.runs.alignment import parted
from heedmap.runs.comparison import Comparison, shifts
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation, Spans
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import label, nats, percent, speed


def speed_line(run: Run) -> str:
    model = run.model
    precision = model.precision_note if model.rounding else model.precision
    names = (model.short_name, model.backend, model.adapter, precision)
    return " · ".join((*names, speed(run.timing.first_token_seconds, run.timing.tokens_per_second)))


def print_run(run: Run, chosen: Sequence[int] = ()) -> None:
    print()
    print_tables(_tables(run, chosen))


def print_comparison(comparison: Comparison, chosen: Sequence[int] = ()) -> None:
    at, tables = comparison.parts_at, []
    sides = zip("AB", (comparison.a, comparison.b), comparison.changed, strict=True)
    for name, run, changed in sides:
        wording = _marked(run.request.conversation, changed)
        tables.append(
            Table("", text=f"{name}: {wording}\n{parted(run.answer_tokens, run.answer, at)}")
        )
        tables += _tables(run, chosen)
    sizes = shifts(comparison)
    rows = tuple((name, BarCell(nats(kl), kl, max(sizes.values()))) for name, kl in sizes.items())
    title = "The answers are the same." if at is None else f"The answers part (‖) at token {at}."
    moved = top_shares(head_changes(comparison, own_answers=False, by_value=False))
    text = f"Heads whose attention moved most: {moved}"
    tables.append(Table(title, ("over A's answer", "shift (nats)"), rows, text=text))
    tables.append(ComparisonVerdict(comparison).table())
    if patches := patches_of(comparison):
        tables += patch_tables(patches)
    print_tables(tables)


def _tables(run: Run, chosen: Sequence[int]) -> Iterator[Table]:
    for measurement, result in shown_results(run):
        yield from measurement.tables(run, result, chosen)
    if run.sinks and run.answer_read is not None and not run.newest("why"):
        read = run.answer_read.mean(axis=(0, 1))
        shares = (f"“{label(run.tokens[at].text)}” {percent(read[at])}" for at in run.sinks)
        yield Table("", notes=(f"Attention sinks: {', '.join(shares)}.",))


def _marked(conversation: Conversation, changed: Spans) -> str:
    """The prompt and each message that differs, with the changed words in brackets."""
    texts = {at: conversation.messages[at].content for at, _, _ in changed}
    texts[conversation.last] = conversation.text
    for at, start, end in reversed(changed):
        texts[at] = f"{texts[at][:start]}[{texts[at][start:end]}]{texts[at][end:]}"
    earlier = (f"({conversation.source(at)}) {texts[at]}" for at in list(texts)[:-1])
    return "\n".join((*earlier, texts[conversation.last]))
