"""The options that say what an exported image shows, and how large it is."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from app.errors import InputError
from app.ui.platform_check import require_drawing

if TYPE_CHECKING:
    from app.figures.paper import Paper
    from app.figures.view import PageName
    from app.runs.comparison import Comparison
    from app.runs.run import Run

_VIEWS = (
    "why, heads, head:L.H, head:L (a layer's mean), head:all, steering, layers, compare, "
    "compare:L.H"
)
_VIEW = re.compile(
    r"(why|heads|steering|layers|compare)|(head|compare):(?:all|(\d{1,6})(?:\.(\d{1,6}))?)"
)


def add_figure_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("figures").add_argument
    add(
        "--view",
        metavar="V",
        help=f"{_VIEWS} (default: why after `why`, compare for two wordings, or heads)",
    )
    add("--token", type=int, metavar="K", help="mark this answer token, from 0")
    add("--unfold", action="store_true", help="draw the chat template's tokens too")
    add("--keep-sinks", action="store_true", help="leave sinks in the colour scale")
    add("--by-value", action="store_true", help="draw value-weighted attention")
    add("--by-effect", action="store_true", help="colour the atlas by each head's effect (--heads)")
    add("--by-direct", action="store_true", help="colour it by each head's direct share (why)")
    add("--by-gradient", action="store_true", help="draw the attention that mattered (why)")
    add("--cell", metavar="L.H:Q:K", help="inspect how token Q reads token K in this head")
    add("--maps", choices=("side", "difference", "wipe"), default="side", help="of a comparison")
    add("--own-answers", action="store_true", help="draw each wording over its own answer")
    add("--side", choices=("a", "b"), default="a", help="the wording of a view that shows one")
    add("--width", type=float, default=10.0, metavar="INCHES", help="default: 10")
    add("--height", type=float, metavar="INCHES", help="default: as the figure needs")
    add("--dpi", type=int, default=200, metavar="N", help="of a PNG (default: 200)")
    add("--ground", choices=("light", "dark", "transparent"), default="light")
    add("--colours", choices=("viridis", "blue"), default="viridis", help="of attention")


def parse_view(text: str | None, comparison: bool) -> tuple["PageName", list[int | None]]:
    """The page, and the layer and head if it names them."""
    found = _VIEW.fullmatch(("compare" if comparison else "heads") if text is None else text)
    if not found:
        raise InputError(f"There is no view “{text}”. Choose from {_VIEWS}.")
    name = cast("PageName", found[1] or found[2])
    if name == "compare" and not comparison:
        raise InputError(f"The view {text} needs two wordings. Use `heedmap compare`.")
    return name, [None if number is None else int(number) for number in found.group(3, 4)]


def paper(args: argparse.Namespace) -> "Paper":
    require_drawing()
    from app.figures.paper import Paper

    return Paper(args.width, args.height, args.dpi, args.ground, args.colours)


def check_choices(args: argparse.Namespace, run: "Run") -> None:
    from app.attention.maps import Target
    from app.figures.pages import require_target

    require_target(run, Target(*parse_view(args.view, comparison=True)[1]))
    if args.token is not None and not 0 <= args.token < len(run.predictions):
        raise InputError(f"--token takes an answer token from 0 to {len(run.predictions) - 1}.")


def draw(
    subject: "Run | Comparison", path: Path, args: argparse.Namespace, chosen: tuple[int, ...]
) -> None:
    from app.attention.maps import Target
    from app.figures.output import start_offscreen, write_image
    from app.figures.pages import Figure, build_page
    from app.figures.view import View
    from app.measurements.heads import HEADS
    from app.measurements.why.question import WhyQuestion
    from app.runs.run import Run

    name, target = parse_view(args.view, comparison=not isinstance(subject, Run))
    if args.view is None and isinstance(subject, Run) and subject.newest(WhyQuestion.name):
        name = "heads" if args.by_effect else "why"
    view = View(
        Target(*target),
        fold=not args.unfold,
        hide_sinks=not args.keep_sinks,
        by_value=args.by_value,
        side="ab".index(args.side),
        chosen=chosen,
        atlas="effect" if args.by_effect else "maps",
        compare=args.maps,
        own_answers=args.own_answers,
    )
    figure = Figure(subject, name, view)
    run = figure.run
    if args.by_effect and not run.result(HEADS):
        raise InputError("--by-effect needs a run that was made with --heads.")
    check_choices(args, run)
    if args.token is not None:
        figure = replace(figure, view=replace(view, row=run.prompt_length + args.token - 1))
    start_offscreen()
    write_image(build_page(figure), path, paper(args))
