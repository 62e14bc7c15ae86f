"""Measures every prompt, and prints the results as Markdown."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from app.errors import HeedmapError
from app.model.hub import CPU_DEFAULT
from app.runs.model import ModelOptions, load_model
from app.text.table import Table
from app.text.wording import visible
from benchmarks.faithfulness.cases import Case
from benchmarks.faithfulness.measuring import counts, measure_case
from benchmarks.faithfulness.sets import SETS
from benchmarks.faithfulness.tables import result_tables, selection_table


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faithfulness", description=__doc__)
    parser.add_argument(
        "--set",
        choices=SETS,
        default="assumed",
        help="the prompts: docs/faithfulness.md describes each set",
    )
    parser.add_argument("--model", default=CPU_DEFAULT, metavar="ID_OR_FOLDER")
    parser.add_argument("--backend", choices=("auto", "wgsl", "cpu", "numpy"), default="auto")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep each prompt's JSON, and resume from it"
    )
    args = parser.parse_args(argv)
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    model = load_model(ModelOptions(args.model, args.backend))
    candidates = SETS[args.set]
    reports = {
        case: measure_case(model, case, args.keep)
        for case in _announced(candidates)
        if counts(model, case, args.keep)
    }
    if len({case.half for case in reports}) < 2:
        raise HeedmapError(
            f"{model.info.short_name} heeds too few key words to fill both halves. "
            "Choose a larger model, or --set assumed."
        )
    print(f"# {model.info.short_name} on {model.info.backend}, {len(reports)} prompts")
    if any(case.contrast for case in candidates):
        print(_markdown(selection_table(candidates, list(reports))))
    for table in result_tables(reports):
        print(_markdown(table))


def _announced(cases: Sequence[Case]) -> Iterator[Case]:
    for number, case in enumerate(cases, 1):
        print(f"Prompt {number} of {len(cases)}", file=sys.stderr)
        yield case


def _markdown(table: Table) -> str:
    rows = (table.columns, ("---",) * len(table.columns), *table.rows)
    lines = ("| " + " | ".join(visible(c).replace("|", r"\|") for c in row) + " |" for row in rows)
    return "\n".join(("", f"## {table.title}", "", *lines, "", *table.notes)).rstrip()


if __name__ == "__main__":
    try:
        main()
    except (HeedmapError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
