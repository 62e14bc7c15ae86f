"""The options that say what to measure on a run, shared by `run` and `compare`."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from app.errors import InputError
from app.progress import Reporter

if TYPE_CHECKING:
    from app.runs.model import Model
    from app.runs.results import Method
    from app.runs.run import Run
    from app.text.chat import Prompt

_WORTH_ANNOUNCING = 10.0  # seconds


def add_measure_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("measurements")
    steering = group.add_mutually_exclusive_group()
    steering.add_argument("--no-steer", action="store_true", help="skip steering")
    steering.add_argument("--deep", action="store_true", help="add a regression over subsets")
    group.add_argument(
        "--by",
        choices=("word", "sentence", "token"),
        help="the unit that is removed (default: words, and past 100 words sentences first)",
    )
    group.add_argument(
        "--hide",
        action="store_true",
        help="hide words from attention in place of deleting them, to disturb the grammar less",
    )
    group.add_argument("--heads", action="store_true", help="measure every head's effect and role")
    group.add_argument("--roles", action="store_true", help="score every head's role alone")
    group.add_argument("--layers", action="store_true", help="read the answer after each layer")


def add_what_if_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what if", "Each of these may repeat.")
    group.add_argument(
        "--phrase", action="append", default=[], metavar="TEXT", help="also remove this phrase"
    )
    group.add_argument(
        "--without", action="append", default=[], metavar="TEXT", help="answer afresh without it"
    )
    group.add_argument(
        "--swap",
        action="append",
        default=[],
        nargs=2,
        metavar=("OLD", "NEW"),
        help="answer afresh with NEW in place of OLD",
    )


def check_measures(args: argparse.Namespace) -> None:
    if args.hide and args.no_steer:
        raise InputError("--hide is a way to measure steering, so it cannot go with --no-steer.")


def check_what_ifs(prompt: "Prompt", args: argparse.Namespace) -> None:
    """A slip is refused before the work is done, not after."""
    from app.runs.removals import require_in_prompt

    if args.phrase and args.no_steer:
        raise InputError("--phrase measures steering, so it cannot go with --no-steer.")
    for text in (*args.phrase, *args.without, *(old for old, _ in args.swap)):
        require_in_prompt(prompt, text)


def measure(model: "Model", run: "Run", args: argparse.Namespace, reporter: Reporter) -> "Run":
    from app.measurements import deep, heads, lens, steering
    from app.runs.answering import last
    from app.text.wording import duration

    def announce(work: str, seconds: float) -> None:
        if seconds > _WORTH_ANNOUNCING:
            reporter.notice(f"{work} will take about {duration(seconds)}. Ctrl-C stops it.")

    if not args.no_steer:
        announce("Steering", steering.estimate_steering(model, run, args.by))
        run = last(steering.measure_steering(model, run, args.by, reporter, _method(args)))
    if args.deep:
        announce("The regression", deep.estimate_deep(model, run))
        run = deep.measure_deep(model, run, reporter)
    if args.heads:
        announce("Knocking out every head", heads.estimate_heads(model, run))
        run = last(heads.measure_heads(model, run, reporter))
    if args.layers or getattr(args, "view", None) == "layers":
        announce("Reading every layer", lens.estimate_lens(model, run))
        run = lens.measure_lens(model, run, reporter)
    if args.heads or args.roles:
        run = replace(run, roles=heads.measure_roles(model, reporter))
    return run


def ask_what_ifs(model: "Model", run: "Run", args: argparse.Namespace, reporter: Reporter) -> "Run":
    from app.measurements import what_if
    from app.measurements.steering import measure_phrase
    from app.runs.removals import Parts

    if args.phrase or args.without or args.swap:
        parts = Parts(run)
        for text in args.phrase:
            run = measure_phrase(model, run, parts.find(text), reporter, _method(args))
        for text in args.without:
            run = what_if.answer_without(model, run, parts.find(text), reporter)
        for old, new in args.swap:
            run = what_if.answer_with(model, run, parts.find(old), new, reporter)
    if run.request.heads_off and run.stop != "given":
        run = what_if.answer_with_heads(model, run, frozenset(), reporter)
    return run


def _method(args: argparse.Namespace) -> "Method":
    return "hide" if args.hide else "delete"
