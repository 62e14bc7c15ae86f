"""A comparison in words: what changed in the answer, which change did it, and how firmly."""

from heedmap.explain.answer_words import text_of
from heedmap.explain.comparison import Comparison
from heedmap.explain.differences import Difference, framing_differences
from heedmap.report.plain import Json
from heedmap.report.sentences import quote_answer, subject_name
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import chance_arrow, chance_change, counted, quoted

_MOST_OF_IT = 0.5  # of the effect of all changes together
_LONGEST_QUOTE = 48


def verdict_text(comparison: Comparison) -> str:
    return f"{headline(comparison)} {reasons(comparison)}".strip()


def headline(comparison: Comparison) -> str:
    """What changed in the answer."""
    outcome, judge = comparison.outcome, comparison.judge
    name, own = subject_name(judge), judge.own
    if comparison.a.request.conversation == comparison.b.request.conversation:
        return "The two wordings are the same."
    if not outcome or not outcome.fresh or not own:
        return "The answer was given." if comparison.a.stop == "given" else "B changes the wording."
    if comparison.a.stop == "given":
        if outcome.parts_at is None:
            return f"The answer was given. By themselves, both would write {quote_answer(own)}"
        a, b = (quote_answer(each, outcome.parts_at) for each in (own, outcome.fresh))
        return f"The answer was given. By itself, A would write {a} and B would write {b}"
    if outcome.parts_at is None:
        return "The answer stays the same."
    match outcome.change:
        case "point" if outcome.instead:
            return f"A says {name}, and B says {quoted(outcome.instead)}."
        case "point":
            return f"A says {name}, and B does not."
        case "length":
            longer = len(outcome.fresh.reply) > len(own.reply)
            return f"B’s answer is much {'longer' if longer else 'shorter'}."
        case "kind":
            return "B gives another kind of answer."
    return (
        f"Both say {name}, in other words." if judge.subject.point else "B only rewords the answer."
    )


def reasons(comparison: Comparison) -> str:
    """Which change did it, and how firmly."""
    return " ".join(filter(None, (_cause(comparison), _firmness(comparison))))


def verdict_json(comparison: Comparison) -> Json:
    outcome, subject = comparison.outcome, comparison.judge.subject
    swing = None
    if outcome and subject.point and outcome.verdict != "unclear":
        swing = {
            "side": "a",
            "text": text_of(comparison.a, subject.point).strip(),
            "tokens": list(subject.point),
            "chances": [outcome.before, outcome.after],
        }
    return {
        "text": verdict_text(comparison),
        "verdict": outcome and outcome.verdict,
        "near_tie": bool(outcome and outcome.near_tie),
        "swing": swing,
        "changes": [
            {"old": each.difference.old, "new": each.difference.new, "chance": each.outcome.after}
            for each in comparison.changes
        ],
    }


def verdict_table(comparison: Comparison) -> Table:
    """Each difference by itself, where there are several."""
    outcome, has_point = comparison.outcome, bool(comparison.judge.subject.point)
    changes = comparison.changes if outcome and outcome.verdict != "unclear" else ()
    top = max([1.0, *(each.share for each in changes)])
    rows = tuple(
        (
            each.difference.brief(),
            BarCell(
                chance_arrow(each.outcome.before, each.outcome.after)
                if has_point
                else f"{max(each.share, 0):.0%}",
                max(each.share, 0),
                top,
            ),
        )
        for each in changes
    )
    heading = f"chance of {subject_name(comparison.judge)}" if has_point else "share of the effect"
    columns = ("change", f"{heading} with this change alone") if rows else ()
    return Table(verdict_text(comparison), columns, rows)


def _cause(comparison: Comparison) -> str:
    found, outcome = comparison.differences, comparison.outcome
    wordings = comparison.a.request.conversation, comparison.b.request.conversation
    if framing := framing_differences(*wordings):
        more = f", and {counted(len(found), 'change')} of wording" if found else ""
        return f"B has {' and '.join(framing)}{more}."
    matters = outcome is not None and outcome.verdict == "strong"
    if len(found) == 1:
        if matters:
            return f"{_named(found[0], ('Changing', 'Adding', 'Removing'))} did it."
        return f"B only {_named(found[0], ('changes', 'adds', 'removes'))}."
    if not (matters and comparison.changes and outcome and outcome.effect > 0):
        return f"The wordings differ in {len(found):,} places." if found else ""
    leaders = [_named(each.difference) for each in comparison.changes if each.share >= _MOST_OF_IT]
    if len(leaders) == 1:
        return f"Of the {len(found)} changes, {leaders[0]} does most of it."
    if leaders:
        return f"Of the {len(found)} changes, {' and '.join(leaders[:2])} each do much of it."
    return f"None of the {len(found)} changes does it alone: they act together."


def _firmness(comparison: Comparison) -> str:
    outcome, judge = comparison.outcome, comparison.judge
    if not outcome or comparison.a.request.conversation == comparison.b.request.conversation:
        return ""
    if outcome.verdict == "unclear":
        if outcome.change and comparison.a.request.sampling.temperature:
            return "That may be the luck of the draw: the chances hardly move."
        return "Its effect is unclear: a cosmetic edit moves the chances as much."
    effect = f"Its effect is {outcome.verdict}"
    # The held opening may still lead to a point that B's own answer never reaches.
    if (
        not judge.subject.point
        or (outcome.change and outcome.effect <= 0)
        or outcome.change == "length"
    ):
        return f"{effect}."
    versus = f" against {quoted(judge.subject.versus)}" if judge.subject.versus else ""
    change = chance_change(outcome.before, outcome.after)
    return f"{effect}: the chance of {subject_name(judge)}{versus} {change}."


def _named(
    difference: Difference, verbs: tuple[str, ...] = ("changing", "adding", "removing")
) -> str:
    old, new = difference.quotes(_LONGEST_QUOTE)
    changing, adding, removing = verbs
    if old and new:
        change, where = f"{changing} {old} to {new}", "in"
    else:
        change, where = (f"{adding} {new}", "to") if new else (f"{removing} {old}", "from")
    return f"{change} {where} the instructions" if difference.turn is None else change
