"""`heedmap compare`: two wordings on one model, or two models on one prompt."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from heedmap.cli import measuring, options, outputs, study
from heedmap.errors import InputError
from heedmap.progress import Reporter

if TYPE_CHECKING:
    import heedmap as library
    from heedmap.engine.backends import BackendChoice
    from heedmap.runs.model import Model
    from heedmap.text.conversation import Conversation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt_a", nargs="?", metavar="PROMPT_A")
    parser.add_argument("prompt_b", nargs="?", metavar="PROMPT_B")
    for name, kind in (("--prompt-file", "text; - is stdin"), ("--messages", "role and content")):
        hint = f"twice, in place of the prompts: a file of {kind}"
        parser.add_argument(name, action="append", default=[], metavar="FILE", help=hint)
    hint = "with --patch: JSON Lines, each with a, b and perhaps answer and versus"
    parser.add_argument("--pairs", metavar="FILE", help=hint)
    hint = "a second model, to compare with --model on one prompt"
    parser.add_argument("--against", metavar="ID_OR_FOLDER", help=hint)
    options.add_encoding_option(parser)
    options.add_model_options(parser)
    options.add_request_options(parser)
    measuring.add_options(parser, "compare")
    outputs.add_output_options(parser)


def main(args: argparse.Namespace) -> int:
    from heedmap.api.terminal import print_json, print_tables, terminal_reporter
    from heedmap.report.tables import speed_line

    if args.pairs is not None:
        given = args.prompt_a, args.prompt_file, args.messages, args.against
        if any(given) or not args.patch:
            raise InputError("--pairs needs --patch, and takes the place of the two prompts.")
        return study.main(args, args.pairs, patches=True)
    if args.against is not None and (args.patch or args.hide or args.by):
        raise InputError("--patch, --hide and --by are for two wordings, and not for --against.")
    outputs.check_outputs(args, comparison=True)
    with terminal_reporter() as reporter:
        comparison = _compare(args, reporter)
        if args.json:
            print_json(comparison.to_dict())
        else:
            print_tables(comparison.tables())
            reporter.notice(speed_line(comparison.a.record))
        outputs.write_outputs(comparison, args, reporter)
    return 0


def _compare(args: argparse.Namespace, reporter: Reporter) -> library.Comparison:
    from heedmap.cli.fallback import as_library, with_model
    from heedmap.runs.model import load_model

    wordings, usual = _wordings(args, reporter), options.prompt_options(args, reporter)
    first, chosen = usual.request(wordings[0], reporter), options.model_options(args)
    second = replace(usual, model=args.against or args.model).request(wordings[-1], reporter)
    for request in (first, second):
        measuring.check_options(args, request.conversation)
    args.no_steer |= args.against is not None  # Each model is asked why instead.

    def work(model: Model) -> library.Comparison:
        other = model
        if args.against is not None:
            backend = chosen.backend if model.engine.backend.is_gpu else model.info.backend
            against = replace(chosen, name=args.against, backend=cast("BackendChoice", backend))
            other = load_model(against, reporter, [second.conversation], beside=[model])
        a, b = as_library(model, reporter).answer(first), as_library(other, reporter).answer(second)
        # A slip is refused before the long part.
        shorter = min(a, b, key=lambda run: len(run.logprobs))
        for own, run in ((model, a), (other, b)):
            run.chosen = outputs.chosen_tokens(args, shorter.record)
            measuring.measure_asked(own, run, args)
        return a.compare(b, patch=args.patch, versus=args.versus, tokens=a.chosen)

    own = (first,) if args.against is not None else (first, second)
    return with_model(chosen, [request.conversation for request in own], work, reporter)


def _wordings(args: argparse.Namespace, reporter: Reporter) -> list[str | Conversation]:
    from heedmap.cli.prompts import read_messages
    from heedmap.text.files import read_prompt_file

    typed = [text for text in (args.prompt_a, args.prompt_b) if text is not None]
    counts = sorted(map(len, (typed, args.prompt_file, args.messages)))
    if args.against is not None and counts != [0, 0, 1]:
        raise InputError("--against compares two models on one prompt. Give just one.")
    if args.against is None and counts != [0, 0, 2]:
        raise InputError("Give either PROMPT_A and PROMPT_B, or --prompt-file or --messages twice.")
    if args.prompt_file + args.messages == ["-", "-"]:
        raise InputError("Standard input can hold only one wording. Give the other in a file.")
    return [
        *typed,
        *(read_prompt_file(path, reporter, args.encoding) for path in args.prompt_file),
        *(read_messages(path, args, reporter) for path in args.messages),
    ]
