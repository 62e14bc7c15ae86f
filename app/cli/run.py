"""`heedmap run`: an answer, with attention and steering, in the terminal."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from heedmap.cli import measuring, options, outputs, prompts
from heedmap.progress import Reporter
from heedmap.text.reasoning import MARKS, may_open
from heedmap.text.wording import printable

if TYPE_CHECKING:
    from heedmap.runs.model import Model
    from heedmap.runs.run import Request, Run


def add_arguments(parser: argparse.ArgumentParser, command: str = "run") -> None:
    prompts.add_options(parser)
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_options(parser, command)
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> int:
    from heedmap.cli.terminal import print_json, print_tables, terminal_reporter
    from heedmap.report import tables
    from heedmap.report.documents import run_report

    outputs.check_outputs(args, comparison=False)
    with terminal_reporter() as reporter:

        def check(request: Request, args: argparse.Namespace) -> None:
            measuring.check_options(args, request.conversation)

        def work(model: Model, request: Request, args: argparse.Namespace) -> Run:
            run = answer_aloud(model, request, reporter, not args.json, args.draft)
            outputs.check_against_run(args, run)
            args.chosen = outputs.chosen_tokens(args, run)  # a slip is refused before the long part
            return measuring.measure_asked(model, run, args, reporter)

        def show(run: Run, args: argparse.Namespace) -> None:
            if args.json:
                print_json(run_report(run, args.chosen))
            else:
                print()
                print_tables(tables.run_tables(run, args.chosen))
                reporter.notice(tables.speed_line(run))
            outputs.write_outputs(run, args, reporter)

        return prompts.answer_each(args, reporter, work, show, check)


def answer_aloud(
    model: Model, request: Request, reporter: Reporter, aloud: bool, draft: tuple[int, ...]
) -> Run:
    from heedmap.runs.answering import stream_answer

    printed = thought = 0
    try:
        for run in stream_answer(model, request, reporter, draft):
            if not aloud or (may_open(run.answer) and not run.done):
                continue
            if run.reasoning is not None and not printed:  # It is no part of the answer's output.
                thought = _print_reasoning(run, thought)
            print(printable(run.reply[printed:]), end="", flush=True)
            printed = len(run.reply)
    finally:
        if printed:
            print(flush=True)  # an error, too, starts on a line of its own
    return run


def _print_reasoning(run: Run, printed: int) -> int:
    """On standard error. Its last characters wait, since they may be the closing mark's first."""
    ended, text = bool(run.reply) or run.done, f"Reasoning: {run.reasoning}"
    text = text if ended else text[: -max(len(marks.closing) for marks in MARKS)]
    print(printable(text[printed:]), end="\n\n" if ended else "", file=sys.stderr, flush=True)
    return max(printed, len(text))
