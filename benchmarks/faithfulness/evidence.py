"""Ranks the words of public prompts whose evidence is known, for the answer against its foil."""

import argparse
import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from benchmarks.faithfulness import measuring
from benchmarks.faithfulness.methods import Question
from benchmarks.faithfulness.scoring import place, places_by_chance
from heedmap.errors import InputError
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from heedmap.text.files import read_text_file
from heedmap.text.table import Table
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


def read_rows(folder: Path, most: int | None = None) -> list[Row]:
    rows = []
    for path in sorted(folder.rglob("*.csv")):
        table = csv.DictReader(io.StringIO(read_text_file(str(path))), restval="")
        if missing := set(_COLUMNS).difference(table.fieldnames or ()):
            raise InputError(f"{path} lacks the columns {', '.join(sorted(missing))}.")
        cells = ([row[name].strip() for name in _COLUMNS] for row in islice(table, most))
        rows += [Row(path.parent.name, *row) for row in cells]
    if not any(row.is_usable for row in rows):
        raise InputError(f"{folder} holds no .csv file with a row whose evidence is in its prompt.")
    return rows


def measure_row(bench: measuring.Bench, row: Row) -> dict[str, measuring.Measured]:
    prompt = Conversation((Message("user", row.prompt),), raw=True, start_token=True)
    question = Question(versus=f" {row.foil}")
    return bench.measure(Request(prompt, answer=f" {row.answer}"), lambda _: [question], question)


def result_table(results: Sequence[tuple[Row, Mapping[str, measuring.Measured]]]) -> Table:
    methods = list(results[0][1])
    columns: dict[str, list[str]] = {"method": ["chance", *methods]}
    for group in dict.fromkeys(row.group for row, _ in results):
        own = [(row, by) for row, by in results if row.group == group]
        chances = (places_by_chance(by[methods[0]].scores[0]) for _, by in own)
        means = [fmean(fmean(1 / at for at in places) for places in chances)]
        for method in methods:
            means.append(fmean(1 / place(row.evidence, by[method].scores[0]) for row, by in own))
        columns[f"{group} ({len(own)})"] = [f"{mean:.3f}" for mean in means]
    rows = tuple(zip(*columns.values(), strict=True))
    return Table("The evidence word's mean reciprocal rank", tuple(columns), rows)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faithfulness.evidence", None, __doc__)
    parser.add_argument(
        "folder", type=Path, help="of .csv files, as docs/faithfulness.md describes"
    )
    parser.add_argument("--rows", type=int, metavar="N", help="of each file (default: all)")
    measuring.add_bench_options(parser, "openai-community/gpt2")
    args = parser.parse_args(argv)
    rows = read_rows(args.folder, args.rows)
    usable = [row for row in rows if row.is_usable]
    bench = measuring.Bench.from_options(args)
    results = [(row, measure_row(bench, row)) for row in measuring.announced(usable)]
    print(f"# {bench.model.info.short_name}: {len(usable)} of {len(rows)} rows count\n")
    measuring.print_markdown([result_table(results)])


if __name__ == "__main__":
    measuring.run_command(main)
