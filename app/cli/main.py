"""The `heedmap` command: finds the subcommand, and turns errors into messages."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NoReturn

from heedmap import __version__, recovery
from heedmap.cli import supervisor
from heedmap.cli.destinations import check_destinations, destinations
from heedmap.cli.streams import outliving_readers, prepare_streams
from heedmap.errors import DeviceError, HeedmapError, InputError
from heedmap.signals import Terminated, die_of, unwind_on_signals
from heedmap.text.wording import printable

# Each is a module here with add_arguments(parser) and main(args).
COMMANDS = {
    "why": "find the words of a prompt that caused its answer",
    "run": "answer a prompt, with attention and steering, in the terminal",
    "compare": "compare two wordings, or two models",
    "try": "try each wording on each of many inputs",
    "export": "draw a saved run, or write its data",
    "train": "train a small model, or fine-tune one",
    "tax": "show what q8 and q4 change",
    "race": "measure speed beside transformers",
    "doctor": "check adapters, libraries, the cache and every kernel",
}
# Only for the command's own process: a program that imports Heedmap keeps its own settings.
_HUB_DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
}


class _StoreLast(argparse.Action):
    """As argparse's own, but a value that is overridden gets a notice."""

    _given = False

    def __call__(
        self, parser: object, args: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if flag and self._given:
            _say(f"{flag} is given more than once. The last one counts: {value}")
        self._given = True
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, **settings)
        self.register("action", None, _StoreLast)

    def error(self, message: str) -> NoReturn:
        """One line, where argparse would first print a screen of usage."""
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code.

    Without `argv`, this is the process's own command, and takes charge of its signals.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    prepare_streams()
    try:
        if argv is None:
            for name, value in _HUB_DEFAULTS.items():
                os.environ.setdefault(name, value)
            if not supervisor.join_supervisor() and supervisor.may_use_gpu(arguments):
                return supervisor.supervise()
            unwind_on_signals()
        status = _dispatch(arguments)
        sys.stdout.flush()
    except HeedmapError as error:
        return _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except Terminated as signalled:
        return die_of(signalled.number)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Silence the flush at exit too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MemoryError:
        return _fail("Out of memory. Try a shorter prompt or a smaller model.", 1)
    except Exception as error:
        if os.environ.get("HEEDMAP_DEBUG"):
            raise
        return _fail(f"{type(error).__name__}: {error}. HEEDMAP_DEBUG=1 shows where.", 1)
    return status or 0


def _dispatch(arguments: list[str]) -> int | None:
    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "window"
    command = import_module(f"heedmap.cli.{name}")
    parser = _window_parser() if name == "window" else _command_parser(name)
    command.add_arguments(parser)
    # Intermixed parsing lets options stand between two prompts, but forgets what -- means.
    parse = parser.parse_args if "--" in arguments else parser.parse_intermixed_args
    args = parse(arguments)
    check_destinations(args)
    if name != "window" and (adapter := recovery.lost_adapter()):
        _leave_the_gpu(name, args, adapter)
    with outliving_readers() if destinations(args) else nullcontext():
        status: int | None = command.main(args)
    return status


def _leave_the_gpu(name: str, args: argparse.Namespace, adapter: str) -> None:
    """This process takes over from one that lost its GPU. A named back end is never replaced."""
    loss = recovery.loss_message(adapter)
    if name == "doctor" or args.backend == "wgsl":
        raise DeviceError(f"{loss} Update the driver, or use --backend cpu.")
    _say(f"{loss} The work goes on, on the CPU.")
    args.backend = "cpu"
    if "model" in args and args.model is None:  # The default depends on the back end.
        args.model = (recovery.left("model") or {}).get("name")


def _command_parser(name: str) -> argparse.ArgumentParser:
    summary = COMMANDS[name]
    return _Parser(f"heedmap {name}", description=f"{summary.capitalize()}.")


def _window_parser() -> argparse.ArgumentParser:
    listed = "\n".join(f"  heedmap {name:<9}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        "heedmap",
        description="See what a small language model reads, and which words steer its answer.\n"
        "With no command, the window opens.",
        epilog=f"commands, each with its own --help:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"heedmap {__version__}")
    return parser


def _fail(message: str, status: int) -> int:
    _say(f"heedmap: {message}")
    return status


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
