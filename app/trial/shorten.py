"""Dropping sentences and example turns, together, for as long as every check holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heedmap.trial.changes import example_turns
from heedmap.trial.checks import parse_expected
from heedmap.trial.matching import find
from heedmap.trial.rules import Rule, find_rules, is_mostly_kept, without
from heedmap.trial.steps import Step, Work
from heedmap.trial.trial import Column
from heedmap.trial.wordings import variables, write_wording

_FIRST_LOOK = 4  # inputs; most drops that fail do so on these, and then cost no more


@dataclass(frozen=True)
class Shorter:
    of: str
    wording: str | None = None  # None if nothing can go
    reason: str = ""  # why not
    removed: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()  # of those, the ones that no input or check put to the test
    tokens_before: int = 0  # of the prompt for the first input
    tokens_after: int = 0


def find_shorter(column: Column) -> Work[Shorter]:
    trial, suite, old = column.trial, column.suite, column.wording
    yield Step("Answering", [old], column.rows)
    rules = find_rules(column)
    checked = [rule for rule in rules if rule.check]

    def held(wording: str, row: int) -> set[int]:
        reply = trial.answered(wording, row)
        own = [each.passed for each in column.judge(reply, suite.checks_of(row)).outcomes]
        verdicts = [*own, *(rule.judge(reply).passed for rule in checked)]
        return {at for at, passed in enumerate(verdicts) if passed}

    before = {row: passed for row in column.rows if (passed := held(old, row))}
    if not before:
        reason = "No check holds, so nothing would show that a shorter wording still works."
        return Shorter(old, reason=f"{reason} Add checks, or repair it first.")

    def is_broken(rule: Rule) -> bool:
        kept = sum(bool(rule.judge(trial.answered(old, row)).passed) for row in before)
        return bool(rule.check) and not is_mostly_kept(kept, len(before))

    # A broken rule wants repair. Dropping it would hide what the wording was meant to do.
    spare = [r for r in rules if not is_broken(r) and not variables(r.text, suite.names)]
    asked, messages = example_turns(column.template), column.template.messages
    parts: list[Rule | int] = [
        at for at in asked if not variables(messages[at].content, suite.names)
    ]
    parts += sorted(spare, key=lambda rule: -len(rule.text))
    order, gone, best = list(before), list[Rule | int](), old
    first = order[0]
    for number, part in enumerate(parts, 1):
        wording = _without(column, [*gone, part])
        label = f"Trying without part {number} of {len(parts)}"
        order.sort(key=lambda row: not _is_about(column, row, part))
        for rows in (order[:_FIRST_LOOK], order[_FIRST_LOOK:]):
            yield Step(label, [wording], rows)
            if failed := [row for row in rows if not before[row] <= held(wording, row)]:
                order.sort(key=lambda row: row not in failed)
                break
        else:
            gone, best = [*gone, part], wording
    if not gone:
        reason = "Nothing can go: without any one part of it, some check fails."
        return Shorter(old, reason=reason if parts else "It has no sentence that could go.")
    gone.sort(key=lambda part: part.span[:2] if isinstance(part, Rule) else (part, 0))
    untested = (
        part.text
        for part in gone
        if isinstance(part, Rule)
        and not any(not check.negated for check in part.checks)
        and not any(_is_about(column, row, part) for row in before)
    )
    return Shorter(
        old,
        best,
        removed=tuple(_text(column, part) for part in gone),
        uncovered=tuple(untested),
        tokens_before=trial.answered(old, first).prompt_tokens,
        tokens_after=trial.answered(best, first).prompt_tokens,
    )


def _without(column: Column, parts: Sequence[Rule | int]) -> str:
    names = column.suite.names
    template = without(column.template, [part for part in parts if isinstance(part, Rule)], names)
    kept = (
        replace(message, content=message.content.strip()) if message.role == "system" else message
        for at, message in enumerate(template.messages)
        if at not in parts and at - 1 not in parts
    )
    return write_wording(replace(template, messages=tuple(kept)), names)


def _is_about(column: Column, row: int, part: Rule | int) -> bool:
    """Whether the sentence holds a text that this input expects."""
    checks = parse_expected(column.suite.inputs[row].expect)
    texts = (text for check in checks if check.asks_for_text for text in check.texts)
    return isinstance(part, Rule) and any(find(text, part.text) for text in texts)


def _text(column: Column, part: Rule | int) -> str:
    if isinstance(part, Rule):
        return part.text
    return " → ".join(message.content for message in column.template.messages[part : part + 2])
