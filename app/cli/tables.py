"""Runs and comparisons as text for people."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from app.arrays import Floats
from app.attention.aligned_maps import head_changes
from app.cli.terminal import output_console
from app.measurements.heads import badges
from app.measurements.ranking import explain, rank
from app.runs.comparison import Comparison, shifts
from app.runs.results import Spans
from app.runs.run import Run
from app.text.tokenizer import Token
from app.text.wording import chance, label, nats, percent, speed, visible

_ORANGE, _BLUE = "dark_orange", "deep_sky_blue1"
_BAR = 20
_TOP_HEADS = 10
_EXPLAINED = 3


def printable(text: str) -> str:
    """A model's escape codes must not reach the terminal."""
    return "".join(c if c in "\n\t" else visible(c) for c in text)


def speed_line(run: Run) -> str:
    model = run.model
    names = (model.short_name, model.backend, model.adapter, model.precision)
    return " · ".join((*names, speed(run.timing.first_token_seconds, run.timing.tokens_per_second)))


def print_run(run: Run, chosen: Sequence[int] = ()) -> None:
    console = output_console()
    _print_steering(console, run, chosen)
    _print_sinks(console, run)
    if run.heads:
        _print_heads(console, run, run.heads.kl)
    if run.roles:
        console.print()
        for role, scores in run.roles.by_name().items():
            best = ", ".join(f"{a}.{b} ({scores[a, b]:.0%})" for a, b in _top_heads(scores)[:5])
            console.print(f"Top {role} heads: {best}")
    if run.lens:
        _print_lens(console, run, chosen[0] if chosen else 0)
    for what_if in run.what_ifs:
        console.print(f"\n{what_if.change}:", style="bold")
        console.print(_parted(what_if.tokens, what_if.answer, what_if.parts_at), soft_wrap=True)
        if what_if.parts_at is None:
            console.print("The answer is the same.", style="dim")


def print_comparison(comparison: Comparison, chosen: Sequence[int] = ()) -> None:
    console = output_console()
    sides = zip("AB", (comparison.a, comparison.b), comparison.changed, strict=True)
    for name, run, changed in sides:
        console.print(Text(f"{name}: ", "bold") + _marked(run.request.prompt.text, changed))
        console.print(_parted(run.answer_tokens, run.answer, comparison.parts_at), soft_wrap=True)
        print_run(run, chosen)
        console.print()
    at = comparison.parts_at
    console.print(
        "The answers are the same." if at is None else f"The answers part (‖) at token {at}."
    )
    table = _table("over A's answer", "shift (nats)")
    rows = shifts(comparison)
    for name, kl in rows.items():
        table.add_row(name, _bar(console, kl, max(rows.values()), nats(kl)))
    console.print(table)
    changes = head_changes(comparison, own_answers=False, by_value=False)
    moved = ", ".join(f"{a}.{b} ({changes[a, b]:.0%})" for a, b in _top_heads(changes)[:5])
    console.print(f"Heads whose attention moved most: {moved}")


def _print_steering(console: Console, run: Run, chosen: Sequence[int]) -> None:
    if run.steering is None:
        return
    ranking, fit = rank(run, chosen), run.steering.deep
    attention = Column("attention", justify="right", style=_BLUE, no_wrap=True)
    deep = [Column("deep", justify="right", no_wrap=True)] if fit else []
    # In a narrow terminal the names wrap, and no number is cut.
    shift = f"shift when {'hidden' if run.hides_words else 'removed'} (nats)"
    kept_whole = (Column(name, no_wrap=True) for name in (shift, "verdict"))
    table = _table(Column(run.steering.unit, overflow="fold"), *kept_whole, attention, *deep, "")
    for row in ranking.measured:
        kl, slope = row.kl or 0, row.removal.deep
        table.add_row(
            row.name,
            _bar(console, kl, ranking.strongest, nats(kl)),
            row.verdict,
            percent(row.removal.attention),
            *(["" if slope is None else nats(slope)] if fit else []),
            ", ".join(row.notes),
        )
    if ranking.measured:
        console.print()
        console.print(table)
    console.print(f"\nThe noise floor is {nats(ranking.floor)} nats.", style="dim")
    if fit:
        console.print(f"The regression {fit}.", style="dim")
    unmeasured = ranking.rows[len(ranking.measured) :]
    if len(unmeasured) > 1:
        console.print(f"{len(unmeasured)} words were not measured alone; --by word does all.")
    for row in ranking.measured[:_EXPLAINED] + (unmeasured if len(unmeasured) == 1 else ()):
        console.print(explain(run, row.removal, chosen), soft_wrap=True)


def _print_sinks(console: Console, run: Run) -> None:
    if run.sinks and run.answer_read is not None:
        read = run.answer_read.mean(axis=(0, 1))
        shares = (f"“{label(run.tokens[at].text)}” {percent(read[at])}" for at in run.sinks)
        console.print(f"Attention sinks: {', '.join(shares)}.", style="dim")


def _print_heads(console: Console, run: Run, scores: Floats) -> None:
    table = _table("head", "shift when knocked out (nats)", "role")
    for head in _top_heads(scores):
        bar = _bar(console, scores[head], float(scores.max()), nats(scores[head]))
        roles = badges(run.roles, head) if run.roles else []
        table.add_row(f"{head[0]}.{head[1]}", bar, ", ".join(roles))
    console.print()
    console.print(table)


def _print_lens(console: Console, run: Run, token: int) -> None:
    assert run.lens
    table = _table("layer", f"chance of “{label(run.answer_tokens[token].text)}”", "top guesses")
    for layer, guesses in enumerate(run.lens):
        guess = guesses[token]
        top = zip(guess.top_texts[:3], np.exp(guess.choice.top_logprobs), strict=False)
        listed = ", ".join(f"{label(text)} {chance(share)}" for text, share in top)
        table.add_row(str(layer), chance(np.exp(guess.choice.logprob)), listed)
    console.print()
    console.print(table)


def _top_heads(scores: Floats) -> list[tuple[int, int]]:
    order = np.argsort(-scores, axis=None, kind="stable")[:_TOP_HEADS]
    return [divmod(int(at), scores.shape[1]) for at in order]


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=None, header_style="dim", pad_edge=False)


def _bar(console: Console, value: float, largest: float, text: str) -> Text:
    block = "#" if console.options.ascii_only else "█"
    cells = round(_BAR * value / largest) if largest else 0
    return Text.assemble((block * cells, _ORANGE), " " * bool(cells), text, no_wrap=True)


def _marked(text: str, spans: Spans) -> Text:
    marked, position = Text(), 0
    for start, end in spans:
        marked.append(printable(text[position:start]))
        marked.append(f"[{printable(text[start:end])}]", "bold")
        position = end
    return marked.append(printable(text[position:]))


def _parted(tokens: Sequence[Token], answer: str, parts_at: int | None) -> Text:
    if parts_at is None:
        return Text(printable(answer))
    cut = tokens[parts_at].start if parts_at < len(tokens) else len(answer)
    return Text.assemble((printable(answer[:cut]), "dim"), ("‖", "bold"), printable(answer[cut:]))
