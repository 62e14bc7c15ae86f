"""`heedmap why`: `run`, with the causes of the answer in place of steering."""

import argparse

from heedmap.cli import run

main = run.main


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run.add_arguments(parser, "why")
