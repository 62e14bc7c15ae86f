"""`heedmap export`: a figure or data from a saved run, with no model and no display."""

import argparse
from pathlib import Path

from app.cli import drawing, outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN.heed")
    parser.add_argument("out", type=Path, metavar="OUT", help=f"ends in {outputs.SUFFIXES}")
    outputs.add_token_choice(parser)
    drawing.add_figure_options(parser)


def main(args: argparse.Namespace) -> None:
    from app.cli.terminal import terminal_reporter
    from app.storage.saved import load

    drawing.parse_view(args.view, comparison=True)
    outputs.check_export(args.out, args)
    with terminal_reporter() as reporter:
        outputs.export(load(args.run, reporter), args.out, args, reporter)
