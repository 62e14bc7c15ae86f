"""Running methods on a prompt, with results kept so that a long benchmark can resume."""

import argparse
import hashlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from benchmarks.faithfulness.methods import METHODS, Question, Scores
from heedmap.cli import options
from heedmap.errors import HeedmapError
from heedmap.files import atomic_write
from heedmap.runs.answering import answer
from heedmap.runs.model import Model, load_model
from heedmap.runs.run import Request, Run
from heedmap.text.table import Table
from heedmap.text.wording import visible

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Measured:
    scores: Scores
    seconds: float  # of processor time, for one question


class Bench:
    def __init__(self, model: Model, methods: Sequence[str], kept_in: Path | None = None) -> None:
        self.model, self.methods, self._kept_in = model, methods, kept_in
        self._run: Run | None = None

    @classmethod
    def from_options(cls, args: argparse.Namespace) -> "Bench":
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
        return cls(load_model(options.model_options(args)), args.methods, args.keep)

    def answer(self, request: Request) -> Run:
        if self._run is None or self._run.request != request:
            self._run = answer(self.model, request)
        return self._run

    def answer_text(self, request: Request) -> str:
        return self._kept("answer", request, str, lambda: self.answer(request).answer)

    def measure(
        self, request: Request, ask: Callable[[Run], Sequence[Question]], identity: object
    ) -> dict[str, Measured]:
        """By method. `identity` tells apart what `ask` may ask of one request."""

        def measured(method: str) -> Measured:
            run = self.answer(request)
            questions, started = ask(run), time.process_time()
            scores = METHODS[method](self.model, run, questions)
            # Steering's reruns serve every question at once.
            paid_for = len(questions) if method in ("relevance", "why") else 1
            return Measured(scores, (time.process_time() - started) / paid_for)

        return {
            method: self._kept(method, (request, identity), Measured, partial(measured, method))
            for method in self.methods
        }

    def _kept(self, name: str, key: object, kind: type[_Item], make: Callable[[], _Item]) -> _Item:
        if self._kept_in is None:
            return make()
        identity = msgspec.json.encode((self.model.info.revision, self.model.info.precision, key))
        path = self._kept_in / f"{hashlib.sha256(identity).hexdigest()[:16]}.{name}.json"
        if not path.exists():
            made = msgspec.json.encode(make())
            with atomic_write(path) as scratch:
                scratch.write_bytes(made)
        return msgspec.json.decode(path.read_bytes(), type=kind)


def add_bench_options(parser: argparse.ArgumentParser, model: str) -> None:
    options.add_model_options(parser)
    parser.set_defaults(model=model)
    add = parser.add_argument
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="default: all")
    add("--keep", type=Path, metavar="FOLDER", help="keep each result there, and resume from it")


def announced(items: Sequence[_Item]) -> Iterator[_Item]:
    for number, item in enumerate(items, 1):
        print(f"Prompt {number} of {len(items)}", file=sys.stderr)
        yield item


def print_markdown(tables: Iterable[Table]) -> None:
    for table in tables:
        print(f"## {table.title}\n")
        for row in (table.columns, ("---",) * len(table.columns), *table.rows):
            print("|", " | ".join(visible(cell).replace("|", r"\|") for cell in row), "|")
        print()


def run_command(main: Callable[[], None]) -> None:
    try:
        main()
    except (HeedmapError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
