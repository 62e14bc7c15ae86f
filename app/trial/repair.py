"""Searching for a wording that passes more: chosen on some inputs, and proved on the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from heedmap.text.wording import counted
from heedmap.trial import changes
from heedmap.trial.changes import Change, Example
from heedmap.trial.checks import Check, parse_expected
from heedmap.trial.matching import find, fold
from heedmap.trial.mending import Mended, mend
from heedmap.trial.rules import Rule, find_rules, is_mostly_kept
from heedmap.trial.steps import Step, Work
from heedmap.trial.trial import Cell, Column
from heedmap.trial.wordings import INPUT, variables, write_wording

FEWEST_INPUTS = 4
_MOST_CHOOSING = 12  # inputs; all others are held out
_EXAMPLES, _MOST_EXAMPLES = 3, 6
_MOST_FINALISTS = 3  # each look at the held-out inputs makes their score a little less fair
_COMBINED = 2  # edits that are also tried along with examples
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


class _Plan(NamedTuple):
    edit: Change | None = None
    examples: Sequence[int] = ()  # rows


class _Candidate(NamedTuple):
    plan: _Plan
    edits: tuple[str, ...]
    wording: str
    failing: tuple[int, ...] = ()  # of the inputs that it is chosen on
    lost: tuple[int, ...] = ()  # of those, the ones that had their expected text before
    faults: int = 0  # checks and rules that do not hold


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
        self.mended = {row: found for row in self.choosing if (found := self._mended(row))}
        self.takes_turns = not self.trial.request.conversation.raw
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
        base = self._scored(_Candidate(_Plan(), (), self.column.wording))
        for plan in self._plans(base):
            candidate = self._made(plan)
            if candidate.wording in (base.wording, *self.tried):
                continue
            rows = [row for row in self.choosing if row not in plan.examples]
            yield Step(f"Trying repair {len(self.tried) + 1}", [candidate.wording], rows)
            self.tried[candidate.wording] = candidate = self._scored(candidate)
            if not candidate.failing and (repair := (yield from self._prove(candidate))):
                return repair
            if len(self.refused) == _MOST_FINALISTS:
                break
        for candidate in self._ranked(base)[: _MOST_FINALISTS - len(self.refused)]:
            if repair := (yield from self._prove(candidate)):
                return repair
        tried, why = counted(len(self.tried), "change"), next(iter(self.refused.values()), "")
        found = f"the best of {tried} {why}" if why else f"of {tried}, none passed more inputs"
        return Repair(base.wording, reason=f"Nothing helped: {found}.")

    def _plans(self, base: _Candidate) -> Iterator[_Plan]:
        """The likeliest first. Later ones build on how the earlier ones fared."""
        names, column = self.suite.names, self.column
        first = self._pick_examples(self.choosing)
        yield _Plan(None, first)
        if any(self.trial.answered(w, r).error for w, c in self.tried.items() for r in c.failing):
            self.takes_turns = False  # the model has no chat template
            yield _Plan(None, first)
        yield _Plan(None, first[::-1])
        yield _Plan(None, self._pick_examples([row for row in self.choosing if row not in first]))

        edits = list(changes.reorderings(column.template, column.labels))
        broken = [
            rule
            for rule in self.checked
            if not (self._keeps(rule, base.wording, self.choosing) or variables(rule.text, names))
        ]
        if broken:
            edits.append(changes.repeating(broken))
            edits += (changes.moving(broken, to_end, names) for to_end in (True, False))
        for number, edit in enumerate(edits):
            yield _Plan(edit)
            if number < _COMBINED:
                yield _Plan(edit, first)
        if not any(2 * len(each.failing) < len(base.failing) for each in self._ranked(base)):
            yield from (_Plan(changes.dropping(rule, names)) for rule in self._suspects())

        # What the best one still gets wrong becomes an example too.
        for best in sorted(self.tried.values(), key=_demerit)[:1]:
            more = [*best.plan.examples, *(row for row in best.failing if row in self.mended)]
            yield _Plan(best.plan.edit, more[:_MOST_EXAMPLES])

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
        better = (c for c in self.tried.values() if len(c.failing) < len(base.failing))
        return sorted(
            (c for c in better if not (c.lost or c.wording in self.refused)), key=_demerit
        )

    def _prove(self, candidate: _Candidate) -> Work[Repair | None]:
        old, new = self.column.wording, candidate.wording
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
            edits=candidate.edits,
            checks=tuple(map(str, checks)),
            held_out=tuple(self.held_out),
            passed_before=before,
            passed_after=after,
            left_out=tuple(rule.text for rule in self.left_out),
        )

    def _made(self, plan: _Plan) -> _Candidate:
        edits, template = [plan.edit] if plan.edit else [], self.column.template
        if plan.examples:
            adding = changes.adding_turns if self.takes_turns else changes.adding_lines
            edits.append(adding(list(map(self._example, plan.examples)), self.suite.names))
        for edit in edits:
            template = edit.apply(template)
        wording = write_wording(template, self.suite.names) if edits else self.column.wording
        return _Candidate(plan, tuple(edit.words for edit in edits), wording)

    def _scored(self, candidate: _Candidate) -> _Candidate:
        """An input that is one of its examples is taken to pass."""
        rows = [row for row in self.choosing if row not in candidate.plan.examples]
        cells = {row: self._cell(candidate.wording, row) for row in rows}
        ruled = (rule.judge(cell.reply) for cell in cells.values() for rule in self.checked)
        return candidate._replace(
            failing=tuple(row for row, cell in cells.items() if cell.failed),
            lost=self._lost(candidate.wording, rows),
            faults=sum(len(cell.failed) for cell in (*cells.values(), *ruled)),
        )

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
        half = sorted(self.rows, key=lambda row: (row not in self.failing, self._kind(row)))[::2]
        count = min(len(half), _MOST_CHOOSING)
        choosing = sorted(half[at * len(half) // count] for at in range(count))
        return choosing, [row for row in self.rows if row not in choosing]

    def _mended(self, row: int) -> Mended | None:
        given = self.suite.inputs[row]
        own = self.suite.checks_of(row)
        rules = [check for rule in self.mendable for check in rule.checks]
        answer = mend(self.column, row, [*own, *rules], self.rules)
        answer = answer or (None if self.counted else mend(self.column, row, own, self.rules))
        # A variable's name in an example would be filled in with the input.
        if not answer or given.turns or variables(given.text + answer.text, self.suite.names):
            return None
        return answer

    def _example(self, row: int) -> Example:
        given = self.suite.inputs[row]
        values = dict.fromkeys(self.suite.names, "") | dict(given.values) | {INPUT: given.text}
        return values, self.mended[row].text

    def _pick_examples(self, rows: Sequence[int]) -> list[int]:
        """Of each kind of input, best a short one that failed. Half are left to score them on."""
        wanted = min(max(_EXAMPLES, len(self.column.labels)), len(self.choosing) // 2)
        left, picked = [row for row in rows if row in self.mended], list[int]()

        def merit(row: int) -> tuple[int, ...]:
            text, is_bare = self.mended[row]
            alike = sum(self._kind(other) == self._kind(row) for other in picked)
            expected = [self.suite.inputs[each].expect for each in (row, *picked)]
            is_repeat = bool(expected[0]) and expected[0] in expected[1:]
            return not is_bare, not is_repeat, -alike, row in self.failing, -text.count(" ")

        while left and len(picked) < wanted:
            picked.append(best := max(left, key=merit))
            left.remove(best)
        return picked

    def _kind(self, row: int) -> str:
        """Its label, or else whether it expects anything."""
        expected = fold(self.suite.inputs[row].expect)
        return expected if expected in self.column.labels else str(bool(expected))


def _demerit(candidate: _Candidate) -> tuple[int, int, int]:
    return len(candidate.failing), len(candidate.lost), candidate.faults
