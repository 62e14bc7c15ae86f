"""The options that ask for measurements, and making the measurements that they ask for."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from heedmap.errors import InputError

if TYPE_CHECKING:
    import heedmap as library
    from heedmap.runs.measurement import Measurement
    from heedmap.runs.model import Model
    from heedmap.runs.run import Run
    from heedmap.text.conversation import Conversation


class _Deep(argparse.Action):
    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "--deep is gone. Use `heedmap why`, which takes repeats, neighbouring words and "
            "whole sentences away together."
        )


def add_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("measurements").add_argument
    parser.set_defaults(command=command, versus=None, patch=False, phrase=[], without=[], swap=[])

    def switch(name: str, hint: str) -> None:
        add(name, action="store_true", help=hint)

    def repeated(name: str, hint: str, **how: Any) -> None:
        add(name, action="append", default=[], help=f"{hint}; may repeat", **how)

    if command == "why":
        add(
            "--versus", metavar="TEXT", help="the answer's rival: why the answer, rather than this?"
        )
        add(
            "--check", metavar="N|all", help="words to rerun, the most relevant first (default: 10)"
        )
        switch("--no-instructions", "skip the report on the system prompt's sentences")
        switch("--heads", "measure every head's signed effect, direct share and role")
        switch("--mean", "with --prompts and --heads: give each head's mean over all the prompts")
        hint = "with --mean: what a head's output is set to, when it is knocked out (default: zero)"
        add("--ablate", choices=("zero", "mean"), help=hint)
    else:
        switch("--no-steer", "skip steering")
        hint = "the unit that is removed (default: words, and past 100 words sentences first)"
        add("--by", choices=("word", "sentence", "token"), help=hint)
        switch("--heads", "measure every head's effect and role")
    switch("--hide", "hide words from attention in place of deleting them")
    switch("--roles", "score every head's role alone")
    switch("--layers", "read the answer after each layer")
    add("--deep", action=_Deep, nargs=0, help=argparse.SUPPRESS)
    if command == "run":
        repeated("--phrase", "also remove it", metavar="TEXT")
        repeated("--without", "answer afresh without it", metavar="TEXT")
        repeated(
            "--swap", "answer afresh with NEW in place of OLD", nargs=2, metavar=("OLD", "NEW")
        )
    if command == "compare":
        switch("--patch", "rerun B with each of A's activations in its place")
        add("--versus", metavar="TEXT", help="the rival of A's answer, for --patch (default: B's)")


def check_options(args: argparse.Namespace, conversation: Conversation) -> None:
    """Refuse a slip before any work is done."""
    from heedmap.attention.cell import parse_cell
    from heedmap.explain.parts import require_in_prompt
    from heedmap.explain.why import EMPTY_RIVAL

    if args.command == "why":
        _words_to_check(args.check)
    elif args.no_steer and (args.hide or args.phrase):
        name = "--hide" if args.hide else "--phrase"
        raise InputError(f"{name} measures steering, so it cannot go with --no-steer.")
    if args.versus == "":
        raise InputError(EMPTY_RIVAL)
    if args.command == "compare" and args.versus is not None and not args.patch:
        raise InputError("--versus sets the margin that --patch reads, so it needs that too.")
    if args.cell is not None:
        parse_cell(args.cell)
    for text in (*args.phrase, *args.without, *(old for old, _ in args.swap)):
        require_in_prompt(conversation, text)


def measure_asked(model: Model, run: library.Run, args: argparse.Namespace) -> None:
    if args.command == "why":
        run.why(
            tokens=run.chosen,
            versus=args.versus,
            check=_words_to_check(args.check),
            hide=args.hide,
            instructions=not args.no_instructions,
            heads=args.heads,
        )
    elif not args.no_steer:
        run.steer(by=args.by, hide=args.hide, phrases=args.phrase, tokens=run.chosen)
    margins = partial(_margins, differentiable=model.engine.config.is_differentiable)
    for step in (margins, _heads_and_layers, _what_ifs):
        for measurement in list(step(args, run.record)):
            run.measure(measurement)


def _margins(
    args: argparse.Namespace, run: Run, differentiable: bool
) -> Iterator[Measurement[Any]]:
    """Those that a figure needs."""
    from heedmap.explain.circuits.direct import SplitMargin
    from heedmap.explain.circuits.mattered import WeighAttention
    from heedmap.explain.why import newest_finding

    if finding := newest_finding(run):
        asked = finding.subject.tokens, finding.subject.versus
        if args.by_direct or (differentiable and (args.layers or args.view == "layers")):
            yield SplitMargin(*asked)
        if args.by_gradient:
            yield WeighAttention(*asked)


def _heads_and_layers(args: argparse.Namespace, run: Run) -> Iterator[Measurement[Any]]:
    from heedmap.attention.cell import parse_cell
    from heedmap.explain.circuits.inspection import InspectCell
    from heedmap.explain.heads import HEADS, ROLES
    from heedmap.explain.lens import LENS

    knocks_out = args.heads and args.command != "why"
    if knocks_out:
        yield HEADS
    if args.roles or knocks_out:
        yield ROLES
    if args.layers or args.view in ("layers", "lens"):
        yield LENS
    if args.cell is not None:
        yield InspectCell(parse_cell(args.cell))


def _what_ifs(args: argparse.Namespace, run: Run) -> Iterator[Measurement[Any]]:
    from heedmap.explain.parts import Parts
    from heedmap.explain.what_if import WhatIf

    yield from (WhatIf.without(Parts(run).find(text)) for text in args.without)
    yield from (WhatIf.swapping(Parts(run).find(old), new) for old, new in args.swap)
    if args.command == "run" and run.request.heads_off and run.stop != "given":
        yield WhatIf.with_heads(frozenset())


def _words_to_check(text: str | None) -> int:
    from heedmap.explain.why import EVERY_WORD, USUAL_CHECKS

    if text is None:
        return USUAL_CHECKS
    if text == "all":
        return EVERY_WORD
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(
            f"The number of words to check is 0 or more, or “all”; {text!r} is neither."
        )
    return int(text)
