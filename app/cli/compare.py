"""`heedmap compare`: two wordings, and how far the change moves the answer."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from heedmap.cli import measuring, options, outputs
from heedmap.errors import InputError
from heedmap.progress import Reporter

if TYPE_CHECKING:
    from heedmap.text.conversation import Conversation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt_a", nargs="?", metavar="PROMPT_A")
    parser.add_argument("prompt_b", nargs="?", metavar="PROMPT_B")
    for name, kind in (("--prompt-file", "text; - is stdin"), ("--messages", "role and content")):
        hint = f"twice, in place of the prompts: a file of {kind}"
        parser.add_argument(name, action="append", default=[], metavar="FILE", help=hint)
    options.add_encoding_option(parser)
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_options(parser, "compare")
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    from heedmap.cli.fallback import with_model
    from heedmap.cli.terminal import print_json, print_tables, terminal_reporter
    from heedmap.explain.circuits.patching import Patch
    from heedmap.explain.comparison import Comparison, compare
    from heedmap.explain.why import spacing_notice
    from heedmap.report import tables
    from heedmap.report.documents import comparison_report
    from heedmap.runs.answering import answer
    from heedmap.runs.model import Model

    outputs.check_outputs(args, comparison=True)
    with terminal_reporter() as reporter:
        requests = [options.request_for(each, args, reporter) for each in _wordings(args, reporter)]
        for request in requests:
            measuring.check_options(args, request.conversation)

        def work(model: Model) -> Comparison:
            answered = [answer(model, request, reporter) for request in requests]
            # A slip is refused before the long part.
            shorter = min(answered, key=lambda run: len(run.predictions))
            chosen = outputs.chosen_tokens(args, shorter)
            if notice := spacing_notice(answered[0], chosen, args.versus):
                reporter.notice(notice)
            a, b = (measuring.measure_asked(model, run, args, reporter) for run in answered)
            if args.patch:
                patch = Patch.between(model.tokenizer, a, b, chosen, args.versus)
                b = measuring.measure(model, b, patch, reporter)
            return compare(model, a, b, reporter)

        prompts = [request.conversation for request in requests]
        comparison = with_model(options.model_options(args), prompts, work, reporter)
        chosen = outputs.chosen_tokens(args, comparison.a)
        if args.json:
            print_json(comparison_report(comparison, chosen))
        else:
            print_tables(tables.comparison_tables(comparison, chosen))
            reporter.notice(tables.speed_line(comparison.a))
        outputs.write_outputs(comparison, args, reporter)


def _wordings(args: argparse.Namespace, reporter: Reporter) -> list[str | Conversation]:
    from heedmap.cli.prompts import read_messages
    from heedmap.text.files import read_prompt_file

    typed = [text for text in (args.prompt_a, args.prompt_b) if text is not None]
    if sorted(map(len, (typed, args.prompt_file, args.messages))) != [0, 0, 2]:
        raise InputError("Give either PROMPT_A and PROMPT_B, or --prompt-file or --messages twice.")
    if args.prompt_file + args.messages == ["-", "-"]:
        raise InputError("Standard input can hold only one wording. Give the other in a file.")
    return [
        *typed,
        *(read_prompt_file(path, reporter, args.encoding) for path in args.prompt_file),
        *(read_messages(path, args, reporter) for path in args.messages),
    ]
