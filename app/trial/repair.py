"""Searching for a wording that passes more: chosen on some inputs, and proved on the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from heedmap.text.wording import counted
from heedmap.trial import changes
from heedmap.trial.changes import Change, Example
from heedmap.trial.checks import Check, parse_expected
from heedmap.trial.matching import find, fold
from heedmap.trial.mending import mend
from heedmap.trial.rules import Rule, find_rules, is_mostly_kept
from heedmap.trial.steps import Step, Work
from heedmap.trial.trial import Cell, Column
from heedmap.trial.wordings import INPUT, Names, variables, write_wording

FEWEST_INPUTS = 4
_MOST_CHOOSING = 12  # inputs; all others are held out
_EXAMPLES, _MOST_EXAMPLES = 3, 6  # the second, where each label needs one
_MOST_FINALISTS = 3  # each look at the held-out inputs makes their score a little less fair
_MOST_DROPS = 8


@dataclass(frozen=True)
class Repair:
    of: str  # the wording as it was
    wording: str | None = None  # None if nothing helps
    reason: str = ""  # why not
    edits: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()  # that were counted, besides each input's own
    held_out: tuple[int, ...] = ()  # rows
    passed_before: int = 0
    passed_after: int = 0
    left_out: tuple[str, ...] = ()  # rules that no example could keep along with the others


class _Candidate(NamedTuple):
    edits: tuple[Change, ...]  # at most one of the wording's own text, and that one first
    wording: str
    score: tuple[int, int, int] = (0, 0, 0)  # inputs that pass; checks that hold; rules kept
    lost: tuple[int, ...] = ()


def find_repair(column: Column) -> Work[Repair]:
    yield Step("Answering", [column.wording], column.rows)
    search = _Search(column)
    if reason := search.obstacle():
        return Repair(column.wording, reason=reason)
    return (yield from search.run())


class _Search:
    def __init__(self, column: Column) -> None:
        self.column, self.trial, self.suite = column, column.trial, column.suite
        self.rules = find_rules(column)
        self.checked = [rule for rule in self.rules if rule.check]
        # An input that is there twice must not be both chosen on and held out.
        prompts = {self.trial.prompt(column.wording, row): row for row in reversed(column.rows)}
        readable = (row for row in prompts.values() if not self._reply_error(row))
        self.rows = sorted(readable)
        self.mendable, self.left_out = self._compatible_rules()
        # The rules' own checks count only where the user has none for every input.
        self.counted = [] if self.suite.common_checks else self.mendable
        self.rows = [row for row in self.rows if self._cell(column.wording, row).outcomes]
        self.failing = {row for row in self.rows if not self._cell(column.wording, row).passed}
        self.choosing, self.held_out = self._split()
        self.examples = self._pick_examples()
        self.scoring = [row for row in self.choosing if row not in self.examples]
        self.tried: dict[str, _Candidate] = {}
        self.refused: dict[str, str] = {}  # finalists, and what was wrong with each

    def obstacle(self) -> str:
        if not self.rows:
            return (
                "Nothing is checked, so nothing can be repaired. Add a check or an expected text."
            )
        if not self.failing:
            return "Every input passes, so there is nothing to repair."
        if len(self.rows) < FEWEST_INPUTS or len(self.failing) < 2:
            return (
                "A repair is chosen on some inputs and proved on others, so it needs "
                f"{FEWEST_INPUTS} or more, of which two fail. Add more like those that fail."
            )
        return ""

    def run(self) -> Work[Repair]:
        """A candidate that passes everything is proved at once, since each try costs answers."""
        base = self._scored(_Candidate((), self.column.wording))
        for edits in self._proposals(base):
            candidate = self._made(edits)
            if candidate.wording in (base.wording, *self.tried):
                continue
            label = f"Trying repair {len(self.tried) + 1}"
            yield Step(label, [candidate.wording], self.scoring)
            self.tried[candidate.wording] = candidate = self._scored(candidate)
            perfect = candidate.score[0] == len(self.scoring)
            if perfect and (repair := (yield from self._prove(candidate))):
                return repair
            if len(self.refused) == _MOST_FINALISTS:
                break
        for candidate in self._ranked(base):
            if repair := (yield from self._prove(candidate)):
                return repair
        tried = counted(len(self.tried), "change")
        if not self.refused:
            return Repair(
                base.wording, reason=f"Nothing helped: of {tried}, none passed more inputs."
            )
        why = next(iter(self.refused.values()))
        return Repair(base.wording, reason=f"Nothing helped: the best of {tried} {why}.")

    def _proposals(self, base: _Candidate) -> Iterator[tuple[Change, ...]]:
        """The likeliest first. Later ones build on how the earlier ones fared."""
        names, column = self.suite.names, self.column
        broken = [
            rule for rule in self.checked if not self._keeps(rule, base.wording, self.choosing)
        ]
        broken = [rule for rule in broken if not variables(rule.text, names)]
        shown = list(self.examples.values())
        adding = (
            changes.adding_lines if self.trial.request.conversation.raw else changes.adding_turns
        )
        examples = (adding(shown, names),) if shown else ()
        yield examples
        yield from self._with_lost(adding)
        edits = list(changes.reorderings(column.template, column.labels))
        if broken:
            edits += [changes.repeating(broken), changes.moving(broken, True, names)]
        if shown:
            yield (adding(shown[::-1], names),)
            for edit in edits[:2]:
                yield from ((edit,), (edit, *examples))
            yield (adding(shown[:-1] or shown, names),)
            if len(column.template.messages) == 1:
                yield (changes.adding_lines(shown, names),)
        if broken:
            edits.append(changes.moving(broken, False, names))
        yield from ((edit,) for edit in edits)
        failures = len(self.scoring) - base.score[0]
        if not any(2 * (c.score[0] - base.score[0]) >= failures for c in self._ranked(base)):
            yield from ((changes.dropping(rule, names),) for rule in self._suspects())
        for best in self._ranked(base)[:1]:
            if len(best.edits) == 1 and best.edits[0].words.split()[0] != "Add":
                yield (*best.edits, *examples)

    def _with_lost(
        self, adding: Callable[[list[Example], Names], Change]
    ) -> Iterator[tuple[Change, ...]]:
        """An input whose expected text the examples cost becomes an example itself."""
        lost = (row for candidate in self.tried.values() for row in candidate.lost)
        if more := [example for row in lost if (example := self._example(row))]:
            yield (adding([*self.examples.values(), *more][:_MOST_EXAMPLES], self.suite.names),)

    def _suspects(self) -> list[Rule]:
        """Sentences that may do harm: first those that the failing answers repeat."""
        answers = [self.trial.answered(self.column.wording, r).answer for r in self.choosing]
        wanted = [
            text for text in self.suite.expected_texts if fold(text) not in self.column.labels
        ]

        def echoes(rule: Rule) -> int:
            words = [word.strip(".,!?\"'") for word in rule.text.split() if len(word) > 4]
            return sum(bool(find(word, answer)) for word in words if word for answer in answers)

        spare = [
            rule
            for rule in self.rules
            if not variables(rule.text, self.suite.names)
            and not any(find(text, rule.text) for text in wanted)
        ]
        return sorted(spare, key=echoes, reverse=True)[:_MOST_DROPS]

    def _ranked(self, base: _Candidate) -> list[_Candidate]:
        better = (c for c in self.tried.values() if c.score[0] > base.score[0] and not c.lost)
        fresh = (each for each in better if each.wording not in self.refused)
        return sorted(fresh, key=lambda each: each.score, reverse=True)

    def _prove(self, candidate: _Candidate) -> Work[Repair | None]:
        old, new = self.column.wording, candidate.wording
        if len(self.refused) == _MOST_FINALISTS:
            return None
        yield Step("Proving the repair on the other inputs", [new], self.column.rows)
        before, after = (
            sum(bool(self._cell(wording, row).passed) for row in self.held_out)
            for wording in (old, new)
        )
        worked = (rule for rule in self.checked if self._keeps(rule, old, self.rows))
        if lost := self._lost(new, self.column.rows):
            self.refused[new] = f"lost {counted(len(lost), 'expected text')} that passed before"
        elif not all(self._keeps(rule, new, self.rows) for rule in worked):
            self.refused[new] = "broke a rule that was kept before"
        elif after <= before:
            self.refused[new] = "did no better on the inputs that were held out"
        if new in self.refused:
            return None
        checks = [*self.suite.common_checks, *(c for rule in self.counted for c in rule.checks)]
        return Repair(
            old,
            new,
            edits=tuple(edit.words for edit in candidate.edits),
            checks=tuple(map(str, checks)),
            held_out=tuple(self.held_out),
            passed_before=before,
            passed_after=after,
            left_out=tuple(rule.text for rule in self.left_out),
        )

    def _made(self, edits: tuple[Change, ...]) -> _Candidate:
        template = self.column.template
        for edit in edits:
            template = edit.apply(template)
        wording = write_wording(template, self.suite.names) if edits else self.column.wording
        return _Candidate(edits, wording)

    def _scored(self, candidate: _Candidate) -> _Candidate:
        cells = [self._cell(candidate.wording, row) for row in self.scoring]
        score = (
            sum(bool(cell.passed) for cell in cells),
            sum(each.passed for cell in cells for each in cell.outcomes),
            sum(bool(rule.judge(cell.reply).passed) for cell in cells for rule in self.checked),
        )
        return candidate._replace(score=score, lost=self._lost(candidate.wording, self.scoring))

    def _cell(self, wording: str, row: int) -> Cell:
        reply = self.trial.answered(wording, row)
        own = self.column.judge(reply, self.suite.checks_of(row)).outcomes
        return Cell(reply, own + tuple(o for r in self.counted for o in r.judge(reply).outcomes))

    def _lost(self, wording: str, rows: Sequence[int]) -> tuple[int, ...]:
        def holds(text: str, row: int, check: Check) -> bool:
            return check.judge(self.trial.answered(text, row), self.column.labels).passed

        return tuple(
            row
            for row in rows
            if any(
                holds(self.column.wording, row, check) and not holds(wording, row, check)
                for check in parse_expected(self.suite.inputs[row].expect)
            )
        )

    def _keeps(self, rule: Rule, wording: str, rows: Sequence[int]) -> bool:
        kept = sum(bool(rule.judge(self.trial.answered(wording, row)).passed) for row in rows)
        return is_mostly_kept(kept, len(rows))

    def _reply_error(self, row: int) -> str:
        return self.trial.answered(self.column.wording, row).error

    def _compatible_rules(self) -> tuple[list[Rule], list[Rule]]:
        """Rules can rule each other out, as a fixed first and last sentence do a limit of two.

        One is set aside if answers can be mended to keep it alone, but not with those before it.
        """

        def can_keep(rules: list[Rule]) -> bool:
            extra = [check for rule in rules for check in rule.checks]
            return any(
                mend(self.column, row, [*self.suite.checks_of(row), *extra], self.rules)
                for row in self.rows[: 2 * _MOST_CHOOSING]
            )

        def precedence(rule: Rule) -> tuple[bool, bool]:
            return self._keeps(rule, self.column.wording, self.rows), rule.checks[0].asks_for_text

        kept, left_out = list[Rule](), list[Rule]()
        for rule in sorted(self.checked, key=precedence, reverse=True):
            clashes = not can_keep([*kept, rule]) and can_keep([rule]) and can_keep(kept)
            (left_out if clashes else kept).append(rule)
        return kept, left_out

    def _split(self) -> tuple[list[int], list[int]]:
        """Each side gets its share of the failures, and of each label."""

        def kind(row: int) -> tuple[bool, str]:
            expected = fold(self.suite.inputs[row].expect)
            label = expected if expected in self.column.labels else str(bool(expected))
            return row not in self.failing, label

        half = sorted(self.rows, key=kind)[::2]
        count = min(len(half), _MOST_CHOOSING)
        choosing = sorted(half[at * len(half) // count] for at in range(count))
        return choosing, [row for row in self.rows if row not in choosing]

    def _example(self, row: int) -> Example | None:
        given = self.suite.inputs[row]
        own = self.suite.checks_of(row)
        rules = [check for rule in self.mendable for check in rule.checks]
        answer = mend(self.column, row, [*own, *rules], self.rules)
        answer = answer or (None if self.counted else mend(self.column, row, own, self.rules))
        # A variable's name in an example would be filled in with the input.
        if not answer or given.turns or variables(given.text + answer, self.suite.names):
            return None
        return dict.fromkeys(self.suite.names, "") | dict(given.values) | {
            INPUT: given.text
        }, answer

    def _pick_examples(self) -> dict[int, Example]:
        """One for each expected text, and at least one failing input left to score them on."""
        wanted = min(
            max(_EXAMPLES, len(self.column.labels)), _MOST_EXAMPLES, len(self.choosing) // 2
        )
        failing = self.failing.intersection(self.choosing)
        made = {row: example for row in self.choosing if (example := self._example(row))}
        picked: dict[int, Example] = {}

        def merit(row: int) -> tuple[bool, ...]:
            expect, answer = fold(self.suite.inputs[row].expect), made[row][1]
            seen = {fold(self.suite.inputs[other].expect) for other in picked}
            is_bare = fold(answer).count(" ") < 2 and not self.column.labels
            return expect not in seen, not is_bare, bool(expect), row in failing

        while len(picked) < wanted:
            left = [row for row in made if row not in picked and failing - {row, *picked}]
            if not left:
                break
            best = max(left, key=merit)
            picked[best] = made[best]
        return picked
