"""`heedmap export`: a figure or data from a saved run, with no model and no display."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from heedmap.cli import drawing, outputs
from heedmap.errors import InputError

if TYPE_CHECKING:
    from heedmap.runs.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN.heed")
    parser.add_argument("out", type=Path, metavar="OUT", help=f"ends in {outputs.SUFFIXES}")
    outputs.add_token_choice(parser)
    drawing.add_figure_options(parser)


def main(args: argparse.Namespace) -> None:
    from heedmap.api.terminal import terminal_reporter
    from heedmap.runs.run import Run
    from heedmap.storage.saved import load

    drawing.parse_view(args.view, comparison=True)
    outputs.check_export(args.out, args)
    with terminal_reporter() as reporter:
        subject = load(args.run, reporter)
        if isinstance(subject, Run) and args.out.suffix.lower() in (".csv", ".json", ".html"):
            subject = _showing_finding(subject, outputs.chosen_tokens(args, subject))
        outputs.export(subject, args.out, args, reporter)


def _showing_finding(run: "Run", chosen: tuple[int, ...]) -> "Run":
    """Steering can be ranked for any tokens afterwards, but a finding is about its own alone."""
    from heedmap.explain.why import WhyQuestion

    asked = [question for question in run.results if isinstance(question, WhyQuestion)]
    if fitting := [question for question in asked if chosen and question.tokens == chosen]:
        return run.showing(fitting[-1])
    if chosen and asked and not run.newest("steering"):
        raise InputError(
            "This run holds no finding about those tokens. Ask why, and save it again."
        )
    return run
