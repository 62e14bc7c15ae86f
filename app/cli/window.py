"""`heedmap` with no command: the window."""

import argparse
from difflib import get_close_matches
from pathlib import Path

from heedmap.cli import options
from heedmap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, metavar="RUN.heed", help="a saved run to open")
    parser.add_argument("--prompt", metavar="TEXT", help="start with this prompt")
    options.add_template_options(parser)
    options.add_model_options(parser)


def main(args: argparse.Namespace) -> int:
    from heedmap.cli.main import COMMANDS
    from heedmap.ui.platform_check import require_display

    if args.run and not args.run.is_file():
        meant = get_close_matches(str(args.run), COMMANDS, 1)
        hint = f"Did you mean `heedmap {meant[0]}`?" if meant else "For a prompt, use --prompt."
        raise InputError(f"{args.run} is neither a command nor a saved run. {hint}")
    if args.run and args.prompt is not None:
        raise InputError("Give either a saved run or --prompt, not both.")
    require_display()

    from heedmap.ui.application import StartOptions, launch

    given = {"name": args.model, "backend": args.backend, "precision": args.precision}
    model = {field: value for field, value in given.items() if value is not None}
    tokens = {"start_token": args.start_token, "special_tokens": args.special_tokens}
    return launch(StartOptions(args.run, args.prompt, args.raw, args.system, model, **tokens))
