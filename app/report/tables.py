"""Runs and comparisons as tables for people."""

from collections.abc import Iterator, Sequence

from heedmap.explain.aligned_maps import head_changes
from heedmap.explain.archive import archives
from heedmap.explain.circuits.patching import patches_of
from heedmap.explain.comparison import Comparison, shifts
from heedmap.explain.heads import top_shares
from heedmap.explain.steering import steering_of
from heedmap.explain.what_if import what_ifs
from heedmap.explain.why import newest_finding
from heedmap.report.comparison import verdict_table
from heedmap.report.finding import finding_tables
from heedmap.report.heads import heads_tables
from heedmap.report.patching import patch_tables
from heedmap.report.steering import steering_table
from heedmap.runs.alignment import parted
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation, Spans
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import label, nats, percent, speed


def speed_line(run: Run) -> str:
    model = run.model
    precision = model.precision_note if model.rounding else model.precision
    names = (model.short_name, model.backend, model.adapter, precision)
    return " · ".join((*names, speed(run.timing.first_token_seconds, run.timing.tokens_per_second)))


def comparison_tables(comparison: Comparison, chosen: Sequence[int] = ()) -> list[Table]:
    at, tables = comparison.parts_at, []
    sides = zip("AB", (comparison.a, comparison.b), comparison.changed, strict=True)
    for name, run, changed in sides:
        wording = _marked(run.request.conversation, changed)
        tables.append(
            Table("", text=f"{name}: {wording}\n{parted(run.answer_tokens, run.answer, at)}")
        )
        tables += run_tables(run, chosen)
    sizes = shifts(comparison)
    rows = tuple((name, BarCell(nats(kl), kl, max(sizes.values()))) for name, kl in sizes.items())
    title = "The answers are the same." if at is None else f"The answers part (‖) at token {at}."
    moved = top_shares(head_changes(comparison, own_answers=False, by_value=False))
    text = f"Heads whose attention moved most: {moved}"
    tables.append(Table(title, ("over A's answer", "shift (nats)"), rows, text=text))
    tables.append(verdict_table(comparison))
    if patches := patches_of(comparison):
        tables += patch_tables(patches)
    return tables


def run_tables(run: Run, chosen: Sequence[int] = ()) -> Iterator[Table]:
    if finding := newest_finding(run):
        yield from finding_tables(finding)
    if steering := steering_of(run):
        yield steering_table(run, steering, chosen)
    yield from heads_tables(run, chosen)
    for each in what_ifs(run):
        fresh, at = each.answer(run), each.parts_at(run)
        notes = ("The answer is the same.",) if at is None else ()
        yield Table(f"{each.change}:", text=parted(fresh.tokens, fresh.text, at), notes=notes)
    for title, rows in archives(run).items():
        cells = tuple(tuple(label(str(value)) for value in row.values()) for row in rows)
        yield Table(f"Saved by an earlier version: {title}", tuple(rows[0]), cells)
    if run.sinks and run.answer_read is not None and not finding:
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
