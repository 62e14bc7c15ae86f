"""How the set-up talks and runs its steps. Standard input and output are left to Heedmap."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

Command = Sequence[str | Path]
STANDARD_ERROR = 2

_LOG_SECONDS = 10  # between lines of progress, where there is no terminal to redraw
_LINES_OF_A_FAILURE = 30
# What pip prints as it works, and how it is passed on.
_STAGES = {
    r"Collecting ([\w.-]+).*": r"finding \1",
    r"\s*(?:Downloading|Using cached) (\w+)\S*\.whl (\(.*\))": r"fetching \1 \2",
    r"Installing collected packages.*": "unpacking",
}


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


def succeeds_briefly(command: Command, description: str) -> bool:
    """Shows one line of progress in place of the command's log, and the log's end if it fails."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError as error:
            say(f"{command[0]}: {error.strerror}")
            return False
        with process:
            _follow(process, Path(log.name), description)
        if process.returncode:
            say("\n".join(_lines(Path(log.name))[-_LINES_OF_A_FAILURE:]))
    return process.returncode == 0


def stage_of(lines: Sequence[str]) -> str:
    for line in reversed(lines):
        for pattern, stage in _STAGES.items():
            if found := re.fullmatch(pattern, line):
                return found.expand(stage)
    return "working"


def _follow(process: "subprocess.Popen[bytes]", log: Path, description: str) -> None:
    redraws, width = sys.stderr.isatty(), shutil.get_terminal_size().columns - 1
    started = logged = time.monotonic()
    while process.poll() is None:
        time.sleep(0.1)
        now = time.monotonic()
        line = f"{description}, {now - started:.0f} s: {stage_of(_lines(log))}"
        if redraws:
            print(f"\r{line:<{width}.{width}}", end="\r", file=sys.stderr, flush=True)
        elif now - logged >= _LOG_SECONDS:
            logged = now
            say(line)
    if redraws:
        print(" " * width, end="\r", file=sys.stderr, flush=True)


def _lines(log: Path) -> list[str]:
    return log.read_text(encoding="utf-8", errors="replace").splitlines()


def run_step(command: Command, description: str, briefly: bool = True) -> None:
    if not (succeeds_briefly(command, description) if briefly else succeeds(command)):
        raise SetupError(
            f"{description} failed; the cause is above. Once it is fixed, run the same command "
            "again."
        )
