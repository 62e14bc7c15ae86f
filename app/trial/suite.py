"""What the user writes: wordings, inputs and checks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from heedmap.errors import InputError
from heedmap.text.conversation import Conversation
from heedmap.text.wording import quoted
from heedmap.trial.checks import KINDS, Check, parse_check, parse_expected
from heedmap.trial.inputs import Input, check_count
from heedmap.trial.wordings import INPUT, PLACEHOLDER, Names, read_wording, unfilled, variables

MOST_WORDINGS = 50


@dataclass(frozen=True)
class Suite:
    """It may hold slips, as it does while it is typed. `require_sound` refuses them."""

    wordings: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    checks: tuple[str, ...] = ()  # for every input
    rule_checks: Mapping[str, str] = field(default_factory=dict)  # by sentence; "" is no check

    @cached_property
    def names(self) -> Names:
        found = dict.fromkeys(name for given in self.inputs for name, _ in given.values)
        return tuple(found) or (INPUT,)

    @cached_property
    def common_checks(self) -> tuple[Check, ...]:
        return tuple(parse_check(source) for source in self.checks if source.strip())

    @cached_property
    def expected_texts(self) -> tuple[str, ...]:
        """Those that must appear as whole words, each once."""
        sources = dict.fromkeys(given.expect for given in self.inputs)
        checks = (check for source in sources for check in parse_expected(source))
        return tuple(c.text for c in checks if c.kind == "mentions" and not c.negated)

    @cached_property
    def judged_rows(self) -> tuple[int, ...]:
        return tuple(row for row in range(len(self.inputs)) if self.checks_of(row))

    def checks_of(self, row: int) -> tuple[Check, ...]:
        return (*parse_expected(self.inputs[row].expect), *self.common_checks)

    def template(self, wording: str) -> Conversation:
        return read_wording(wording, self.names)

    def wording_fault(self, wording: str, raw: bool) -> str:
        """Why it cannot be tried, or nothing."""
        if not wording.strip():
            return f"It is blank. For the bare input, give {PLACEHOLDER}."
        try:
            template = self.template(wording)
        except InputError as error:
            return str(error)
        columns = ", ".join(self.names)
        if missing := next((v for v in unfilled(wording, self.names) if v[:2] == "{{"), None):
            return f"It has {missing}, and the inputs have no such column, only {columns}."
        if len(self.names) > 1 and INPUT not in self.names:
            found = (each[0] for m in template.messages for each in variables(m.content, ()))
            if next(found, None):
                first = self.names[0]
                return f"The inputs have no column `input`. Name one of {columns}, as {{{first}}}."
        if raw and len(template.messages) > 1:
            return f"It has no {PLACEHOLDER}, or has turns, and plain completion is only one text."
        return ""

    @cached_property
    def check_fault(self) -> str:
        """What is wrong with the first check that cannot be used, or nothing."""
        return next(self._check_faults(), "")

    def _check_faults(self) -> Iterator[str]:
        for check in self.common_checks:
            if check.fault:
                yield check.fault
            elif check.source == check.text and ":" in check.text.split()[0]:
                yield f"{quoted(check.source)} names no kind of check. Use {', '.join(KINDS)}."
        for sentence, source in self.rule_checks.items():
            if any(sentence in wording for wording in self.wordings):
                faults = (check.fault for check in parse_expected(source) if check.fault)
                yield from (f"For {quoted(sentence)}: {fault}" for fault in faults)
        for number, given in enumerate(self.inputs, 1):
            faults = (check.fault for check in parse_expected(given.expect) if check.fault)
            yield from (f"Input {number:,}: {fault}" for fault in faults)

    def require_sound(self, raw: bool) -> None:
        if not self.wordings:
            raise InputError(f'Give one wording or more, such as "Is this kind? {PLACEHOLDER}".')
        if len(self.wordings) > MOST_WORDINGS:
            raise InputError(
                f"{len(self.wordings):,} wordings are over the limit of {MOST_WORDINGS}."
            )
        if not self.inputs:
            raise InputError("Give one input or more.")
        check_count(len(self.inputs), "The table")
        for number, wording in enumerate(self.wordings, 1):
            if fault := self.wording_fault(wording, raw):
                raise InputError(f"Wording {number} cannot be tried. {fault}")
        if self.check_fault:
            raise InputError(self.check_fault)

    def slips(self) -> Iterator[str]:
        """What is allowed, but probably not meant."""
        used = {INPUT} if len(self.names) > 1 else set(self.names)
        for number, wording in enumerate(self.wordings, 1):
            used |= {each[0].strip("{ }").casefold() for each in variables(wording, self.names)}
            if near := next(unfilled(wording, self.names), None):
                yield f"In wording {number}, {near} names no column, so it stays as text."
        if unused := [name for name in self.names if name not in used]:
            listed = ", ".join(quoted(name, 24) for name in unused[:6])
            yield f"No wording uses the columns {listed}. Expected texts go under `expect`."
