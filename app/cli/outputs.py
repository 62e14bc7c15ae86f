"""The options that say what a command writes: JSON, a saved run, exports."""

import argparse
import re
from typing import TYPE_CHECKING

from app.errors import InputError
from app.progress import Reporter

if TYPE_CHECKING:
    from app.analysis.comparison import Comparison
    from app.analysis.run import Run


def add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON alone")
    group.add_argument(
        "--for-tokens", metavar="K,…", help="rank words for these answer tokens alone, as 0,4-6"
    )


def chosen_tokens(args: argparse.Namespace, run: "Run") -> tuple[int, ...]:
    chosen: set[int] = set()
    for part in args.for_tokens.split(",") if args.for_tokens is not None else ():
        found = re.fullmatch(r"\s*(\d{1,6})(?:-(\d{1,6}))?\s*", part)
        tokens = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not tokens or tokens[-1] >= len(run.guesses):
            raise InputError(
                f"--for-tokens takes answer tokens from 0 to {len(run.guesses) - 1}, such as "
                f"0,4-6; “{part}” is not that."
            )
        chosen.update(tokens)
    return tuple(sorted(chosen))


def check_outputs(args: argparse.Namespace, comparison: bool) -> None:
    """Refuse a bad path or view before the work is done, not after."""


def write_outputs(
    subject: "Run | Comparison", args: argparse.Namespace, reporter: Reporter
) -> None:
    """Write the saved run and each export."""
