"""`heedmap train`: train a new model, or fine-tune one."""

import argparse
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heedmap import recovery
from heedmap.cli import options
from heedmap.cli.destinations import check_destinations
from heedmap.cli.outputs import check_place
from heedmap.errors import Cancelled, InputError

if TYPE_CHECKING:
    from heedmap.engine.backends import BackendChoice
    from heedmap.progress import Reporter
    from heedmap.training.loop import Training

_NUMBERS = {
    "layers": "default: 4",
    "width": "of the residual stream (default: 128)",
    "heads": "in each layer (default: 4)",
    "context": "tokens in a sequence (default: 64; 256 for conversations and with --from)",
    "batch": "sequences in a pass (default: 12; 4 with --from)",
    "accumulate": "passes in a step (default: 1)",
    "steps": "default: 2000; 200 with --from",
    "seed": "default: 0",
    "save_every": "steps between checkpoints (default: 200; 50 with --from)",
    "snapshots": "also keep the model at the start and at N even steps, in DIR/snapshots",
}
_RECIPE_OPTIONS = ("texts", "lesson", "mix", "encoding", "base", "tokenizer", "rate", *_NUMBERS)
_CURVE_SUFFIXES = (".png", ".svg", ".pdf", ".csv", ".html")
_PAGE_SNAPSHOTS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Try: heedmap train --lesson induction --out induction"
    group = parser.add_argument_group("data")
    group.add_argument(
        "texts",
        nargs="*",
        metavar="TEXT",
        help="files or folders of text, or conversations as JSON",
    )
    group.add_argument(
        "--lesson", choices=("induction", "stories"), help="built-in data and settings"
    )
    group.add_argument(
        "--mix", type=_weights, metavar="W,…", help="a weight for each TEXT (default: its size)"
    )
    options.add_encoding_option(parser)
    group = parser.add_argument_group("folder")
    folder = group.add_mutually_exclusive_group(required=True)
    folder.add_argument("--out", type=Path, metavar="DIR", help="a new or empty folder")
    folder.add_argument("--resume", type=Path, metavar="DIR", help="go on from its last checkpoint")
    group = parser.add_argument_group("recipe", "A lesson has defaults of its own.")
    group.add_argument("--from", dest="base", metavar="MODEL", help="fine-tune this model")
    group.add_argument(
        "--tokenizer",
        metavar="chars|bytes|bpe:N",
        help="default: chars; bpe:1024 for conversations",
    )
    for name, text in _NUMBERS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=text)
    group.add_argument("--rate", type=float, metavar="R", help="the peak (default: by the width)")
    options.add_backend_option(parser)
    group = parser.add_argument_group("output")
    options.add_export_option(group, "the curves as .png, .svg, .pdf or .csv, or a page as .html")
    group.add_argument("--json", action="store_true", help="print JSON alone")


def main(args: argparse.Namespace) -> int:
    from contextlib import closing

    from heedmap.api.terminal import print_json, terminal_reporter
    from heedmap.cli.train_progress import follow, stop_on_signals, summary

    folder = args.out or args.resume
    _check_exports(args, folder)
    with terminal_reporter() as plain, stop_on_signals(plain) as reporter:
        training = None
        try:
            training = _open(args, reporter)
            with closing(training):
                follow(training, reporter)
        except Cancelled:
            saved = f"Saved at step {training.saved_step:,}" if training else "Interrupted"
            resumable = (folder / "training/recipe.json").exists()
            way = f" Go on with: heedmap train --resume {shlex.quote(str(folder))}"
            reporter.notice(f"{saved}.{way if resumable else ''}")
            return 130
    for path in args.export:
        _export(training, path)
    if args.json:
        print_json(_report(training))
    else:
        print(summary(training))
    return 0


def _open(args: argparse.Namespace, reporter: "Reporter") -> "Training":
    from heedmap.training.loop import Training
    from heedmap.training.recipe import absolute, make_recipe, named
    from heedmap.training.run_folder import RunFolder

    values = {name: getattr(args, name) for name in _RECIPE_OPTIONS}
    given = {name: value for name, value in values.items() if value not in (None, [])}
    backend: BackendChoice = args.backend or "auto"
    if args.out and recovery.lost_adapter():  # It was begun, by the process that lost its GPU.
        return Training.resume(args.out, backend, reporter)
    if args.out:
        if args.lesson and not args.base and any(p.suffix.lower() == ".html" for p in args.export):
            given.setdefault("snapshots", _PAGE_SNAPSHOTS)  # the steps of the page's slider
        return Training.start(args.out, make_recipe(given, reporter), backend, reporter)
    recipe = RunFolder(args.resume).read_recipe()
    for name, value in given.items():
        same = [value]
        if name in ("texts", "base"):
            same.append(absolute(value) if name == "texts" else absolute([value])[0])
        if getattr(recipe, name) not in same:
            raise InputError(
                f"{'TEXT' if name == 'texts' else named(name)} is not what this run began with, "
                f"and --resume changes nothing. Leave it out, or start a new run with "
                f"--from {args.resume}."
            )
    return Training.resume(args.resume, backend, reporter)


def _weights(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError as error:
        raise argparse.ArgumentTypeError("it takes numbers, such as 3,1") from error


def _check_exports(args: argparse.Namespace, folder: Path) -> None:
    """Before the run, which may take hours."""
    from heedmap.training.run_folder import RunFolder
    from heedmap.training.sources import list_files

    for path in args.export:
        if path.suffix.lower() not in _CURVE_SUFFIXES:
            raise InputError(
                f"Cannot write {path}: the name ends in .png, .svg, .pdf, .csv or .html."
            )
        if path.parent.is_dir() or path.parent.resolve() != folder.resolve():
            check_place(path)
    if args.export:
        texts = map(Path, RunFolder(folder).read_recipe().texts if args.resume else args.texts)
        data = (file for text in texts if os.path.lexists(text) for file in list_files(text))
        check_destinations(args, data)


def _export(training: "Training", path: Path) -> None:
    from heedmap.training.history import history_of, write_csv

    if path.suffix.lower() == ".csv":
        write_csv(history_of(training), path)
        return
    if path.suffix.lower() == ".html":
        from heedmap.progress import SILENT
        from heedmap.training.watching import TrainingMonitor
        from heedmap.web.lesson import lesson_page

        lesson_page(TrainingMonitor(training).catch_up(SILENT)).write(path)
        return
    from heedmap.figures.of_training import curves_page
    from heedmap.figures.output import start_offscreen, write_image
    from heedmap.figures.paper import Paper

    start_offscreen()
    write_image(curves_page(history_of(training)), path, Paper(width=8))


def _report(training: "Training") -> dict[str, Any]:
    status = training.status
    return {
        "format": 1,
        "folder": str(training.folder.path),
        "steps": status.step,
        "tokens": status.tokens,
        "loss": status.loss,
        "validation_loss": status.validation_loss,
        "tokens_per_second": status.tokens_per_second,
        "induction_score": status.induction_score,
        "weights": training.weight_count,
        "backend": training.trainer.backend,
        "adapter": training.trainer.adapter,
    }
