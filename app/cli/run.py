"""`heedmap run`: an answer, with attention and steering, in the terminal."""

import argparse

from app.cli import measuring, options, outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prompt_argument(parser)
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_measure_options(parser)
    measuring.add_what_if_options(parser)
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    from app.analysis.answering import stream_answer
    from app.analysis.model import load_model
    from app.analysis.report import run_report
    from app.cli import tables
    from app.cli.terminal import print_json, terminal_reporter

    outputs.check_outputs(args, comparison=False)
    with terminal_reporter() as reporter:
        request = options.request_for(options.prompt_text(args, reporter), args)
        measuring.check_what_ifs(request.prompt, args)
        model = load_model(options.model_options(args), reporter, [request.prompt])
        printed = 0
        for run in stream_answer(model, request, reporter):
            if not args.json:
                print(tables.printable(run.answer[printed:]), end="\n" * run.done, flush=True)
                printed = len(run.answer)
        chosen = outputs.chosen_tokens(args, run)
        run = measuring.measure(model, run, args, reporter)
        run = measuring.ask_what_ifs(model, run, args, reporter)
        if args.json:
            print_json(run_report(run, chosen))
        else:
            tables.print_run(run, chosen)
            reporter.notice(tables.speed_line(run))
        outputs.write_outputs(run, args, reporter)
