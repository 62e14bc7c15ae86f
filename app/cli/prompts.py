"""Where a command's prompts come from: an argument, a text file, messages, or a file of many."""

from __future__ import annotations

import argparse
import json
import sys
from collections import deque
from collections.abc import Callable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec

from heedmap import recovery
from heedmap.cli import options
from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.text.conversation import Message
from heedmap.text.wording import printable, quoted

if TYPE_CHECKING:
    from heedmap.runs.model import Model
    from heedmap.runs.run import Request, Run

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
    from heedmap.text.files import read_text_file

    text = read_text_file(path, reporter, args.encoding)
    fault = (
        f"{path} must be a JSON list of messages, each with a role (system, user or assistant) "
        "and its content as text"
    )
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
    from heedmap.cli.fallback import with_model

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
    from heedmap.cli.fallback import with_model
    from heedmap.cli.terminal import print_json
    from heedmap.text.files import read_text_file

    if args.save or args.export:
        raise InputError("--save and --export hold one run, so they cannot go with --prompts.")
    options.request_for("any", args, reporter)  # a slip in an option is no fault of a line
    text = read_text_file(args.prompts, reporter, args.encoding, LARGEST_PROMPTS_FILE)
    # Kept outside the work, so that after a GPU's failure it goes on where it was.
    waiting = deque((at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip())
    if not waiting:
        raise InputError(f"{args.prompts} holds no prompts. Give one JSON object a line.")
    if len(waiting) > 1 and _is_one_value(text):
        raise InputError(
            f"{args.prompts} is one JSON value over many lines. Give one JSON object a line, "
            "with no brackets around them and no commas between."
        )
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
    known = _PromptLine.__struct_fields__
    for name in sorted(json.loads(text).keys() - set(known)):
        for meant in get_close_matches(name.lower(), known, 1, 0.8):
            reporter.notice(f"The field “{name}” is ignored. You may mean “{meant}”.")
    own = msgspec.structs.asdict(line)
    own["for_tokens"] = ",".join(map(str, line.for_tokens)) if line.for_tokens else None
    args = argparse.Namespace(**vars(args) | {k: v for k, v in own.items() if v is not None})
    return options.request_for(line.messages or line.prompt or "", args, reporter), args


def _is_one_value(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _parse(text: str, kind: type[_Parsed], fault: str) -> _Parsed:
    """The standard library's parser says where a slip is by its line, and not by its byte."""
    try:
        return msgspec.convert(json.loads(text), kind)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        slip = error.msg.removesuffix(" at")
        rest = text[error.pos :].partition("\n")[0]
        found = f", before {quoted(rest, 24)}" if rest else ""
        raise InputError(f"{fault}: {slip} at {line}column {error.colno}{found}.") from error
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"{fault}: {error}.") from error
