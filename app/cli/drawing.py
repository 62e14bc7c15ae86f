"""The options that say what an exported image shows, and how large it is."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from heedmap.errors import InputError
from heedmap.ui.platform_check import require_drawing

if TYPE_CHECKING:
    from heedmap.explain.circuits.study import Study
    from heedmap.figures.paper import Paper
    from heedmap.figures.view import PageName, View
    from heedmap.runs.run import Run
    from heedmap.storage.saved import Saved

_VIEWS = (
    "why, heads, head:L.H, head:L (a layer's mean), head:all, cell, steering, layers, lens, "
    "compare, compare:L.H, patch, patch:residual, patch:heads, patch:mlps"
)
_VIEW = re.compile(
    r"(why|heads|cell|steering|layers|lens|compare|patch(?::residual|:heads|:mlps)?)"
    r"|(head|compare):(?:all|(\d{1,6})(?:\.(\d{1,6}))?)"
)


def add_figure_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("figures").add_argument
    add(
        "--view",
        metavar="V",
        help=f"{_VIEWS} (default: what the other options measure or colour)",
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
    add("--bare", action="store_true", help="leave out the title, the prompt and the caption")
    add("--range", type=float, metavar="TOP", help="fix the colour scale: 0 or −TOP, to TOP")
    add("--ground", choices=("light", "dark", "transparent"), default="light")
    add("--colours", choices=("viridis", "blue"), default="viridis", help="of attention")


def parse_view(text: str | None, comparison: bool) -> tuple["PageName", list[int | None]]:
    """The page, and the layer and head if it names them."""
    found = _VIEW.fullmatch(("compare" if comparison else "heads") if text is None else text)
    if not found:
        raise InputError(f"There is no view “{text}”. Choose from {_VIEWS}.")
    name = cast("PageName", found[1] or found[2])
    if name.startswith(("compare", "patch")) and not comparison:
        raise InputError(f"The view {text} needs two wordings. Use `heedmap compare`.")
    return name, [None if number is None else int(number) for number in found.group(3, 4)]


def paper(args: argparse.Namespace) -> "Paper":
    require_drawing()
    from heedmap.figures.paper import Paper

    if args.range is not None and not 1e-6 <= args.range <= 1e6:
        raise InputError("--range takes a number above 0: the top of the colour scale, such as 1.")
    return Paper(args.width, args.height, args.dpi, args.ground, args.colours)


def check_measured(args: argparse.Namespace, view: "PageName") -> None:
    """Refuse a figure of something that this command's options will not measure."""
    if args.by_effect and not getattr(args, "heads", False):
        raise InputError("--by-effect colours the heads by their effect, so it needs --heads.")
    if (args.by_direct or args.by_gradient) and "check" not in args:
        raise InputError("--by-direct and --by-gradient draw a margin. Use `heedmap why`.")
    if view == "cell" and args.cell is None:
        raise InputError("--view cell needs --cell, such as --cell 9.9:14:2.")
    if view.startswith("patch") and not args.patch:
        raise InputError(f"--view {view} draws what --patch measures, so it needs that too.")


def check_choices(args: argparse.Namespace, run: "Run") -> None:
    from heedmap.attention.cell import parse_cell
    from heedmap.attention.maps import Target
    from heedmap.figures.pages import require_target

    require_target(run, Target(*parse_view(args.view, comparison=True)[1]))
    if args.token is not None and not 0 <= args.token < len(run.predictions):
        raise InputError(f"--token takes an answer token from 0 to {len(run.predictions) - 1}.")
    if args.cell is not None:
        parse_cell(args.cell).require_in(run.activations)


def draw(subject: "Saved", path: Path, args: argparse.Namespace, chosen: tuple[int, ...]) -> None:
    from heedmap.figures.output import start_offscreen, write_image
    from heedmap.figures.pages import Figure, build_page
    from heedmap.runs.run import Run

    run = subject if isinstance(subject, Run) else getattr(subject, args.side)
    check_choices(args, run)
    name, target = parse_view(args.view or _usual_view(subject, args), not isinstance(subject, Run))
    view = _view(run, args, name, target, chosen)
    figure = Figure(subject, name, view, bare=args.bare, colour_top=args.range)
    sheet = paper(args)
    start_offscreen()
    write_image(build_page(figure), path, sheet)


def draw_study(study: "Study", path: Path, args: argparse.Namespace) -> None:
    from heedmap.figures.of_study import study_page
    from heedmap.figures.output import start_offscreen, write_image

    name = ("direct" if args.by_direct else "effect") if study.ablation else "restored"
    start_offscreen()
    page = study_page(study, name)
    write_image(page.bare() if args.bare else page, path, paper(args))


def _usual_view(subject: "Saved", args: argparse.Namespace) -> str:
    from heedmap.explain.circuits.patching import patches_of
    from heedmap.runs.run import Run

    if args.cell is not None:
        return "cell"
    if not isinstance(subject, Run):
        return "patch" if patches_of(subject) else "compare"
    if args.by_gradient:
        return "head:all"
    return "why" if subject.newest("why") and not (args.by_effect or args.by_direct) else "heads"


def _view(
    run: "Run",
    args: argparse.Namespace,
    name: "PageName",
    target: list[int | None],
    chosen: tuple[int, ...],
) -> "View":
    from heedmap.attention.cell import parse_cell
    from heedmap.attention.maps import Target
    from heedmap.explain.circuits.effects import WeighHeads
    from heedmap.explain.circuits.question import MarginQuestion
    from heedmap.explain.why import newest_finding
    from heedmap.figures.of_attention import gradient_of
    from heedmap.figures.of_heads import head_values
    from heedmap.figures.view import View

    if not chosen and name not in ("why", "steering") and (finding := newest_finding(run)):
        measured = {each.tokens for each in run.results if isinstance(each, MarginQuestion)}
        chosen = finding.subject.tokens if finding.subject.tokens in measured else ()
    asked = (each for each in run.results if isinstance(each, MarginQuestion))
    rivals = [question.versus for question in asked if chosen and question.tokens == chosen]
    view = View(
        Target(*target),
        fold=not args.unfold,
        hide_sinks=not args.keep_sinks,
        by_value=args.by_value,
        by_gradient=args.by_gradient,
        row=None if args.token is None else run.row_writing(args.token),
        side="ab".index(args.side),
        chosen=chosen,
        versus=rivals[-1] if rivals else None,
        compare=args.maps,
        own_answers=args.own_answers,
    )
    if args.cell is not None:
        cell = parse_cell(args.cell)
        view = replace(view, target=Target(cell.layer, cell.head), row=cell.query, column=cell.key)
    if args.by_effect and args.by_direct:
        raise InputError("Give either --by-effect or --by-direct.")
    if args.by_effect:
        signed = run.result(view.question(run, WeighHeads))
        view = replace(view, atlas="effect" if signed else "shift")
        if not head_values(run, view):
            raise InputError("--by-effect needs a run that was made with --heads.")
    if args.by_direct and not head_values(run, view := replace(view, atlas="direct")):
        raise InputError("--by-direct needs a run that `heedmap why` made with --heads.")
    if args.by_gradient and not gradient_of(run, view):
        raise InputError("--by-gradient needs a run that `heedmap why` made with --by-gradient.")
    return view
