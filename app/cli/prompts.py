"""Where a command's prompts come from: an argument, a text file, messages, or a file of many."""

from __future__ import annotations

import argparse
import sys
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec

from app import recovery
from app.cli import options
from app.errors import InputError
from app.progress import Reporter
from app.text.conversation import Message
from app.text.wording import printable

if TYPE_CHECKING:
    from app.runs.model import Model
    from app.runs.run import Request, Run

_SomeMessages = Annotated[tuple[Message, ...], msgspec.Meta(min_length=1)]
_Parsed = TypeVar("_Parsed")
LARGEST_PROMPTS_FILE = 2**28


class _PromptLine(msgspec.Struct):
    """A line of --prompts. What it leaves out comes from the command's own options."""

    prompt: str | None = None
    messages: _SomeMessages | None = None
    answer: str | None = None
    versus: str | None = None
    raw: bool | None = None
    system: str | None = None
    for_tokens: list[int] | None = None


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_prompt_argument(parser)
    add = parser.add_argument
    add("--messages", metavar="FILE", help="in place of PROMPT: a JSON list of role and content")
    add("--prompts", metavar="FILE", help="JSON Lines, each with a prompt or messages")


def read_messages(path: str, args: argparse.Namespace, reporter: Reporter) -> tuple[Message, ...]:
    from app.text.files import read_text_file

    text = read_text_file(path, reporter, args.encoding)
    fault = f"{path} must be a JSON list of messages, each with a role and its content"
    return _parse(text, _SomeMessages, fault)


def answer_each(
    args: argparse.Namespace,
    reporter: Reporter,
    work: Callable[[Model, Request, argparse.Namespace], Run],
    show: Callable[[Run, argparse.Namespace], None],
    check: Callable[[Request, argparse.Namespace], None] = lambda request, args: None,
) -> int:
    """Does the work for the one prompt, or for each line of --prompts. Returns the exit code.

    Each step gets the options with that line's own in their place. `check` needs no model.
    """
    from app.cli.fallback import with_model

    sources = args.prompt, args.prompt_file, args.messages, args.prompts
    if sum(source is not None for source in sources) != 1:
        raise InputError("Give either a PROMPT or --prompt-file, --messages or --prompts.")
    if args.prompts is not None:
        return _answer_lines(args, reporter, work, show, check)
    if args.messages is None:
        request = options.request_for(options.prompt_text(args, reporter), args, reporter)
    else:
        request = options.request_for(read_messages(args.messages, args, reporter), args, reporter)
    check(request, args)
    chosen, known = options.model_options(args), [request.conversation]
    show(with_model(chosen, known, lambda model: work(model, request, args), reporter), args)
    return 0


def _answer_lines(
    args: argparse.Namespace,
    reporter: Reporter,
    work: Callable[[Model, Request, argparse.Namespace], Run],
    show: Callable[[Run, argparse.Namespace], None],
    check: Callable[[Request, argparse.Namespace], None],
) -> int:
    from app.cli.fallback import with_model
    from app.cli.terminal import print_json
    from app.text.files import read_text_file

    if args.save or args.export:
        raise InputError("--save and --export hold one run, so they cannot go with --prompts.")
    options.request_for("any", args, reporter)  # a slip in an option is no fault of a line
    text = read_text_file(args.prompts, reporter, args.encoding, LARGEST_PROMPTS_FILE)
    # Kept outside the work, so that after a GPU's failure it goes on where it was.
    waiting = deque((at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip())
    if not waiting:
        raise InputError(f"{args.prompts} holds no prompts. Give one JSON object a line.")
    # A process that lost its GPU has printed some lines already.
    printed, failed = recovery.left("lines") or (0, False)
    while waiting and waiting[0][0] <= printed:
        waiting.popleft()

    def answer_all(model: Model) -> None:
        nonlocal failed
        while waiting:
            number, line = waiting[0]
            try:
                request, own = _read_line(line, args, reporter)
                check(request, own)
                if not args.json:
                    print(f"\nLine {number}: {printable(request.conversation.text)}")
                show(work(model, request, own), own)
            except InputError as error:
                failed = True
                print(f"heedmap: line {number}: {printable(str(error))}", file=sys.stderr)
                if args.json:
                    print_json({"format": 1, "line": number, "error": str(error)})
            waiting.popleft()
            sys.stdout.flush()
            recovery.leave("lines", (number, failed))

    with_model(options.model_options(args), [], answer_all, reporter)
    return 2 if failed else 0


def _read_line(
    text: str, args: argparse.Namespace, reporter: Reporter
) -> tuple[Request, argparse.Namespace]:
    line = _parse(text, _PromptLine, "A line must be a JSON object with a prompt or messages")
    if (line.prompt is None) == (line.messages is None):
        raise InputError("A line must have either a prompt or messages.")
    own = msgspec.structs.asdict(line)
    own["for_tokens"] = ",".join(map(str, line.for_tokens)) if line.for_tokens else None
    args = argparse.Namespace(**vars(args) | {k: v for k, v in own.items() if v is not None})
    return options.request_for(line.messages or line.prompt or "", args, reporter), args


def _parse(text: str, kind: type[_Parsed], fault: str) -> _Parsed:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{fault}: {error}.") from error
