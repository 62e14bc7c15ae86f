"""`heedmap compare`: two wordings, and how far the change moves the answer."""

import argparse

from app.cli import measuring, options, outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt_a", metavar="PROMPT_A")
    parser.add_argument("prompt_b", metavar="PROMPT_B")
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_measure_options(parser)
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    from app.analysis.answering import answer
    from app.analysis.comparison import compare
    from app.analysis.model import load_model
    from app.analysis.report import comparison_report
    from app.cli import tables
    from app.cli.terminal import print_json, terminal_reporter

    outputs.check_outputs(args, comparison=True)
    requests = [options.request_for(text, args) for text in (args.prompt_a, args.prompt_b)]
    with terminal_reporter() as reporter:
        model = load_model(options.model_options(args), reporter, [r.prompt for r in requests])
        answered = [answer(model, request, reporter) for request in requests]
        chosen = outputs.chosen_tokens(args, min(answered, key=lambda run: len(run.guesses)))
        a, b = (measuring.measure(model, run, args, reporter) for run in answered)
        comparison = compare(model, a, b, reporter)
        if args.json:
            print_json(comparison_report(comparison, chosen))
        else:
            tables.print_comparison(comparison, chosen)
            reporter.notice(tables.speed_line(a))
        outputs.write_outputs(comparison, args, reporter)
