"""Options that several commands share, and the values that they stand for."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.text.conversation import Conversation, Message
from heedmap.text.reasoning import DEFAULT_MAX_REASONING

if TYPE_CHECKING:
    from heedmap.runs.model import ModelOptions
    from heedmap.runs.prompts import PromptOptions
    from heedmap.runs.run import Request


BACKENDS = ("auto", "wgsl", "cpu", "numpy")
PRECISIONS = ("full", "q8", "q4")


def add_model_options(parser: argparse.ArgumentParser, precision: bool = True) -> None:
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model",
        metavar="ID_OR_FOLDER",
        help="a hub name, a folder, a GGUF file, or tiny "
        "(default: Qwen2.5-0.5B on a GPU, SmolLM2-135M on a CPU)",
    )
    add_backend_option(group)
    if precision:
        group.add_argument(
            "--precision", choices=PRECISIONS, help="how weights are kept (default: full)"
        )


def add_backend_option(group: "argparse._ActionsContainer") -> None:
    group.add_argument(
        "--backend",
        choices=BACKENDS,
        help="auto, the default, takes wgsl on a GPU and cpu otherwise; numpy is the reference",
    )


def model_options(args: argparse.Namespace) -> "ModelOptions":
    from heedmap.runs.model import ModelOptions

    precision: Any = getattr(args, "precision", None) or "full"
    return ModelOptions(args.model, args.backend or "auto", precision)


def add_prompt_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", metavar="PROMPT")
    parser.add_argument("--prompt-file", metavar="FILE", help="in place of PROMPT; - is stdin")
    add_encoding_option(parser)


def add_encoding_option(parser: argparse.ArgumentParser) -> None:
    hint = "of text files, such as cp1251 or gbk (default: Unicode, else Windows-1252)"
    parser.add_argument("--encoding", metavar="NAME", help=hint)


def prompt_text(args: argparse.Namespace, reporter: Reporter) -> str:
    from heedmap.text.files import read_prompt_file

    if (args.prompt is None) == (args.prompt_file is None):
        raise InputError("Give either a PROMPT or --prompt-file FILE.")
    return (
        str(args.prompt)
        if args.prompt_file is None
        else read_prompt_file(args.prompt_file, reporter, args.encoding)
    )


def add_template_options(group: "argparse._ActionsContainer") -> None:
    add = group.add_argument
    add("--raw", action="store_true", help="plain completion, with no chat template")
    add("--system", metavar="TEXT", help="another system prompt; it is measured too")
    add("--start-token", action="store_true", help="open a raw prompt with the start token")
    add("--special-tokens", action="store_true", help="read those typed in a raw prompt as tokens")


def conversation_for(messages: tuple[Message, ...], args: argparse.Namespace) -> Conversation:
    return _template_options(args).conversation(messages)


def _template_options(args: argparse.Namespace) -> "PromptOptions":
    from heedmap.runs.prompts import PromptOptions

    return PromptOptions(args.model, args.system, args.raw, args.start_token, args.special_tokens)


def add_length_option(group: "argparse._ActionsContainer") -> None:
    group.add_argument("--max-tokens", type=int, default=48, metavar="N", help="default: 48")


def check_length(args: argparse.Namespace) -> None:
    if args.max_tokens < 1:
        raise InputError("--max-tokens must be 1 or more.")


def add_export_option(group: "argparse._ActionsContainer", kinds: str) -> None:
    hint = f"{kinds}; may repeat"
    group.add_argument("--export", type=Path, action="append", default=[], metavar="OUT", help=hint)


def add_request_options(parser: argparse.ArgumentParser, takes_answer: bool = True) -> None:
    group = parser.add_argument_group("answer")
    add_template_options(group)
    group.add_argument("--tools", metavar="FILE", help="a JSON list of tools' definitions")
    group.add_argument("--thinking", action="store_true", help="let the model reason first")
    add_length_option(group)
    group.add_argument(
        "--max-reasoning",
        type=int,
        default=DEFAULT_MAX_REASONING,
        metavar="N",
        help=f"tokens of reasoning, beside the answer's (default: {DEFAULT_MAX_REASONING})",
    )
    parser.set_defaults(answer=None)
    if takes_answer:
        group.add_argument("--answer", metavar="TEXT", help="explain this text; generate nothing")
    group.add_argument("--knock-out", metavar="L.H,…", help="run with these heads off, as 9.6,9.9")
    group = parser.add_argument_group("sampling", "By default the likeliest token is taken.")
    group.add_argument("--temperature", type=float, metavar="T", help="1 with --top-k or --top-p")
    group.add_argument("--top-k", type=int, default=0, metavar="K")
    group.add_argument("--top-p", type=float, default=1.0, metavar="P")
    group.add_argument("--repetition-penalty", type=float, default=1.0, metavar="R")
    group.add_argument("--no-repeat-ngram", type=int, default=0, metavar="N")
    group.add_argument("--seed", type=int, default=0, metavar="N")


def request_for(
    prompt: str | Conversation, args: argparse.Namespace, reporter: Reporter
) -> "Request":
    return prompt_options(args, reporter).request(prompt, reporter)


def prompt_options(
    args: argparse.Namespace, reporter: Reporter, for_tokens: tuple[int, ...] = ()
) -> "PromptOptions":
    from heedmap.runs.prompts import SAMPLING, sampling_for

    check_length(args)
    heads = frozenset(map(_head, args.knock_out.split(",") if args.knock_out is not None else ()))
    return replace(
        _template_options(args),
        thinking=args.thinking,
        tools=None if args.tools is None else _read_tools(args.tools, args.encoding, reporter),
        max_tokens=args.max_tokens,
        max_reasoning=args.max_reasoning,
        answer=args.answer,
        sampling=sampling_for(**{name: getattr(args, name) for name in SAMPLING}),
        heads_off=heads,
        versus=getattr(args, "versus", None),
        for_tokens=for_tokens,
    )


def _read_tools(path: str, encoding: str | None, reporter: Reporter) -> tuple[Message, ...]:
    from heedmap.text.chat_files import parse_tools
    from heedmap.text.files import read_text_file

    return parse_tools(read_text_file(path, reporter, encoding), path)


def _head(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,6})\.(\d{1,6})\s*", text)):
        raise InputError(f"--knock-out takes layer.head, such as 9.6,9.9; “{text}” is not that.")
    return int(found[1]), int(found[2])
