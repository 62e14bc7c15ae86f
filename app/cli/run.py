"""`heedmap run`: an answer, with attention and steering, in the terminal."""

import argparse
from typing import TYPE_CHECKING

from app.cli import measuring, options, outputs
from app.progress import Reporter

if TYPE_CHECKING:
    from app.runs.model import Model
    from app.runs.run import Request, Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prompt_argument(parser)
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_measure_options(parser)
    measuring.add_what_if_options(parser)
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    from app.cli import tables
    from app.cli.fallback import with_model
    from app.cli.terminal import print_json, terminal_reporter
    from app.storage.report import run_report

    measuring.check_measures(args)
    outputs.check_outputs(args, comparison=False)
    with terminal_reporter() as reporter:
        request = options.request_for(options.prompt_text(args, reporter), args)
        measuring.check_what_ifs(request.prompt, args)

        def work(model: "Model") -> "Run":
            run = _answer(model, request, reporter, aloud=not args.json)
            outputs.chosen_tokens(args, run)  # a slip is refused before the long part
            run = measuring.measure(model, run, args, reporter)
            return measuring.ask_what_ifs(model, run, args, reporter)

        run = with_model(options.model_options(args), [request.prompt], work, reporter)
        chosen = outputs.chosen_tokens(args, run)
        if args.json:
            print_json(run_report(run, chosen))
        else:
            tables.print_run(run, chosen)
            reporter.notice(tables.speed_line(run))
        outputs.write_outputs(run, args, reporter)


def _answer(model: "Model", request: "Request", reporter: Reporter, aloud: bool) -> "Run":
    from app.cli.tables import printable
    from app.runs.answering import stream_answer

    printed = 0
    try:
        for run in stream_answer(model, request, reporter):
            if aloud:
                print(printable(run.answer[printed:]), end="", flush=True)
                printed = len(run.answer)
    finally:
        if printed:
            print(flush=True)  # an error, too, starts on a line of its own
    return run
