"""`heedmap try`: each wording on each input, with a count of the answers that pass."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from heedmap.cli import options, outputs
from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.text.table import Table
from heedmap.text.wording import shorten

if TYPE_CHECKING:
    from heedmap.runs.model import Model
    from heedmap.runs.trial import Reply, Trial, TrialCell
    from heedmap.text.inputs import Input

_MARKS = {True: "pass: ", False: "FAIL: ", None: ""}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    hint = "{input} stands for each input; a wording without it is the system prompt"
    add("wordings", nargs="*", metavar="WORDING", help=hint)
    hint = "a further wording, from a file; may repeat"
    add("--wording-file", action="append", default=[], metavar="FILE", help=hint)
    hint = "one a line, or a CSV with a column input, and optionally expect; - is stdin"
    add("--inputs", required=True, metavar="FILE", help=hint)
    options.add_encoding_option(parser)
    options.add_model_options(parser)
    options.add_request_options(parser, takes_answer=False)
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON alone")
    options.add_export_option(group, "write .csv or .json")


def main(args: argparse.Namespace) -> int:
    from heedmap.cli.fallback import with_model
    from heedmap.cli.terminal import print_json, print_tables, terminal_reporter
    from heedmap.runs.answering import last
    from heedmap.runs.trial import Trial, stream_reply
    from heedmap.storage.trial_files import trial_report, write_trial
    from heedmap.text.inputs import read_inputs

    _check_files(args)
    with terminal_reporter() as reporter:
        request = options.request_for("any", args, reporter)
        wordings = _wordings(args, reporter)
        inputs = read_inputs(args.inputs, reporter, args.encoding)
        # Kept outside the work, so that after a GPU's failure it goes on where it was.
        replies: dict[TrialCell, Reply] = {}
        trial = Trial(wordings, inputs, replies)

        def answer_all(model: Model) -> None:
            cells = trial.cells()
            for cell in (cell for cell in cells if cell not in replies):
                reporter.progress("Answering", len(replies), len(cells))
                replies[cell] = last(stream_reply(model, request, cell, reporter))
            reporter.progress("Answering", len(cells), len(cells))

        try:
            with_model(options.model_options(args), [], answer_all, reporter)
        except KeyboardInterrupt:
            if replies and not args.json:
                print_tables(_tables(trial))
            raise
        errors = [reply.error for reply in replies.values() if reply.error]
        for error in errors:
            reporter.notice(f"heedmap: {error}")
        for path in args.export:
            write_trial(trial, path)
            reporter.notice(f"Wrote {path}")
        if args.json:
            print_json(trial_report(trial))
        else:
            print_tables(_tables(trial))
    return 2 if errors else 0


def _check_files(args: argparse.Namespace) -> None:
    if [args.inputs, *args.wording_file].count("-") > 1:
        raise InputError("Standard input can be read only once. Give the rest in files.")
    for path in args.export:
        if path.suffix.lower() not in (".csv", ".json"):
            raise InputError(f"Cannot export {path}: the name must end in .csv or .json.")
        outputs.check_place(path)


def _wordings(args: argparse.Namespace, reporter: Reporter) -> tuple[str, ...]:
    from heedmap.runs.trial import PLACEHOLDER, mistyped_placeholder
    from heedmap.text.files import read_prompt_file

    read = (read_prompt_file(path, reporter, args.encoding) for path in args.wording_file)
    wordings = (*args.wordings, *read)
    if not wordings:
        raise InputError(f'Give one wording or more, such as "Is this kind? {PLACEHOLDER}".')
    for number, wording in enumerate(wordings, 1):
        if not wording.strip():
            raise InputError(f"Wording {number} is blank. For the bare input, give {PLACEHOLDER}.")
        if PLACEHOLDER in wording:
            continue
        lacks = f"Wording {number} has no {PLACEHOLDER}"
        if args.raw:
            raise InputError(f"{lacks}, and --raw has no system prompt. Say where the input goes.")
        if near := mistyped_placeholder(wording):
            reporter.notice(f"{lacks}, only {near}, so it is the system prompt.")
        elif args.system is not None:
            reporter.notice(f"{lacks}, so it takes the place of --system.")
    return wordings


def _tables(trial: Trial) -> list[Table]:
    """The answers first, so that the counts stay on the screen."""
    numbered = list(enumerate(trial.wordings, 1))
    expects = any(given.expect for given in trial.inputs)
    columns = ("input", *(["expect"] if expects else []), *(f"wording {n}" for n, _ in numbered))
    rows = tuple(
        (
            shorten(given.text, 120),
            *([given.expect] if expects else []),
            *(_cell(trial, wording, given) for wording in trial.wordings),
        )
        for given in trial.inputs
    )
    cut_off = any(reply.cut_off for reply in trial.replies.values())
    notes = ("An answer that ends in … was cut off at --max-tokens.",) if cut_off else ()
    counts = tuple(
        (
            f"wording {number}",
            *([str(trial.pass_count(each))] if expects else []),
            shorten(each, 200),
        )
        for number, each in numbered
    )
    return [Table("", columns, rows, notes), Table("", ("",) * len(counts[0]), counts)]


def _cell(trial: Trial, wording: str, given: Input) -> str:
    reply = trial.reply(wording, given)
    if reply is None:
        return "(not run)"
    return _MARKS[trial.passed(wording, given)] + reply.shown
