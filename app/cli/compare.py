"""`heedmap compare`: two wordings, and how far the change moves the answer."""

import argparse

from app.cli import measuring, options, outputs
from app.errors import InputError
from app.progress import Reporter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt_a", nargs="?", metavar="PROMPT_A")
    parser.add_argument("prompt_b", nargs="?", metavar="PROMPT_B")
    parser.add_argument(
        "--prompt-file",
        action="append",
        default=[],
        metavar="FILE",
        help="twice, in place of the prompts; - is stdin",
    )
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_measure_options(parser)
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    from app.cli import tables
    from app.cli.fallback import with_model
    from app.cli.terminal import print_json, terminal_reporter
    from app.runs.answering import answer
    from app.runs.comparison import Comparison, compare
    from app.runs.model import Model
    from app.storage.report import comparison_report

    measuring.check_measures(args)
    outputs.check_outputs(args, comparison=True)
    with terminal_reporter() as reporter:
        requests = [options.request_for(text, args) for text in _wordings(args, reporter)]

        def work(model: Model) -> Comparison:
            answered = [answer(model, request, reporter) for request in requests]
            # A slip is refused before the long part.
            outputs.chosen_tokens(args, min(answered, key=lambda run: len(run.guesses)))
            a, b = (measuring.measure(model, run, args, reporter) for run in answered)
            return compare(model, a, b, reporter)

        prompts = [request.prompt for request in requests]
        comparison = with_model(options.model_options(args), prompts, work, reporter)
        chosen = outputs.chosen_tokens(args, comparison.a)
        if args.json:
            print_json(comparison_report(comparison, chosen))
        else:
            tables.print_comparison(comparison, chosen)
            reporter.notice(tables.speed_line(comparison.a))
        outputs.write_outputs(comparison, args, reporter)


def _wordings(args: argparse.Namespace, reporter: Reporter) -> list[str]:
    from app.text.files import read_prompt_file

    typed = [text for text in (args.prompt_a, args.prompt_b) if text is not None]
    if {len(typed), len(args.prompt_file)} != {0, 2}:
        raise InputError("Give either PROMPT_A and PROMPT_B, or --prompt-file twice.")
    if args.prompt_file == ["-", "-"]:
        raise InputError("Standard input can hold only one wording. Give the other in a file.")
    return typed or [read_prompt_file(path, reporter) for path in args.prompt_file]
