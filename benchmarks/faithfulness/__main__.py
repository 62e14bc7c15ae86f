"""Measures `why` with no hint, and prints the results as Markdown."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.faithfulness import coverage, evidence, requests, xquad
from benchmarks.faithfulness.bench import Bench
from heedmap.cli import options
from heedmap.errors import HeedmapError
from heedmap.model.hub import CPU_DEFAULT
from heedmap.runs.model import load_model

_MODELS = {"requests": "HuggingFaceTB/SmolLM2-360M-Instruct", "evidence": "openai-community/gpt2"}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faithfulness", description=__doc__)
    add = parser.add_argument
    add("set", choices=("requests", "spanish", "xquad", "contextcite", "evidence", "coverage"))
    add("data", type=Path, nargs="?", help="XQuAD as JSON Lines, or the folder of evidence")
    add("--tuning", action="store_true", help="take the half that informed the method")
    add("--every", type=int, default=1, metavar="N", help="take every Nth case")
    add("--keep", type=Path, metavar="FOLDER", help="keep each result there, and resume from it")
    options.add_model_options(parser)
    args = parser.parse_args(argv)
    if args.data is None and args.set in ("xquad", "contextcite", "evidence"):
        parser.error(f"{args.set} needs its data")
    args.model = args.model or _MODELS.get(args.set, CPU_DEFAULT)
    bench = Bench(load_model(options.model_options(args)), args.every, args.keep)
    match args.set:
        case "requests" | "spanish":
            figures = requests.measure(bench, requests.read(args.tuning, args.set == "spanish"))
        case "xquad":
            figures = xquad.measure(bench, xquad.read(args.data, args.tuning))
        case "contextcite":
            from benchmarks.faithfulness import contextcite

            figures = contextcite.measure(bench, xquad.read(args.data, args.tuning))
        case "evidence":
            figures = evidence.measure(bench, evidence.read(args.data))
        case _:
            long = xquad.read(args.data, args.tuning) if args.data else []
            prompts = [each.conversation for each in long or requests.read(args.tuning)]
            figures = coverage.measure(bench, prompts)
    print(f"| {args.set}, {bench.model.info.short_name} | |\n|---|---|")
    for name, figure in figures.items():
        print(f"| {name} | {figure} |")


if __name__ == "__main__":
    try:
        main()
    except (HeedmapError, OSError) as error:
        sys.exit(str(error))
