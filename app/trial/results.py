"""Testing wordings from start to end: the entry point of the command and of the Python API."""

import json
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from heedmap.errors import InputError, located
from heedmap.progress import SILENT, Reporter
from heedmap.runs.model import Model
from heedmap.runs.run import DEFAULT_MAX_TOKENS, Request
from heedmap.text.ollama import with_defaults
from heedmap.text.table import Table
from heedmap.trial import report
from heedmap.trial.checks import LIMITS
from heedmap.trial.inputs import Input, input_from, read_inputs
from heedmap.trial.repair import Repair, find_repair
from heedmap.trial.rules import Rating, find_rules, rate_rules
from heedmap.trial.shorten import Shorter, find_shorter
from heedmap.trial.steps import Work, answer_table, carry_out, finished
from heedmap.trial.suite import Suite
from heedmap.trial.trial import DEFAULT_REQUEST, Column, Trial
from heedmap.trial.wordings import wanted_columns

WHOLE_ANSWER_TOKENS = 128


@dataclass(frozen=True)
class Results:
    """A trial, and what was asked of it. What is not finished is None, as after Ctrl-C."""

    trial: Trial
    wants_rules: bool = False
    wants_fix: bool = False
    wants_shorter: bool = False
    chosen: str | None = None  # the wording to repair and shorten, if not the best

    @property
    def column(self) -> Column:
        return self.trial.columns[self.chosen] if self.chosen else self.trial.best

    def work(self) -> Work[None]:
        trial = self.trial
        yield from answer_table(trial)
        for column in trial.columns.values() if self.wants_rules else ():
            yield from rate_rules(column)
        if self.wants_fix:
            yield from find_repair(self.column)
        if self.wants_shorter:
            yield from find_shorter(self.column)

    def answer(self, model: Model, reporter: Reporter = SILENT) -> None:
        deque(carry_out(model, self.trial, self.work(), reporter), 0)

    @cached_property
    def complete(self) -> bool:
        def marked() -> Work[bool]:
            yield from self.work()
            return True

        return bool(finished(self.trial, marked()))

    @cached_property
    def rules(self) -> list[list[Rating] | None] | None:
        """[wording][sentence]"""
        trial = self.trial
        columns = (trial.columns[wording] for wording in trial.suite.wordings)
        return [finished(trial, rate_rules(c)) for c in columns] if self.wants_rules else None

    @cached_property
    def fix(self) -> Repair | None:
        return finished(self.trial, find_repair(self.column)) if self.wants_fix else None

    @cached_property
    def shorter(self) -> Shorter | None:
        return finished(self.trial, find_shorter(self.column)) if self.wants_shorter else None

    def to_dict(self) -> dict[str, Any]:
        trial = self.trial
        found = report.table_json(trial) | {"complete": self.complete}
        if self.rules is not None:
            found["rules"] = [each and list(map(report.rating_json, each)) for each in self.rules]
        if self.wants_fix:
            found["fix"] = report.repair_json(trial, self.fix)
            found["no_fix"] = (self.fix and self.fix.reason) or None
        if self.wants_shorter:
            found["shorter"] = report.shorter_json(trial, self.shorter)
            found["no_shorter"] = (self.shorter and self.shorter.reason) or None
        return found

    def tables(self) -> list[Table]:
        """The answers first, so that the conclusions stay on the screen."""
        return [report.answers_table(self.trial), *self.conclusions()]

    def conclusions(self) -> Iterator[Table]:
        trial = self.trial
        yield report.counts_table(trial)
        for number, ratings in enumerate(self.rules or (), 1):
            if ratings is not None:
                yield report.rules_table(number, ratings, len(trial.rows))
        if self.fix:
            yield report.repair_table(trial, self.fix)
        if self.shorter:
            yield report.shorter_table(trial, self.shorter)


def try_inputs(
    model: Model,
    wordings: str | Iterable[str | Sequence[Mapping[str, Any]]],
    inputs: str | os.PathLike[str] | Iterable[object],
    *,
    checks: str | Iterable[str] = (),
    rule_checks: Mapping[str, str] | None = None,
    rules: bool = False,
    fix: bool = False,
    shorten: bool = False,
    request: Request | None = None,
    reporter: Reporter = SILENT,
) -> Results:
    """Answer each wording on each input. `inputs` is a file, or texts, or rows as dicts."""
    given = [wordings] if isinstance(wordings, str) else wordings
    texts = tuple(
        each if isinstance(each, str) else json.dumps(each, default=str) for each in given
    )
    if isinstance(inputs, str | os.PathLike):
        rows = read_inputs(os.fspath(inputs), reporter, wanted=wanted_columns(texts))
    else:
        rows = tuple(_input(number, each) for number, each in enumerate(inputs, 1))
    suite = Suite(texts, rows, (checks,) if isinstance(checks, str) else tuple(checks))
    suite = with_rule_checks(suite, (rule_checks or {}).items())
    if request is None or not request.max_tokens:
        length = default_length(suite, rules or fix or shorten)
        request = replace(request or DEFAULT_REQUEST, max_tokens=length)
    request = replace(request, conversation=with_defaults(request.conversation, model.files.ollama))
    results = Results(checked_trial(suite, request, reporter), rules, fix, shorten)
    results.answer(model, reporter)
    return results


def checked_trial(suite: Suite, request: Request, reporter: Reporter) -> Trial:
    suite.require_sound(request.conversation.raw)
    for slip in suite.slips():
        reporter.notice(slip)
    return Trial(suite, request)


def default_length(suite: Suite, reads_rules: bool) -> int:
    """Longer where a check needs the answer's end."""
    kinds = {check.kind for row in suite.judged_rows for check in suite.checks_of(row)}
    needs_end = reads_rules or kinds & {*LIMITS, "ends-with", "is-json"}
    return WHOLE_ANSWER_TOKENS if needs_end else DEFAULT_MAX_TOKENS


def with_rule_checks(suite: Suite, chosen: Iterable[tuple[str, str]]) -> Suite:
    """Each pair is some words of a sentence, and its check or "none"."""
    attached = dict(suite.rule_checks)
    for words, check in chosen:
        rules = (rule for column in Trial(suite).columns.values() for rule in find_rules(column))
        found = {rule.text for rule in rules if words.casefold() in rule.text.casefold()}
        if len(found) != 1:
            raise InputError(
                f"{len(found) or 'No'} sentences of the wordings have “{words}”. "
                "Name a rule by words that it alone has."
            )
        attached[found.pop()] = "" if check == "none" else check
    return replace(suite, rule_checks=attached)


def _input(number: int, given: object) -> Input:
    with located(f"Input {number:,}"):
        found = given if isinstance(given, Input) else input_from(given)
        if found.blank:
            raise InputError("It is blank.")
    return found
