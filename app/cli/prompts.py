"""Where a command's prompts come from: an argument, a text file, messages, or a file of many."""

from __future__ import annotations

import argparse
import json
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from heedmap import recovery
from heedmap.cli import options
from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter
from heedmap.text import chat_files
from heedmap.text.conversation import Conversation
from heedmap.text.wording import printable

if TYPE_CHECKING:
    from heedmap.api.results import Run
    from heedmap.runs.model import Model
    from heedmap.runs.prompts import PromptOptions
    from heedmap.runs.run import Request

_DRAFTED_AT_ONCE = 32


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
    from heedmap.api.terminal import print_json
    from heedmap.cli.fallback import with_model
    from heedmap.runs.fresh import draft_answers
    from heedmap.runs.prompts import LARGEST_FILE
    from heedmap.text.files import read_text_file

    if args.save or args.export:
        raise InputError("--save and --export hold one run, so they cannot go with --prompts.")
    usual = options.prompt_options(args, reporter)  # a slip in an option is no fault of a line
    text = read_text_file(args.prompts, reporter, args.encoding, LARGEST_FILE)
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
                drafted_to, length = group[-1][0], sum(lengths) // len(lengths)
                drafts = draft_answers(model, list(_requests(group, usual)), length, reporter)
            try:
                prompt = usual.read_row(chat_files.parse_json(line), reporter)
                request, own = prompt.request, argparse.Namespace(**vars(args))
                own.versus, own.draft = prompt.versus, drafts.get(request, ())
                own.for_tokens = ",".join(map(str, prompt.tokens)) or args.for_tokens
                check(request, own)
                if not args.json:
                    print(f"\nLine {number}: {printable(request.conversation.text)}")
                run = work(model, request, own)
                lengths.append(len(run.logprobs))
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


def _requests(lines: list[tuple[int, str]], usual: PromptOptions) -> Iterator[Request]:
    """Of those that can be read. Notices and errors wait for each line's own turn."""
    for _, line in lines:
        with suppress(InputError):
            yield usual.read_row(chat_files.parse_json(line), SILENT).request


def _numbered_lines(text: str) -> list[tuple[int, str]]:
    """Each is parsed in its turn, so that a slip in one stops no other. A list's entries count as
    its lines.
    """
    if chat_files.is_json(text):
        records = (record for _, record in chat_files.parse_records(text, ""))
        return list(enumerate(map(json.dumps, records), 1))
    return [(at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip()]
