"""Where a count of passes would mislead."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from heedmap.text.wording import counted, quoted
from heedmap.trial.checks import REGEX_SECONDS
from heedmap.trial.matching import fold
from heedmap.trial.trial import Column, Trial

Kind = Literal["same_answer", "many_labels", "cut_short", "runaway", "small_lead"]


class Caution(NamedTuple):
    wording: int  # from 0
    kind: Kind
    text: str


def cautions(trial: Trial) -> list[Caution]:
    """For the wordings that are answered on every input."""
    found = [
        Caution(index, kind, f"Wording {index + 1} {text}")
        for index, wording in enumerate(trial.suite.wordings)
        if (column := trial.columns.get(wording)) and column.tally().done
        for kind, text in _of_wording(column)
    ]
    return found + list(_small_lead(trial))


def is_clear_lead(wins: int, losses: int) -> bool:
    """The two-sided sign test at 5%, on the inputs where just one of two wordings passes."""
    count = wins + losses
    if count > 1000:
        return wins - losses > 1.96 * math.sqrt(count)
    return wins > losses and 40 * sum(math.comb(count, k) for k in range(losses + 1)) < 1 << count


def _of_wording(column: Column) -> Iterator[tuple[Kind, str]]:
    tally, inputs = column.tally(), column.suite.inputs
    named, answered = tally.labels_named, tally.answers.total()
    alike = len(tally.answers) == 1 or (len(named) == 1 and any(named))
    if alike and answered > 1 and len({(given.values, given.turns) for given in inputs}) > 1:
        # One answer is right where every input expects it.
        expected = {fold(given.expect) for given in inputs}
        if len(expected) > 1 or "" in expected or len(tally.passed) < answered:
            what = f"gives one answer to every input: {quoted(next(iter(tally.answers)), 60)}"
            if len(tally.answers) > 1:
                what = f"names {' and '.join(map(quoted, sorted(*named)))} for every input"
            yield "same_answer", f"{what}. The input makes no difference."
    several = sum(count for labels, count in named.items() if len(labels) > 1)
    if several and 4 * several >= answered:
        where = f"{several:,} of {counted(answered, 'answer')}"
        yield "many_labels", f"names several labels in {where}. Those do not pass."
    if tally.unsure:
        length = counted(column.trial.request.max_tokens, "token")
        yield (
            "cut_short",
            f"has {counted(tally.unsure, 'answer')} cut off at {length}, before a check could be "
            "judged. Allow longer answers (--max-tokens).",
        )
    for check, count in tally.runaways.items():
        yield (
            "runaway",
            f"fails {quoted(check, 60)} on {counted(count, 'answer')} only because it was stopped "
            f"after {REGEX_SECONDS} s. Take the nested repeats out of it.",
        )


def _small_lead(trial: Trial) -> Iterator[Caution]:
    tallies = {wording: column.tally() for wording, column in trial.columns.items()}
    if len(tallies) < 2 or not all(tally.done for tally in tallies.values()):
        return
    first, second = sorted(tallies, key=lambda wording: -len(tallies[wording].passed))[:2]
    ahead, behind = tallies[first].passed, tallies[second].passed
    lead = len(ahead) - len(behind)
    if lead and not is_clear_lead(len(ahead - behind), len(behind - ahead)):
        index, other = map(trial.suite.wordings.index, (first, second))
        text = (
            f"Wording {index + 1} leads wording {other + 1} by only {counted(lead, 'input')}, "
            "which could be chance. Try more inputs."
        )
        yield Caution(index, "small_lead", text)
