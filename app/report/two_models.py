"""Two models on one prompt, in words, as tables and as JSON."""

from collections.abc import Iterator

from heedmap.explain.aligned_maps import head_changes
from heedmap.explain.causes import Cause
from heedmap.explain.finding import Finding
from heedmap.explain.heads import top_shares
from heedmap.explain.two_models import ModelComparison, differs
from heedmap.report import sentences
from heedmap.report.finding import cause_json
from heedmap.report.heads import heads_tables
from heedmap.report.plain import Json, as_json
from heedmap.text.table import Table
from heedmap.text.wording import label, quoted, shorten

NO_MAP = "The models differ in their layers, heads or tokens, so there is no difference map."


def model_names(comparison: ModelComparison) -> tuple[str, str]:
    """Two checkpoints may have one short name, and one model may be loaded at two precisions."""
    a, b = comparison.a.model, comparison.b.model
    if a.name == b.name:
        return f"{a.short_name} ({a.precision})", f"{b.short_name} ({b.precision})"
    return (a.name, b.name) if a.short_name == b.short_name else (a.short_name, b.short_name)


def headline(comparison: ModelComparison) -> str:
    if (cut := comparison.same_text_until) is None:
        given = comparison.a.stop == "given"
        return "The answer was given to both." if given else "Both models give the same answer."
    if comparison.a.reply.split() == comparison.b.reply.split():
        return "The answers differ only in their spaces."
    shared = comparison.a.reply[:cut]
    shared = shared[: shared.rfind(" ") + 1] if " " in shared or shared.isascii() else shared
    rests = [run.reply[len(shared) :].strip() for run in (comparison.a, comparison.b)]
    if len(bare := dict.fromkeys(rest.removesuffix(".") or rest for rest in rests)) == 2:
        rests = list(bare)
    a, b = (f"writes {quoted(rest)}" if rest else "stops" for rest in rests)
    opening = f"After “{'…' * (len(shared) > 40)}{label(shared[-40:])}”, " if shared.strip() else ""
    return f"{opening}A {a}, and B {b}."


def reasons(comparison: ModelComparison) -> str:
    """Which causes differ."""
    if not comparison.causes:
        return ""
    differing = [pair for pair in comparison.causes if differs(*pair)]
    texts = []
    for side, name in enumerate("AB"):
        own = [quoted(pair[side].text) for pair in differing if pair[side].verdict == "strong"][:3]
        if own:
            are = "are strong causes" if own[1:] else "is a strong cause"
            texts.append(f"{' and '.join(own)} {are} for {name} alone.")
    return " ".join(texts) or "No cause that was checked is strong for one model alone."


def causes_table(comparison: ModelComparison) -> Table:
    title = f"{headline(comparison)} {reasons(comparison)}".strip()
    a, b = comparison.findings
    if not (a and b and comparison.causes):
        return Table(title)

    def cell(finding: Finding, cause: Cause) -> str:
        return f"{sentences.chances(finding, cause)}, {sentences.verdict_text(cause)}".strip(", ")

    names = (sentences.subject_name(finding.judge) for finding in (a, b))
    columns = (f"{side}: chance of {name}" for side, name in zip("AB", names, strict=True))
    rows = tuple(
        (shorten(label(in_a.text), 28), cell(a, in_a), cell(b, in_b))
        for in_a, in_b in comparison.causes
    )
    return Table(title, ("without", *columns), rows)


def models_tables(comparison: ModelComparison) -> Iterator[Table]:
    cut, runs = comparison.same_text_until, (comparison.a, comparison.b)
    sides = zip("AB", model_names(comparison), runs, comparison.findings, strict=True)
    for side, name, run, finding in sides:
        answer = run.reply if cut is None else f"{run.reply[:cut]}‖{run.reply[cut:]}"
        claim = (sentences.claim(finding),) if finding else ()
        yield Table(f"{side}: {name}", text=answer, notes=claim)
        yield from heads_tables(run)
    yield causes_table(comparison)
    if comparison.maps_agree:
        moved = top_shares(head_changes(comparison, own_answers=True, by_value=False))
        yield Table("", text=f"Heads whose attention differs most: {moved}")
    else:
        yield Table("", notes=(NO_MAP,))


def models_json(comparison: ModelComparison) -> Json:
    """All but the two runs."""
    a, b = comparison.findings
    agree = comparison.maps_agree
    return {
        "parts_at": comparison.parts_at,
        "verdict": {"text": causes_table(comparison).title},
        "causes": [
            {"text": in_a.text, "differs": differs(in_a, in_b)}
            | {"a": cause_json(a, in_a), "b": cause_json(b, in_b)}
            for in_a, in_b in comparison.causes
            if a and b
        ],
        "head_changes": as_json(head_changes(comparison, True, False)) if agree else None,
    }
