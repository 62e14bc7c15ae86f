"""Ranks the words of public prompts whose evidence is known, for the answer against its foil."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.faithfulness.bench import Bench
from heedmap.errors import InputError
from heedmap.explain.why import WhyQuestion
from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from heedmap.text.files import read_text_file
from heedmap.text.words import find_words

_COLUMNS = ("one_prefix_prefix", "one_prefix_word_good", "one_prefix_word_bad", "target")


@dataclass(frozen=True)
class Row:
    group: str  # the folder of its file
    prompt: str
    answer: str
    foil: str
    evidence: str

    @property
    def is_usable(self) -> bool:
        """Its evidence must be one word of its prompt, and its foil must differ."""
        words = {word.text.casefold() for word in find_words(self.prompt, ())}
        return self.evidence.casefold() in words and self.answer != self.foil


@dataclass(frozen=True)
class Placed:
    group: str
    place: int  # of the evidence word, from 1


def read(folder: Path) -> list[Row]:
    rows = []
    for path in sorted(folder.rglob("*.csv")):
        table = csv.DictReader(io.StringIO(read_text_file(str(path))), restval="")
        if missing := set(_COLUMNS).difference(table.fieldnames or ()):
            raise InputError(f"{path} lacks the columns {', '.join(sorted(missing))}.")
        cells = ([row[name].strip() for name in _COLUMNS] for row in table)
        rows += [Row(path.parent.name, *row) for row in cells]
    if not any(row.is_usable for row in rows):
        raise InputError(f"{folder} holds no .csv file with a row whose evidence is in its prompt.")
    return [row for row in rows if row.is_usable]


def measure(bench: Bench, rows: list[Row]) -> dict[str, str]:
    found = list(bench.each(rows, Placed, lambda row: _place(bench, row)))
    groups = {row.group: [each.place for each in found if each.group == row.group] for row in rows}
    return {
        f"{group}, {len(own)} rows: mean reciprocal rank": f"{fmean(1 / at for at in own):.3f}"
        for group, own in groups.items()
    }


def _place(bench: Bench, row: Row) -> Placed:
    """Repeats count as one word, a tie counts against it, and words not rerun come last."""
    prompt = Conversation((Message("user", row.prompt),), raw=True, start_token=True)
    run = answer(bench.model, Request(prompt, 1, f" {row.answer}"))
    words = bench.why(run, WhyQuestion(versus=f" {row.foil}")).words
    scores = {w.text.casefold(): -float("inf") if w.score is None else w.score for w in words}
    return Placed(
        row.group, sum(each >= scores[row.evidence.casefold()] for each in scores.values())
    )
