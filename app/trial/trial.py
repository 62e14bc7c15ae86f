"""A suite with the model's replies, and how each of them fares."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from heedmap.runs.model import ModelInfo
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from heedmap.trial.checks import Check, Mark, Outcome, Reply
from heedmap.trial.labels import offered_labels
from heedmap.trial.matching import find_longest, fold
from heedmap.trial.suite import Suite
from heedmap.trial.wordings import INPUT, filled

Replies = dict[Conversation, Reply]
DEFAULT_REQUEST = Request(Conversation.of(""))
_IN_FLIGHT = 256  # more than are answered side by side


@dataclass(frozen=True)
class Setup:
    """What, besides its prompt, shaped each reply."""

    model: ModelInfo
    request: Request

    def matches(self, model: ModelInfo, request: Request) -> bool:
        return self.request == request and self.model.same_weights(model)


class Cell(NamedTuple):
    reply: Reply
    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool | None:
        """None if nothing is checked."""
        return all(each.passed for each in self.outcomes) if self.outcomes else None

    @property
    def failed(self) -> list[Outcome]:
        return [each for each in self.outcomes if not each.passed]

    @property
    def marks(self) -> list[Mark]:
        return sorted({mark for each in self.outcomes for mark in each.marks})

    @property
    def reason(self) -> str:
        return "" if self.reply.error else "; ".join(each.reason for each in self.failed)


@dataclass
class Tally:
    """One wording's cells so far."""

    rows: int
    answered: int = 0
    judged: int = 0
    passed: set[int] = field(default_factory=set)
    answers: Counter[str] = field(default_factory=Counter)
    labels_named: Counter[frozenset[str]] = field(default_factory=Counter)
    unsure: int = 0  # cut off before a check could be judged
    runaways: Counter[str] = field(default_factory=Counter)

    @property
    def done(self) -> bool:
        return self.answered == self.rows

    def __str__(self) -> str:
        if not self.judged:
            return ""
        return f"{len(self.passed):,} of {self.judged:,} passed{'' if self.done else ' so far'}"


class Trial:
    """`request` gives the options, and in its conversation what surrounds each wording.

    `replies` only ever grows, and may be shared with trials of the same model and request.
    """

    def __init__(
        self, suite: Suite, request: Request = DEFAULT_REQUEST, replies: Replies | None = None
    ) -> None:
        self.suite, self.request = suite, request
        self.replies = {} if replies is None else replies
        self.rows = range(len(suite.inputs))
        raw = request.conversation.raw
        sound = (each for each in suite.wordings if not suite.wording_fault(each, raw))
        self.columns = {wording: Column(self, wording) for wording in sound}

    def with_suite(self, suite: Suite) -> "Trial":
        """Where only wordings change, the others keep their counts."""
        trial = Trial(suite, self.request, self.replies)
        if suite.inputs is self.suite.inputs and suite.checks == self.suite.checks:
            for wording in trial.columns.keys() & self.columns.keys():
                trial.columns[wording].go_on_from(self.columns[wording])
        return trial

    def framed(self, messages: Iterable[Message]) -> Conversation:
        """A wording's own system prompt takes the place of the request's."""
        frame, own = self.request.conversation, Conversation(tuple(messages))
        system = frame.system if own.system is None else own.system
        before = frame.with_system(None).messages[:-1]  # such as the definitions of tools
        turns = own.with_system(None).messages
        if turns[: len(before)] != before:  # A wording from Explore has the model's own turns.
            turns = before + turns
        return replace(frame, messages=turns).with_system(system)

    def prompt(self, wording: str, row: int) -> Conversation:
        suite, given = self.suite, self.suite.inputs[row]
        values = dict.fromkeys(suite.names, "") | dict(given.values) | {INPUT: given.text}
        *opening, last = filled(suite.template(wording), values)
        turns = given.turns
        if turns and turns[0].role == "system":
            own = [opening.pop(0).content] if opening and opening[0].role == "system" else []
            opening.insert(0, Message("system", "\n\n".join([*own, turns[0].content])))
            turns = turns[1:]
        return self.framed([*opening, *turns, last])

    def reply(self, wording: str, row: int) -> Reply | None:
        return self.replies.get(self.prompt(wording, row)) if self.replies else None

    def answered(self, wording: str, row: int) -> Reply:
        """For work that has asked for it."""
        return self.replies[self.prompt(wording, row)]

    @property
    def best(self) -> "Column":
        """Of those that pass most, the first."""
        return max(self.columns.values(), key=lambda column: len(column.tally().passed))


class Column:
    """One wording on every input. Its edited forms are judged here too, against its labels."""

    def __init__(self, trial: Trial, wording: str) -> None:
        self.suite, self.wording, self.rows = trial.suite, wording, trial.rows
        self.template = trial.suite.template(wording)
        self.trial = trial
        self._tally = Tally(len(trial.rows))
        self._waiting: list[tuple[int, Conversation]] = []
        self._coming = iter(trial.rows)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        messages = self.trial.framed(self.template.messages).messages
        turns = (m for given in self.suite.inputs[:1] for m in given.turns if m.role == "system")
        text = "\n".join(message.content for message in (*messages, *turns))
        return offered_labels(text, self.suite.expected_texts)

    def judge(self, reply: Reply, checks: Iterable[Check]) -> Cell:
        return Cell(reply, tuple(check.judge(reply, self.labels) for check in checks))

    def cell(self, row: int) -> Cell | None:
        """None until it is answered."""
        reply = self.trial.reply(self.wording, row)
        return self.judge(reply, self.suite.checks_of(row)) if reply else None

    def tally(self) -> Tally:
        """Brought up to date, at a cost that does not grow with the table.

        Replies come in order, so only the first rows that wait for one are looked at.
        """
        replies = self.trial.replies
        waiting, self._waiting = self._waiting, []
        coming = ((row, self.trial.prompt(self.wording, row)) for row in self._coming)
        for row, prompt in chain(waiting, coming if replies else ()):
            if reply := replies.get(prompt):
                self._count(row, self.judge(reply, self.suite.checks_of(row)))
            else:
                self._waiting.append((row, prompt))
                if len(self._waiting) == _IN_FLIGHT:
                    break
        return self._tally

    def go_on_from(self, other: "Column") -> None:
        self._tally, self._waiting, self._coming = other._tally, other._waiting, other._coming

    def _count(self, row: int, cell: Cell) -> None:
        tally, answer = self._tally, cell.reply.answer.strip()
        tally.answered += 1
        tally.judged += cell.passed is not None
        if cell.passed:
            tally.passed.add(row)
        if not cell.reply.error:
            tally.answers[fold(answer).strip(".! ")] += 1
            tally.labels_named[
                frozenset(each for _, each in find_longest(self.labels, answer))
            ] += 1
        settled = any(not each.unsure for each in cell.failed)
        tally.unsure += not settled and any(each.unsure for each in cell.outcomes)
        tally.runaways.update(str(each.check) for each in cell.outcomes if each.runaway)
