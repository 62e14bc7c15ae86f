"""`heedmap try`: each wording on each input, checked; and its rules, a repair or a shorter form."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from heedmap.cli import options, outputs
from heedmap.errors import HeedmapError, InputError
from heedmap.progress import Reporter

if TYPE_CHECKING:
    from heedmap.runs.model import Model
    from heedmap.runs.run import Request
    from heedmap.storage.trial_files import SavedTable
    from heedmap.trial.results import Results
    from heedmap.trial.suite import Suite
    from heedmap.trial.trial import Setup

_KINDS = (
    "mentions, equals, contains, icontains, starts-with, ends-with, regex, is-json, max-words or "
    "max-sentences; -any after the first and the contains kinds takes a list; not- negates"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    hint = "{input} or {{input}} stands for each input, and {NAME} for any column; a wording "
    add("wordings", nargs="*", metavar="WORDING", help=f"{hint}without one is the system prompt")
    hint = "a further wording: text, or messages in JSON; may repeat"
    add("--wording-file", action="append", default=[], metavar="FILE", help=hint)
    hint = "one a line, or CSV, TSV, JSON or JSON Lines with input and expect; - is stdin"
    add("--inputs", metavar="FILE", help=hint)
    hint = "a saved table: its answers, and its wordings, inputs and options where none are given"
    add("--open", type=Path, metavar="FILE", help=hint)
    options.add_encoding_option(parser)
    add = parser.add_argument_group("tests").add_argument
    hint = f"for every input; may repeat. KIND is {_KINDS}"
    add("--check", action="append", default=[], metavar="KIND:TEXT", help=hint)
    add("--rules", action="store_true", help="judge each sentence by answers with and without it")
    hint = "the check of the sentence that has these words, or none; may repeat"
    add("--rule-check", nargs=2, action="append", default=[], metavar=("WORDS", "CHECK"), help=hint)
    add("--fix", action="store_true", help="search for a repair of the best wording")
    add("--shorten", action="store_true", help="drop its sentences while every check holds")
    hint = "exit with 3 if the best wording passes fewer"
    add("--min-pass", type=_percent, metavar="PERCENT", help=hint)
    options.add_model_options(parser)
    options.add_request_options(parser, takes_answer=False)
    length = next(action for action in parser._actions if action.dest == "max_tokens")
    length.default, length.help = None, "default: 48, or 128 where checks need an answer's end"
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON alone")
    options.add_export_option(group, "write .html, .csv or .json")
    hint = "write the table with its answers, also after Ctrl-C, for --open or the window"
    group.add_argument("--save", type=Path, metavar="FILE", help=hint)


def main(args: argparse.Namespace) -> int:
    from heedmap.api.terminal import terminal_reporter
    from heedmap.cli.fallback import with_model
    from heedmap.storage.trial_files import SavedTable, open_table
    from heedmap.trial.results import Results, checked_trial
    from heedmap.trial.suite import Suite
    from heedmap.trial.trial import Setup

    _check_files(args)
    with terminal_reporter() as reporter:
        opened = open_table(args.open) if args.open else SavedTable(Suite())
        suite = _suite(args, opened.suite, reporter)
        trial = checked_trial(suite, _request(args, suite, opened, reporter), reporter)
        if args.min_pass is not None and not suite.judged_rows:
            raise InputError("--min-pass needs something to pass: a column `expect`, or --check.")
        results = Results(trial, args.rules, args.fix, args.shorten)
        chosen, setup = options.model_options(args), None
        if opened.setup and args.model is None:
            made = opened.setup.model
            chosen = replace(chosen, name=made.name, precision=args.precision or made.precision)

        def answer_all(model: Model) -> None:
            """After a GPU's failure this is called again, and goes on where it was."""
            nonlocal setup
            setup = Setup(model.info, trial.request)
            if opened.setup and opened.setup.matches(model.info, trial.request):
                trial.replies.update(opened.replies)
            elif opened.replies or opened.damaged:
                reporter.notice("The saved answers are damaged, or from another model or options.")
            results.answer(model, reporter)

        try:
            with_model(chosen, [], answer_all, reporter)
        finally:
            if trial.replies:
                _put_out(results, setup, args, reporter)
        return _status(results, args, reporter)


def _percent(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix("%"))) <= 100:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a percentage from 0 to 100")


