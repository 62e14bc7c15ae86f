"""A trial's results as JSON, and as the sentences and tables of the terminal and the window."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from heedmap.text.chat_files import to_openai
from heedmap.text.conversation import Conversation
from heedmap.text.table import MarkedCell, Table
from heedmap.text.wording import counted, quoted, shorten
from heedmap.trial.repair import Repair
from heedmap.trial.rules import Rating, split_sentences
from heedmap.trial.shorten import Shorter
from heedmap.trial.trial import Cell, Trial
from heedmap.trial.warnings import cautions

_GRID_INPUTS = 24  # the most whose marks fit beside a rule in a terminal


class DiffLine(NamedTuple):
    sign: Literal[" ", "+", "-"]
    text: str


def table_json(trial: Trial) -> dict[str, Any]:
    suite = trial.suite
    columns = [trial.columns[wording] for wording in suite.wordings]
    return {
        "format": 1,
        "wordings": list(suite.wordings),
        "inputs": [given.text for given in suite.inputs],
        "variables": [dict(given.values) for given in suite.inputs],
        "expect": [given.expect or None for given in suite.inputs],
        "checks": list(map(str, suite.common_checks)),
        "results": [[_cell_json(column.cell(row)) for row in trial.rows] for column in columns],
        "passed": [len(column.tally().passed) for column in columns],
        "warnings": [caution._asdict() for caution in cautions(trial)],
    }


def rating_json(rating: Rating) -> dict[str, Any]:
    rule = rating.rule
    return {
        "text": rule.text,
        **rule.span._asdict(),
        "check": rule.check or None,
        "passed": len(rating.kept) if rule.check else None,
        "passed_without": len(rating.kept_without) if rule.check else None,
        "status": rating.status,
        "needed_by": sorted(rating.needed),
        "recited": len(rating.recited),
    }


def repair_json(trial: Trial, repair: Repair | None) -> dict[str, Any] | None:
    if repair is None or repair.wording is None:
        return None
    return {
        "of": trial.suite.wordings.index(repair.of),
        "wording": repair.wording,
        "messages": messages_json(trial, repair.wording),
        "edits": list(repair.edits),
        "checks": list(repair.checks),
        "held_out": len(repair.held_out),
        "held_out_inputs": list(repair.held_out),
        "passed_before": repair.passed_before,
        "passed_after": repair.passed_after,
    }


def shorter_json(trial: Trial, shorter: Shorter | None) -> dict[str, Any] | None:
    if shorter is None or shorter.wording is None:
        return None
    return {
        "of": trial.suite.wordings.index(shorter.of),
        "wording": shorter.wording,
        "removed": list(shorter.removed),
        "uncovered": list(shorter.uncovered),
        "tokens_before": shorter.tokens_before,
        "tokens_after": shorter.tokens_after,
    }


def messages_json(trial: Trial, wording: str) -> list[dict[str, Any]]:
    """With the variables still in them."""
    return list(to_openai(trial.framed(trial.suite.template(wording).messages))["messages"])


def answers_table(trial: Trial) -> Table:
    suite = trial.suite
    expects = any(given.expect for given in suite.inputs)
    numbers = (f"wording {number}" for number, _ in enumerate(suite.wordings, 1))
    columns = ("input", *(["expect"] if expects else []), *numbers)
    cells = [[trial.columns[each].cell(row) for each in suite.wordings] for row in trial.rows]
    rows = tuple(
        (shorten(given.text, 120), *([given.expect] if expects else []), *map(_cell_text, own))
        for given, own in zip(suite.inputs, cells, strict=True)
    )
    cut_off = any(cell and cell.reply.cut_off for own in cells for cell in own)
    length = counted(trial.request.max_tokens, "token")
    notes = (f"An answer that ends in … was cut off at {length}.",) if cut_off else ()
    return Table("", columns, rows, notes)


def counts_table(trial: Trial) -> Table:
    suite = trial.suite
    rows = tuple(
        (
            f"wording {number}",
            *([str(trial.columns[wording].tally())] if suite.judged_rows else []),
            shorten(wording, 120),
        )
        for number, wording in enumerate(suite.wordings, 1)
    )
    warnings = "\n".join(f"Warning: {caution.text}" for caution in cautions(trial))
    return Table("", ("",) * len(rows[0]), rows, text=warnings)


def rules_headline(ratings: Sequence[Rating]) -> str:
    checked = [each for each in ratings if each.rule.check and each.status]
    broken = sum(each.status == "broken" for each in checked)
    if not checked:
        return "No sentence has a check of its own." if ratings else "It has no sentence to test."
    if len(checked) == 1:
        return f"The one rule with a check is {'broken' if broken else 'kept'}."
    if broken == len(checked):
        return "Every rule with a check is broken."
    rules = f"of the {len(checked):,} rules with a check"
    return (
        f"{broken:,} {rules} {'is' if broken == 1 else 'are'} broken."
        if broken
        else f"Each {rules} is kept."
    )


def rule_mark(rating: Rating, row: int) -> str:
    if rating.rule.check:
        return "✓" if row in rating.kept else "✗"
    return "●" if row in rating.needed else "○" if row in rating.changed else "·"


RULE_MARKS = (
    "✓ kept, ✗ not kept. Without the sentence: ● another check fails, ○ the answer changes."
)


def rules_table(number: int, ratings: Sequence[Rating], inputs: int) -> Table:
    grid = inputs <= _GRID_INPUTS
    rows = tuple(
        (
            each.status or "",
            shorten(each.rule.text, 160),
            each.rule.check,
            *(["".join(rule_mark(each, row) for row in range(inputs))] if grid else []),
            each.summary,
        )
        for each in ratings
    )
    columns = ("status", "sentence", "check", *(["inputs"] if grid else []), "")
    title = f"Rules of wording {number}. {rules_headline(ratings)}"
    return Table(title, columns, rows, (RULE_MARKS,) if grid and rows else ())


def repair_headline(repair: Repair) -> str:
    if repair.wording is None:
        return repair.reason
    first, *others = repair.edits
    edits = ", and ".join([first, *(edit[0].lower() + edit[1:] for edit in others)])
    return (
        f"{edits}: {repair.passed_after:,} of the {counted(len(repair.held_out), 'input')} held "
        f"out of the search now pass, up from {repair.passed_before:,}."
    )


def repair_notes(repair: Repair) -> tuple[str, ...]:
    notes = []
    if repair.checks:
        notes.append(f"Counted: any expected texts, and {'; '.join(repair.checks)}")
    for text in repair.left_out:
        notes.append(f"No example could keep {quoted(text, 60)} along with the other rules.")
    if any(edit.startswith("Add") for edit in repair.edits):
        notes.append("The examples are the model’s own answers, mended. Check that they are true.")
    return tuple(notes)


def shorter_headline(shorter: Shorter) -> str:
    if shorter.wording is None:
        return shorter.reason
    saved = shorter.tokens_before - shorter.tokens_after
    saving = f", which saves {saved:,} of {shorter.tokens_before:,} tokens" if saved > 0 else ""
    return (
        f"{counted(len(shorter.removed), 'part')} can go{saving}. Every check that held still does."
    )


def shorter_notes(shorter: Shorter) -> tuple[str, ...]:
    if not shorter.uncovered:
        return ()
    listed = ", ".join(quoted(text, 60) for text in shorter.uncovered)
    return (f"No input puts these to the test, so other inputs may need them: {listed}",)


def repair_table(trial: Trial, repair: Repair) -> Table:
    title = f"Repair of wording {trial.suite.wordings.index(repair.of) + 1}."
    diff = _diff_text(trial, repair.of, repair.wording)
    return Table(f"{title} {repair_headline(repair)}", notes=repair_notes(repair), text=diff)


def shorter_table(trial: Trial, shorter: Shorter) -> Table:
    title = f"Shorter form of wording {trial.suite.wordings.index(shorter.of) + 1}."
    diff = _diff_text(trial, shorter.of, shorter.wording)
    return Table(f"{title} {shorter_headline(shorter)}", notes=shorter_notes(shorter), text=diff)


def diff_lines(trial: Trial, old: str, new: str) -> list[DiffLine]:
    """A line for each example turn, and for each sentence of the other messages."""
    templates = [trial.suite.template(wording) for wording in (old, new)]
    headed = any(len(template.messages) > 1 for template in templates)

    def lines_of(template: Conversation) -> Iterator[str]:
        for index, message in enumerate(template.messages):
            text, heading = message.content, f"[{message.role}] " * headed
            is_turn = message.role != "system" and index != template.last
            parts = [text[slice(*place)] for place in split_sentences(text)]
            yield from [heading + " ".join(parts)] if is_turn else (heading + p for p in parts)

    before, after = (list(lines_of(template)) for template in templates)
    lines: list[DiffLine] = []
    for kind, a, a_end, b, b_end in SequenceMatcher(None, before, after, False).get_opcodes():
        lines += [DiffLine(" " if kind == "equal" else "-", text) for text in before[a:a_end]]
        lines += [DiffLine("+", text) for text in after[b:b_end] if kind != "equal"]
    return lines


def _diff_text(trial: Trial, old: str, new: str | None) -> str:
    return "\n".join(map(" ".join, diff_lines(trial, old, new))) if new else ""


def _cell_json(cell: Cell | None) -> dict[str, object]:
    if cell is None:
        return {"answer": None, "passed": None, "failed": []}
    failed = [str(each.check) for each in cell.failed]
    found = {"answer": cell.reply.answer, "passed": cell.passed, "failed": failed}
    return found | ({"error": cell.reply.error} if cell.reply.error else {})


def _cell_text(cell: Cell | None) -> str:
    if cell is None:
        return "(not run)"
    reason = f" ({cell.reason})" if cell.reason else ""
    verdict = {True: "pass: ", False: f"FAIL{reason}: ", None: ""}[cell.passed]
    shift = len(verdict)
    marks = [(start + shift, end + shift, good) for start, end, good in cell.marks]
    return MarkedCell(verdict + cell.reply.shown, marks)
