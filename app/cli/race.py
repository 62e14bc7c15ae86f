"""`heedmap race`: Heedmap's speed beside transformers', on the same weights and prompts."""

import argparse
from pathlib import Path

from heedmap.cli import options
from heedmap.errors import HeedmapError, InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, precision=False)
    parser.add_argument(
        "--synthetic",
        metavar="SHAPE",
        help="seeded random weights of this shape, such as qwen2.5-0.5b; needs no download",
    )
    parser.add_argument("--repetitions", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument("--quick", action="store_true", help="leave out q8, q4, edits and batches")
    parser.add_argument(
        "--lengths",
        type=_counts,
        default=(),
        metavar="N,…",
        help="also time the start, and prompts of these lengths with their memory: 64,640,4096",
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    group = parser.add_argument_group("peers")
    group.add_argument(
        "--python",
        metavar="PATH",
        help="a Python with torch and transformers (default: HEEDMAP_RACE_PYTHON, or this one)",
    )
    group.add_argument(
        "--compiled", action="store_true", help="also race torch.compile; slow to warm up"
    )
    group.add_argument(
        "--llama-cpp", type=Path, metavar="GGUF", help="also race llama-bench on this file"
    )


def main(args: argparse.Namespace) -> None:
    from heedmap.api.terminal import print_json, print_tables, terminal_reporter
    from heedmap.diagnostics.race import RaceOptions, race_report, race_tables, run_race

    if args.model and args.synthetic:
        raise InputError("Give either --model or --synthetic.")
    race = RaceOptions(
        model=options.model_options(args),
        synthetic=args.synthetic,
        repetitions=args.repetitions,
        rounded=not args.quick,
        edits=not args.quick,
        lengths=args.lengths,
        compiled=args.compiled,
        gguf=args.llama_cpp,
        python=args.python,
    )
    with terminal_reporter() as reporter:
        result = run_race(race, reporter)
    if args.json:
        print_json(race_report(result))
    else:
        print_tables(race_tables(result))
    if result.agreement and not result.agreement.holds:
        raise HeedmapError("The two sides computed different things. Run `heedmap doctor`.")


def _counts(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers of tokens, such as 64,640") from None
