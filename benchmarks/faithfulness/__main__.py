"""Ranks the words of prompts whose key word is known, and prints the results as Markdown."""

import argparse
from collections.abc import Sequence
from typing import get_args

from benchmarks.faithfulness import measuring
from benchmarks.faithfulness.cases import Half
from benchmarks.faithfulness.key_words import is_heeded, measure_case, result_tables
from benchmarks.faithfulness.sets import SETS
from heedmap.errors import HeedmapError
from heedmap.model.hub import CPU_DEFAULT


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faithfulness", description=__doc__)
    parser.add_argument("--set", choices=SETS, default="independent", help="default: independent")
    parser.add_argument("--half", choices=get_args(Half), default="test", help="default: test")
    measuring.add_bench_options(parser, CPU_DEFAULT)
    args = parser.parse_args(argv)
    bench = measuring.Bench.from_options(args)
    cases = [case for case in SETS[args.set] if case.half == args.half]
    results = {
        case: measure_case(bench, case)
        for case in measuring.announced(cases)
        if is_heeded(bench, case)
    }
    name = bench.model.info.short_name
    if not results:
        raise HeedmapError(f"{name} heeds no key word. Choose a larger model, or --set assumed.")
    print(f"# {name} on {bench.model.info.backend}: {len(results)} of {len(cases)} prompts count\n")
    measuring.print_markdown(result_tables(results))


if __name__ == "__main__":
    measuring.run_command(main)
