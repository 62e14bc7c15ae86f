"""The options that say what a command writes: JSON, a saved run, exports."""

import argparse
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from heedmap.cli import drawing, options
from heedmap.errors import HeedmapError, InputError
from heedmap.progress import Reporter

if TYPE_CHECKING:
    import heedmap as library
    from heedmap.runs.run import Run
    from heedmap.storage.saved import Saved

IMAGES = (".png", ".svg", ".pdf")
_DATA = (".html", ".npy", ".csv", ".json")
SUFFIXES = ", ".join((*IMAGES, *_DATA[:-1])) + f" or {_DATA[-1]}"


def add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON alone")
    group.add_argument("--save", type=Path, metavar="RUN.heed", help="keep it all in one file")
    options.add_export_option(group, f"write {SUFFIXES}")
    add_token_choice(group)
    drawing.add_figure_options(parser)


def add_token_choice(group: "argparse._ActionsContainer") -> None:
    group.add_argument(
        "--for-tokens", metavar="K,…", help="ask about these answer tokens alone, as 0,4-6"
    )


def chosen_tokens(args: argparse.Namespace, run: "Run | None" = None) -> tuple[int, ...]:
    """With no run, for answers that are still to be written."""
    chosen: set[int] = set()
    count = len(run.predictions) if run else args.max_tokens
    for part in args.for_tokens.split(",") if args.for_tokens is not None else ():
        found = re.fullmatch(r"\s*(\d{1,6})(?:-(\d{1,6}))?\s*", part)
        tokens = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not tokens or tokens[-1] >= count:
            raise InputError(
                f"--for-tokens takes answer tokens from 0 to {count - 1}, such as "
                f"0,4-6; “{part}” is not that."
            )
        chosen.update(tokens)
    return tuple(sorted(chosen))


def check_outputs(args: argparse.Namespace, comparison: bool) -> None:
    """Refuse a bad path or view before the work is done, not after."""
    view, _ = drawing.parse_view(args.view, comparison)
    if args.save:
        check_place(args.save)
    for path in args.export:
        check_export(path, args)
        suffix = path.suffix.lower()
        if suffix in IMAGES:
            drawing.check_measured(args, view)
        draws_steering = suffix in IMAGES and view == "steering"
        if "no_steer" not in args:
            if draws_steering:
                raise InputError(f"{path} would show steering, which `heedmap run` measures.")
        elif args.no_steer and (suffix == ".csv" or draws_steering):
            raise InputError(f"{path} would hold the steering, so it cannot go with --no-steer.")


def check_against_run(args: argparse.Namespace, run: "Run") -> None:
    """Refuse a token or a head that is not there as soon as the answer is, before the long part."""
    if args.cell or any(path.suffix.lower() in IMAGES for path in args.export):
        drawing.check_choices(args, run)


def check_export(path: Path, args: argparse.Namespace, without: Collection[str] = ()) -> None:
    *others, last = allowed = [each for each in (*IMAGES, *_DATA) if each not in without]
    if path.suffix.lower() not in allowed:
        raise InputError(
            f"Cannot export {path}: the name must end in {', '.join(others)} or {last}."
        )
    check_place(path)
    if path.suffix.lower() in IMAGES:
        drawing.paper(args)


def write_outputs(
    result: "library.Run | library.Comparison", args: argparse.Namespace, reporter: Reporter
) -> None:
    """Write the saved run and the exports.

    The saved run goes first, so that a failed export does not cost the measurements.
    """
    from heedmap.storage.saved import save

    if args.save:
        save(result.record, args.save, reporter)
        reporter.notice(f"Saved {args.save}")
    for path in args.export:
        export(result.record, path, args, reporter)


def export(subject: "Saved", path: Path, args: argparse.Namespace, reporter: Reporter) -> None:
    from heedmap.api.exports import Export
    from heedmap.runs.run import Run

    chosen = chosen_tokens(
        args, subject if isinstance(subject, Run) else getattr(subject, args.side)
    )
    if path.suffix.lower() in IMAGES:
        drawing.draw(subject, path, args, chosen)
    else:
        Export(subject, chosen, "ab".index(args.side)).write(path, reporter)
    reporter.notice(f"Wrote {path}")


def check_place(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
    if not os.access(path.parent, os.W_OK):
        raise HeedmapError(f"Cannot write {path}: its folder is read-only. Choose another place.")