def _check_files(args: argparse.Namespace) -> None:
    from heedmap.cli.destinations import check_destinations

    if not (args.inputs or args.open):
        raise InputError("Give the inputs with --inputs FILE, or a saved table with --open FILE.")
    if [args.inputs, *args.wording_file].count("-") > 1:
        raise InputError("Standard input can be read only once. Give the rest in files.")
    for path in args.export:
        outputs.check_export(path, args, without=[*outputs.IMAGES, ".npy"])
    for path in filter(None, [*args.export, args.save]):
        outputs.check_place(path)
    if args.open:  # --save may replace it, as that loses nothing
        check_destinations(argparse.Namespace(export=args.export), [args.open])


def _suite(args: argparse.Namespace, opened: Suite, reporter: Reporter) -> Suite:
    """What the command names takes the place of the opened table's."""
    from heedmap.text.files import read_prompt_file
    from heedmap.trial.inputs import read_inputs
    from heedmap.trial.results import with_rule_checks
    from heedmap.trial.wordings import is_divided, split_wordings, wanted_columns

    files = [read_prompt_file(path, reporter, args.encoding) for path in args.wording_file]
    wordings = [*args.wordings] if args.wordings or files else [*filter(str.strip, opened.wordings)]
    wanted = wanted_columns([*wordings, *files])
    inputs = read_inputs(args.inputs, reporter, args.encoding, wanted) if args.inputs else ()
    checks = tuple(args.check) or opened.checks
    suite = replace(opened, inputs=inputs or opened.inputs, checks=checks)
    for path, text in zip(args.wording_file, files, strict=True):
        wordings += (parts := split_wordings(text, suite.names))
        if len(parts) == 1 and is_divided(text):
            reporter.notice(f"{path} is one wording: not each part between its --- has {{input}}.")
    suite = replace(suite, wordings=tuple(wordings))
    suite.require_sound(args.raw)
    for number, wording in enumerate(wordings, 1):
        if args.system is not None and suite.template(wording).system is not None:
            reporter.notice(
                f"Wording {number} is a system prompt, and takes the place of --system."
            )
    return with_rule_checks(suite, args.rule_check)


def _request(
    args: argparse.Namespace, suite: Suite, opened: SavedTable, reporter: Reporter
) -> Request:
    """An option that is left at its default is taken from the opened table."""
    from heedmap.trial.results import default_length
    from heedmap.trial.trial import DEFAULT_REQUEST

    length = args.max_tokens
    if length is None:
        usual = default_length(suite, args.rules or args.fix or args.shorten)
        length = opened.setup.request.max_tokens if opened.setup else usual
    own = argparse.Namespace(**vars(args) | {"max_tokens": length, "raw": args.raw or opened.raw})
    request = options.request_for("any", own, reporter)
    request = replace(request, conversation=request.conversation.with_text(""))
    if opened.setup is None:
        return request
    usual_values = vars(DEFAULT_REQUEST).items()
    given = {k: getattr(request, k) for k, v in usual_values if getattr(request, k) != v}
    return replace(opened.setup.request, **given | {"max_tokens": length})


def _put_out(
    results: Results, setup: Setup | None, args: argparse.Namespace, reporter: Reporter
) -> None:
    """Each output is tried, so that one that fails does not cost the answers."""
    from heedmap.api.exports import Export
    from heedmap.api.terminal import print_json, print_tables
    from heedmap.storage.trial_files import SavedTable, save_table

    trial, failures = results.trial, []
    table = SavedTable(trial.suite, trial.request.conversation.raw, setup, trial.replies)
    export = Export(results, model=setup.model if setup else None)
    for path in filter(None, [args.save, *args.export]):
        try:
            save_table(table, path) if path is args.save else export.write(path)
            reporter.notice(f"Wrote {path}")
        except HeedmapError as error:
            failures.append(str(error))
    if args.json:
        print_json(results.to_dict())
    else:
        print_tables(results.tables())
    if failures:
        raise HeedmapError(" ".join(failures))


def _status(results: Results, args: argparse.Namespace, reporter: Reporter) -> int:
    trial = results.trial
    replies = (trial.answered(wording, row) for wording in trial.columns for row in trial.rows)
    errors = dict.fromkeys(reply.error for reply in replies if reply.error)
    for error in errors:
        reporter.notice(f"heedmap: {error}")
    tally = trial.best.tally()
    if args.min_pass is not None and 100 * len(tally.passed) < args.min_pass * tally.judged:
        reporter.notice(f"heedmap: the best wording has {tally}, under {args.min_pass:g}%.")
        return 2 if errors else 3
    return 2 if errors else 0
