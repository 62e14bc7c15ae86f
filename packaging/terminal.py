"""How the set-up talks and runs its steps. Standard input and output are left to Heedmap."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

Command = Sequence[str | Path]
STANDARD_ERROR = 2


class SetupError(Exception):
    """The message names the step that failed, and the way out."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def agrees(question: str) -> bool:
    print(f"{question} [Y/n] ", end="", file=sys.stderr, flush=True)
    reply = sys.stdin.readline()  # Empty only at the end of input, which is no consent.
    return bool(reply) and reply.strip().lower() in ("", "y", "yes")


def succeeds(command: Command, quietly: bool = False) -> bool:
    output = subprocess.DEVNULL if quietly else STANDARD_ERROR
    try:
        return subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) == 0
    except OSError:
        return False


def run_step(command: Command, description: str) -> None:
    if not succeeds(command):
        raise SetupError(
            f"{description} failed; the cause is above. Once it is fixed, run the same command "
            "again."
        )
