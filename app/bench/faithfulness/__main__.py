"""Measures every prompt, and prints the results as Markdown."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from app.analysis.model import ModelOptions, load_model
from app.analysis.wording import visible
from app.bench.faithfulness.measuring import measure_case
from app.bench.faithfulness.prompts import build_cases
from app.bench.faithfulness.tables import result_tables
from app.bench.table import Table
from app.errors import HeedmapError
from app.model.hub import CPU_DEFAULT


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m app.bench.faithfulness", description=__doc__)
    parser.add_argument("--model", default=CPU_DEFAULT, metavar="ID_OR_FOLDER")
    parser.add_argument("--backend", choices=("auto", "wgsl", "numpy"), default="auto")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep each prompt's JSON, and resume from it"
    )
    args = parser.parse_args(argv)
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    model = load_model(ModelOptions(args.model, args.backend))
    cases = build_cases()
    reports = {}
    for number, case in enumerate(cases, 1):
        print(f"Prompt {number} of {len(cases)}", file=sys.stderr)
        reports[case] = measure_case(model, case, args.keep)
    print(f"# {model.info.short_name} on {model.info.backend}, {len(cases)} prompts")
    for table in result_tables(reports):
        print(_markdown(table))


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
