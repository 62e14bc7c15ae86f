"""Dropping sentences and examples, together, for as long as every check holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from heedmap.text.conversation import Span
from heedmap.trial.changes import example_blocks, example_turns
from heedmap.trial.checks import Check, parse_expected
from heedmap.trial.matching import find, fold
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
    tokens_before: int = 0  # of the prompt for one input
    tokens_after: int = 0


class _Part(NamedTuple):
    """A sentence, an example within a message, or an example's two turns."""

    rule: Rule
    is_example: bool = False
    turns: tuple[int, ...] = ()


def find_shorter(column: Column) -> Work[Shorter]:
    trial, old = column.trial, column.wording
    yield Step("Answering", [old], column.rows)
    rules = find_rules(column)

    def held(wording: str, row: int) -> set[int]:
        reply = trial.answered(wording, row)
        own = [each.passed for each in column.judge(reply, column.suite.checks_of(row)).outcomes]
        verdicts = [*own, *(rule.check and rule.judge(reply).passed for rule in rules)]
        return {at for at, passed in enumerate(verdicts) if passed}

    before = {row: passed for row in column.rows if (passed := held(old, row))}
    if not before:
        reason = "No check holds, so nothing would show that a shorter wording still works."
        return Shorter(old, reason=f"{reason} Add checks, or repair it first.")
    parts = _spare_parts(column, rules)
    order, gone, best = list(before), list[_Part](), old
    for number, part in enumerate(parts, 1):
        wording = _without(column, [*gone, part])
        order.sort(key=lambda row: not _facts(column, row, part.rule))
        for rows in (order[:_FIRST_LOOK], order[_FIRST_LOOK:]):
            yield Step(f"Trying without part {number} of {len(parts)}", [wording], rows)
            if failed := {row for row in rows if not before[row] <= held(wording, row)}:
                order.sort(key=lambda row: row not in failed)
                break
        else:
            gone, best = [*gone, part], wording
    if not gone:
        reason = "Nothing can go: without any one part of it, some check fails."
        return Shorter(old, reason=reason if parts else "It has no sentence that could go.")
    gone.sort(key=lambda part: part.rule.span)
    untested = (
        rule.text
        for rule, is_example, _ in gone
        if not is_example
        and all(check.negated for check in rule.checks)
        and not any(_facts(column, row, rule) for row in before)
    )
    return Shorter(
        old,
        best,
        removed=tuple(part.rule.text for part in gone),
        uncovered=tuple(untested),
        tokens_before=trial.answered(old, min(before)).prompt_tokens,
        tokens_after=trial.answered(best, min(before)).prompt_tokens,
    )


def _spare_parts(column: Column, rules: list[Rule]) -> list[_Part]:
    """Examples, and then sentences from the longest down."""
    template, parts = column.template, []
    for at in example_turns(template):
        text = " → ".join(message.content for message in template.messages[at : at + 2])
        parts.append(_Part(Rule(text, "", Span(at, 0, 0)), True, (at, at + 1)))
    for at, message in enumerate(template.messages):
        for start, end in example_blocks(message.content, column.labels):
            parts.append(_Part(Rule(message.content[start:end], "", Span(at, start, end)), True))
            rules = [r for r in rules if not (r.span.message == at and start <= r.span.start < end)]
    spare = (rule for rule in rules if not _wants_repair(column, rule))
    parts += map(_Part, sorted(spare, key=lambda rule: -len(rule.text)))
    return [part for part in parts if not variables(part.rule.text, column.suite.names)]


def _wants_repair(column: Column, rule: Rule) -> bool:
    """Dropping a broken rule, or a fact that is missed, would hide what the wording is to do."""
    replies = [column.trial.answered(column.wording, row) for row in column.rows]
    if rule.check:
        kept = sum(bool(rule.judge(reply).passed) for reply in replies)
        return not is_mostly_kept(kept, sum(not reply.error for reply in replies))
    return any(column.judge(replies[r], _facts(column, r, rule)).failed for r in column.rows)


def _without(column: Column, parts: Sequence[_Part]) -> str:
    names, turns = column.suite.names, {at for part in parts for at in part.turns}
    template = without(column.template, [part.rule for part in parts if not part.turns], names)
    kept = (
        replace(message, content=message.content.strip()) if message.role == "system" else message
        for at, message in enumerate(template.messages)
        if at not in turns
    )
    return write_wording(replace(template, messages=tuple(kept)), names)


def _facts(column: Column, row: int, rule: Rule) -> list[Check]:
    """The input's checks that expect a text of this sentence, other than a label."""
    return [
        check
        for check in parse_expected(column.suite.inputs[row].expect)
        if check.asks_for_text
        and fold(check.text) not in column.labels
        and any(find(text, rule.text) for text in check.texts)
    ]
