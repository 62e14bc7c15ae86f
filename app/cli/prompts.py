"""Where a command's prompts come from: an argument, a text file, messages, or a file of many."""

from __future__ import annotations

import argparse
import json
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from heedmap import recovery
from heedmap.cli import options
from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter
from heedmap.text import chat_files
from heedmap.text.conversation import Conversation
from heedmap.text.wording import printable

if TYPE_CHECKING:
    from heedmap.runs.model import Model
    from heedmap.runs.run import Request, Run

LARGEST_PROMPTS_FILE = 2**28
_DRAFTED_AT_ONCE = 32


class _PromptLine(msgspec.Struct):
    """A line of --prompts. What it leaves out comes from the command's own options."""

    prompt: str | None = None
    answer: str | None = None
    versus: str | None = None
    raw: bool | None = None
    thinking: bool | None = None
    system: str | None = None
    for_tokens: list[int] | None = None


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_prompt_argument(parser)
    parser.set_defaults(draft=())
    add = parser.add_argument
    add(
        "--messages",
        metavar="FILE",
        help="in place of PROMPT: a conversation or a request, as JSON",
    )
    add("--prompts", metavar="FILE", help="JSON Lines or a list; each has a prompt or messages")


def read_messages(path: str, args: argparse.Namespace, reporter: Reporter) -> Conversation:
    from heedmap.text.files import read_text_file

    return chat_files.parse_conversation(
        read_text_file(path, reporter, args.encoding), path, reporter
    )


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
    from heedmap.runs.fresh import draft_answers
    from heedmap.text.files import read_text_file

    if args.save or args.export:
        raise InputError("--save and --export hold one run, so they cannot go with --prompts.")
    options.request_for("any", args, reporter)  # a slip in an option is no fault of a line
    text = read_text_file(args.prompts, reporter, args.encoding, LARGEST_PROMPTS_FILE)
    # Kept outside the work, so that after a GPU's failure it goes on where it was.
    waiting = deque(_numbered_lines(text))
    if not waiting:
        raise InputError(f"{args.prompts} holds no prompts. Give one JSON object a line.")
    # A process that lost its GPU has printed some lines already.
    printed, failed = recovery.left("lines") or (0, False)
    while waiting and waiting[0][0] <= printed:
        waiting.popleft()

    def answer_all(model: Model) -> None:
        nonlocal failed
        drafts: dict[Request, tuple[int, ...]] = {}
        lengths: list[int] = []
        drafted_to = 0
        while waiting:
            number, line = waiting[0]
            if lengths and number > drafted_to:
                group = list(islice(waiting, _DRAFTED_AT_ONCE))
                drafted_to, usual = group[-1][0], sum(lengths) // len(lengths)
                drafts = draft_answers(model, list(_requests(group, args)), usual, reporter)
            try:
                request, own = _read_line(line, args, reporter)
                own.draft = drafts.get(request, ())
                check(request, own)
                if not args.json:
                    print(f"\nLine {number}: {printable(request.conversation.text)}")
                run = work(model, request, own)
                lengths.append(len(run.predictions))
                show(run, own)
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


def _requests(lines: list[tuple[int, str]], args: argparse.Namespace) -> Iterator[Request]:
    """Of those that can be read. Notices and errors wait for each line's own turn."""
    for _, line in lines:
        with suppress(InputError):
            yield _read_line(line, args, SILENT)[0]


def _numbered_lines(text: str) -> list[tuple[int, str]]:
    """Each is parsed in its turn, so that a slip in one stops no other. A list's entries count as
    its lines.
    """
    if chat_files.is_json(text):
        records = (record for _, record in chat_files.parse_records(text, ""))
        return list(enumerate(map(json.dumps, records), 1))
    return [(at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip()]


def _read_line(
    text: str, args: argparse.Namespace, reporter: Reporter
) -> tuple[Request, argparse.Namespace]:
    value = chat_files.parse_json(text)
    fields = {"messages": value} if isinstance(value, list) else value
    try:
        line = msgspec.convert(fields, _PromptLine)
    except msgspec.ValidationError as error:
        raise InputError(
            f"A line must be a JSON object with a prompt or messages: {error}."
        ) from error
    known = (*_PromptLine.__struct_fields__, *chat_files.MESSAGE_LISTS, "tools")
    for name in sorted(fields.keys() - set(known)):
        for meant in get_close_matches(name.lower(), known, 1, 0.8):
            reporter.notice(f"The field “{name}” is ignored. You may mean “{meant}”.")
    if (line.prompt is None) == all(fields.get(name) is None for name in chat_files.MESSAGE_LISTS):
        raise InputError("A line must have either a prompt or messages.")
    own = msgspec.structs.asdict(line)
    own["for_tokens"] = ",".join(map(str, line.for_tokens)) if line.for_tokens else None
    args = argparse.Namespace(**vars(args) | {k: v for k, v in own.items() if v is not None})
    body = {name: given for name, given in fields.items() if name not in own}
    if line.prompt is not None:
        body["messages"] = [{"role": "user", "content": line.prompt}]
    return options.request_for(chat_files.read_messages(body, reporter), args, reporter), args
