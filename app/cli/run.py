"""`heedmap run`: an answer, with attention and steering, in the terminal."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from heedmap.cli import measuring, options, outputs, prompts
from heedmap.text.reasoning import MARKS, may_open
from heedmap.text.wording import printable

if TYPE_CHECKING:
    import heedmap as library
    from heedmap.runs.model import Model
    from heedmap.runs.run import Request, Run


def add_arguments(parser: argparse.ArgumentParser, command: str = "run") -> None:
    prompts.add_options(parser)
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_options(parser, command)
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> int:
    from heedmap.api.terminal import print_json, print_tables, terminal_reporter
    from heedmap.cli.fallback import as_library
    from heedmap.report.tables import speed_line

    outputs.check_outputs(args, comparison=False)
    with terminal_reporter() as reporter:

        def check(request: Request, args: argparse.Namespace) -> None:
            measuring.check_options(args, request.conversation)

        def work(model: Model, request: Request, args: argparse.Namespace) -> library.Run:
            run = answer_aloud(as_library(model, reporter), request, not args.json, args.draft)
            # A slip is refused before the long part.
            outputs.check_against_run(args, run.record)
            run.chosen = outputs.chosen_tokens(args, run.record)
            measuring.measure_asked(model, run, args)
            return run

        def show(run: library.Run, args: argparse.Namespace) -> None:
            if args.json:
                print_json(run.to_dict())
            else:
                print()
                print_tables(run.tables())
                reporter.notice(speed_line(run.record))
            outputs.write_outputs(run, args, reporter)

        return prompts.answer_each(args, reporter, work, show, check)


def answer_aloud(
    model: library.Model, request: Request, aloud: bool, draft: tuple[int, ...]
) -> library.Run:
    printed = thought = 0

    def say(run: Run) -> None:
        nonlocal printed, thought
        if not aloud or (may_open(run.answer) and not run.done):
            return
        if run.reasoning is not None and not printed:  # It is no part of the answer's output.
            thought = _print_reasoning(run, thought)
        print(printable(run.reply[printed:]), end="", flush=True)
        printed = len(run.reply)

    try:
        return model.answer(request, watch=say, draft=draft)
    finally:
        if printed:
            print(flush=True)  # an error, too, starts on a line of its own


def _print_reasoning(run: Run, printed: int) -> int:
    """On standard error. Its last characters wait, since they may be the closing mark's first."""
    ended, text = bool(run.reply) or run.done, f"Reasoning: {run.reasoning}"
    text = text if ended else text[: -max(len(marks.closing) for marks in MARKS)]
    print(printable(text[printed:]), end="\n\n" if ended else "", file=sys.stderr, flush=True)
    return max(printed, len(text))
