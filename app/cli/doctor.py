"""`heedmap doctor`: adapters, libraries, the cache, and every kernel against its twin."""

import argparse

from heedmap.cli.options import BACKENDS, PRECISIONS
from heedmap.errors import HeedmapError, InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It exits 1 if a check fails. A machine with no adapter passes: it has a CPU."
    parser.add_argument(
        "--model", metavar="ID_OR_FOLDER", help="check real weights (default: small random models)"
    )
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="check only this one (default: all; with --model, full)",
    )
    parser.add_argument(
        "--backend",
        choices=BACKENDS,
        default="auto",
        help="wgsl or cpu checks only those kernels, and fails if they cannot run; numpy none",
    )
    parser.add_argument("--ladder", action="store_true", help="also time three matmul kernels")
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def main(args: argparse.Namespace) -> int:
    from heedmap.api.terminal import print_json, print_tables, terminal_reporter
    from heedmap.diagnostics.doctor.diagnosis import diagnose
    from heedmap.text.table import Table

    if args.backend == "numpy" and (args.ladder or args.model is not None):
        raise InputError(
            "--model and --ladder run kernels, so they cannot go with --backend numpy."
        )
    if args.backend == "cpu" and args.ladder:
        raise InputError("--ladder times WGSL kernels, so it cannot go with --backend cpu.")
    with terminal_reporter() as reporter:
        diagnosis = diagnose(
            reporter,
            model=args.model,
            precision=args.precision,
            backend=args.backend,
            ladder=args.ladder,
        )
    # It is reported but fails no check: a server may do without a window.
    problem = _window_problem()
    if args.json:
        print_json(diagnosis.report() | {"window_problem": problem})
    else:
        window = Table("The window", (), (), (problem or "Nothing keeps it from opening.",))
        print_tables([window, *diagnosis.tables])
    return 0 if diagnosis.ok else 1


def _window_problem() -> str | None:
    from heedmap.ui.platform_check import require_display

    try:
        require_display()
    except HeedmapError as error:
        return str(error)
    return None
