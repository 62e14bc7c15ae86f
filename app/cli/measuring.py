"""The catalogue of measurements as a command's options, and making those that they ask for."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from heedmap.explain.catalogue import CATALOGUE
from heedmap.progress import Reporter

if TYPE_CHECKING:
    from heedmap.runs.measurement import Measurement
    from heedmap.runs.model import Model
    from heedmap.runs.run import Run
    from heedmap.text.conversation import Conversation

_WORTH_ANNOUNCING = 10.0  # seconds


def add_options(parser: argparse.ArgumentParser, command: str) -> None:
    listings = [listing for listing in CATALOGUE if command in listing.commands]
    parser.set_defaults(measurements=listings)
    group = parser.add_argument_group("measurements")
    for name, how in (option for listing in listings for option in listing.options.items()):
        if isinstance(how, str):
            group.add_argument(f"--{name}", action="store_true", help=how)
        else:
            group.add_argument(f"--{name}", **how)


def check_options(args: argparse.Namespace, conversation: Conversation) -> None:
    for listing in args.measurements:
        listing.kind.check_options(args, conversation)


def measure_asked(model: Model, run: Run, args: argparse.Namespace, reporter: Reporter) -> Run:
    for listing in args.measurements:
        for measurement in listing.kind.asked(args, run):
            run = measure(model, run, measurement, reporter)
    return run


def measure(model: Model, run: Run, measurement: Measurement[Any], reporter: Reporter) -> Run:
    """Make one measurement. Long work is announced first."""
    from heedmap.text.wording import duration

    if (seconds := measurement.estimate(model, run)) > _WORTH_ANNOUNCING:
        reporter.notice(
            f"{measurement.label} will take about {duration(seconds)}. Ctrl-C stops it."
        )
    return measurement.finish(model, run, reporter)
