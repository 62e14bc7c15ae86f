"""`heedmap why`: `run`, with the causes of the answer in place of steering."""

import argparse

from heedmap.cli import run, study
from heedmap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run.add_arguments(parser, "why")


def main(args: argparse.Namespace) -> int:
    if args.ablate and not args.mean:
        raise InputError("--ablate is for a table of prompts. Add --prompts FILE --heads --mean.")
    if not args.mean:
        return run.main(args)
    if args.prompts is None or args.prompt or args.prompt_file or args.messages:
        raise InputError("--mean is over a table of prompts. Give it as --prompts FILE, alone.")
    return study.main(args, args.prompts, patches=False)
