"""Each sentence of a wording, judged by fresh answers with it and without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import regex

from heedmap.explain.edits import Edit
from heedmap.text.conversation import Conversation, Span
from heedmap.text.words import find_sentences
from heedmap.trial.checks import Check, Mark, Reply, parse_expected
from heedmap.trial.matching import Stretch, find, fold
from heedmap.trial.proposals import QUOTATION, propose_check
from heedmap.trial.steps import Step, Work
from heedmap.trial.trial import Cell, Column
from heedmap.trial.warnings import is_clear_lead
from heedmap.trial.wordings import Names, variables, write_wording

Status = Literal["works", "broken", "unneeded", "matters", "idle"]
_ORDER = regex.compile(
    r"\W*(?:always|never|do not|don['’]t|avoid|keep|you (?:must|should))\b", regex.I
)
_RECITED_WORDS = 4  # in a row
_NOWHERE = Span(0, 0, 0)


@dataclass(frozen=True)
class Rule:
    text: str
    check: str  # proposed or the user's; empty if it has none
    span: Span = _NOWHERE  # in the wording's messages

    @property
    def checks(self) -> tuple[Check, ...]:
        return parse_expected(self.check)

    def recited(self, answer: str) -> list[Stretch]:
        """Where an answer repeats the order itself. Repeating a fact is no fault."""
        folded = fold(answer)
        found = [run for run in self._runs if run in folded]
        # A few common words in a row are chance, unless they are half of the rule.
        if 2 * len(found) < len(self._runs):
            return []
        return [place for run in found for place in find(run, answer)]

    @cached_property
    def _runs(self) -> list[str]:
        """Each few words in a row, apart from what it quotes."""
        runs = []
        is_order = self.check or _ORDER.match(self.text)
        for part in QUOTATION.sub("\0", self.text).split("\0") if is_order else ():
            words = fold(part).strip(" .!:-*").split()
            length = min(_RECITED_WORDS, max(len(words), 3))
            runs += [" ".join(words[at : at + length]) for at in range(len(words) - length + 1)]
        return runs

    def judge(self, reply: Reply) -> Cell:
        """An answer that has the quoted text only because it recites the rule does not keep it."""
        recited = tuple(Mark(*place, False) for place in self.recited(reply.answer.strip()))
        outcomes = (check.judge(reply) for check in self.checks)
        return Cell(
            reply,
            tuple(
                each._replace(passed=False, marks=recited)
                if recited and each.check.asks_for_text
                else each._replace(marks=each.marks + recited)
                for each in outcomes
            ),
        )


@dataclass(frozen=True)
class Rating:
    """A rule over some inputs. The sets hold rows."""

    rule: Rule
    status: Status | None  # None if the model could not read the wording with or without it
    count: int  # of inputs that were answered both ways
    kept: frozenset[int] = frozenset()
    kept_without: frozenset[int] = frozenset()
    needed: frozenset[int] = frozenset()  # without it, some other check fails
    changed: frozenset[int] = frozenset()  # without it, the answer is another
    recited: frozenset[int] = frozenset()
    unsure: int = 0  # answers that were cut off before its check could be judged

    @property
    def label(self) -> str:
        """To follow "it is". A rule that fails only on answers that are cut off may yet be kept."""
        words = {"works": "working", "unneeded": "kept anyway", "matters": "needed"}
        if self.status == "broken" and is_mostly_kept(len(self.kept) + self.unsure, self.count):
            return "cut off too soon to tell"
        word = words.get(self.status or "", self.status or "not measured")
        return f"{word}, and recited" if self.recited else word

    @property
    def summary(self) -> str:
        def share(rows: frozenset[int]) -> str:
            return "this input" if self.count == 1 else f"{len(rows):,} of {self.count:,}"

        if self.status is None:
            parts = ["Not measured"]
        elif not self.rule.check:
            needed = f"Without it, a check fails for {share(self.needed)}"
            changed = f"Changes the answer for {share(self.changed)}; no check fails"
            parts = [needed if self.needed else changed if self.changed else "Changes no answer"]
        elif self.count == 1:
            without = "and without it too" if self.kept_without else "and not without it"
            parts = [f"Kept, {without}" if self.kept else "Not kept"]
        else:
            parts = [f"Kept for {share(self.kept)}, and for {len(self.kept_without):,} without it"]
        if self.recited:
            parts.append("recited" + (f" in {len(self.recited):,}" if self.count > 1 else ""))
        if self.unsure:
            parts.append(f"{self.unsure:,} cut off" if self.count > 1 else "the answer is cut off")
        return "; ".join(parts) + "."


def is_mostly_kept(kept: int, count: int) -> bool:
    return 5 * kept >= 4 * count


def find_rules(column: Column) -> list[Rule]:
    """The sentences of the system prompt and of the last message. Example turns have none."""
    template, suite, rules = column.template, column.suite, []
    for index, message in enumerate(template.messages):
        if message.role == "system" or index == template.last:
            for start, end in split_sentences(message.content):
                text = message.content[start:end]
                if text != _variables_of(text, suite.names):
                    rules.append(_rule(text, suite.rule_checks, Span(index, start, end)))
    return rules


def without(template: Conversation, rules: Sequence[Rule], names: Names) -> Conversation:
    """A sentence's variables stay, or the input would go with it. An emptied line goes too."""
    for rule in sorted(rules, key=lambda each: each.span, reverse=True):
        span, left = rule.span, _variables_of(rule.text, names)
        if left:
            template = Edit.replacing([span], left).apply(template)
            continue
        text = template.messages[span.message].content
        if (not span.start or text[span.start - 1] == "\n") and text[span.end :][:1] == "\n":
            template = Edit.replacing([span._replace(end=span.end + 1)], "").apply(template)
        else:
            template = Edit.without([span]).apply(template)
    return template


def wording_without(column: Column, rule: Rule) -> str:
    names = column.suite.names
    return write_wording(without(column.template, [rule], names), names)


def rate_rules(column: Column) -> Work[list[Rating]]:
    trial, rows, rules = column.trial, column.rows, find_rules(column)
    shorter = [wording_without(column, rule) for rule in rules]
    yield Step("Answering without each rule", [column.wording, *shorter], rows)

    def cells(wording: str) -> list[Cell]:
        return [column.judge(trial.answered(wording, r), column.suite.checks_of(r)) for r in rows]

    return _rate(rules, cells(column.wording), [cells(wording) for wording in shorter])


def rate_sentences(
    sentences: Sequence[str], reply: Reply, replies_without: Sequence[Reply | None]
) -> list[Rating]:
    """The same for one input, from answers that are at hand."""
    missing = Reply(error="It is not answered yet.")
    rules = [_rule(text, {}) for text in sentences]
    return _rate(rules, [Cell(reply, ())], [[Cell(r or missing, ())] for r in replies_without])


def _rate(rules: list[Rule], cells: list[Cell], cells_without: list[list[Cell]]) -> list[Rating]:
    def verdicts(cell: Cell) -> list[bool]:
        """Each rule's, and then those of the input's own checks."""
        own = (each.passed for each in cell.outcomes)
        return [*(bool(rule.check and rule.judge(cell.reply).passed) for rule in rules), *own]

    before, ratings = list(map(verdicts, cells)), []
    for index, (rule, others) in enumerate(zip(rules, cells_without, strict=True)):
        rows = [
            r for r, cell in enumerate(cells) if not (cell.reply.error or others[r].reply.error)
        ]
        after = {row: verdicts(others[row]) for row in rows}
        needed = {
            row
            for row in rows
            for at, (old, new) in enumerate(zip(before[row], after[row], strict=True))
            if at != index and old and not new
        }
        judged = (rule.judge(cells[row].reply) for row in rows)
        rating = Rating(
            rule,
            None,
            len(rows),
            kept=frozenset(row for row in rows if before[row][index]),
            kept_without=frozenset(row for row in rows if after[row][index]),
            needed=frozenset(needed),
            changed=frozenset(r for r in rows if cells[r].reply.answer != others[r].reply.answer),
            recited=frozenset(row for row in rows if rule.recited(cells[row].reply.answer)),
            unsure=sum(any(each.unsure for each in cell.failed) for cell in judged),
        )
        ratings.append(replace(rating, status=_status(rating)) if rows else rating)
    return ratings


def _status(rating: Rating) -> Status:
    kept, anyway = rating.kept, rating.kept_without
    if not rating.rule.check:
        return "matters" if rating.needed else "idle"
    if not is_mostly_kept(len(kept), rating.count):
        return "broken"
    by_a_fifth = 5 * (len(kept) - len(anyway)) >= rating.count
    return (
        "works"
        if by_a_fifth or is_clear_lead(len(kept - anyway), len(anyway - kept))
        else "unneeded"
    )


def _rule(text: str, chosen: Mapping[str, str], span: Span = _NOWHERE) -> Rule:
    return Rule(text, chosen[text] if text in chosen else propose_check(text), span)


def split_sentences(text: str) -> list[Stretch]:
    """A quotation stays whole, though it may have several sentences."""
    quoted = [found.span() for found in QUOTATION.finditer(text)]
    places: list[Stretch] = []
    for each in find_sentences(text):
        if places and any(start < each.start < end for start, end in quoted):
            places[-1] = (places[-1][0], each.end)
        else:
            places.append((each.start, each.end))
    return places


def _variables_of(text: str, names: Names) -> str:
    return " ".join(found[0] for found in variables(text, names))
