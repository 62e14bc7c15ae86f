"""A run's numbers for other programs: attention as .npy, steering as .csv, all of it as JSON."""

import csv
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from heedmap.errors import InputError
from heedmap.explain.comparison import Comparison
from heedmap.explain.steering import Ranking, rank
from heedmap.explain.why import newest_finding
from heedmap.files import atomic_write, require_space
from heedmap.progress import SILENT, Reporter
from heedmap.report.finding import cause_json
from heedmap.report.steering import explain
from heedmap.runs.run import Run, require_done

_WEIGHTS_AT_ONCE = 1 << 21
_COLUMNS = (
    *("text", "kind", "source", "start", "end", "occurrences"),
    *("kl", "verdict", "noise_floor", "logprob_drop", "attention"),
    *("copied", "moves_sink", "explanation", "method", "message"),
)


def write_attention(run: Run, path: Path, reporter: Reporter = SILENT) -> None:
    """Write every attention map as .npy.

    Float32 [layer, head, query, key] over all tokens, never held in memory at once. A head that
    its layer lacks has zeros.
    """
    require_done(run)
    activations, count = run.activations, len(run.tokens)
    shape = (activations.layers, activations.heads, count, count)
    maps = activations.layers * activations.heads
    step = max(1, _WEIGHTS_AT_ONCE // count)
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        require_space(path, 4 * math.prod(shape))
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for done, (layer, head) in enumerate(np.ndindex(shape[:2]), 1):
            for start in range(0, count, step):
                reporter.check()
                rows = np.arange(start, min(start + step, count))
                piece = np.zeros((len(rows), count), "<f4")
                if head < activations.heads_in(layer):
                    piece[:, : rows[-1] + 1] = activations.weights(layer, rows, head)[0]
                file.write(piece.data)
            reporter.progress("Writing attention", done, maps)


def write_steering(subject: Run | Comparison, path: Path, chosen: Sequence[int] = ()) -> None:
    """The ranking, strongest first, for the chosen answer tokens or for all of them."""
    sides = _sides(subject, chosen)
    rankings = {side: rank(run, chosen) for side, run in sides.items()}
    if not all(ranking and ranking.measured for ranking in rankings.values()):
        raise InputError(
            "Steering was not measured, so there is no table to write. Measure it first."
        )
    longest = max(len(run.predictions) for run in sides.values())
    header = ["wording"] if isinstance(subject, Comparison) else []
    header += [*_COLUMNS, *(f"kl_token_{at}" for at in range(longest))]
    rows = [
        [side, *row] if side else row
        for side, ranking in rankings.items()
        if ranking
        for row in _rows(ranking)
    ]
    write_csv([header, *(row + [None] * (len(header) - len(row)) for row in rows)], path)


def write_causes(run: Run, path: Path) -> None:
    """The words of the newest `why`, strongest first, with the fields that they have in JSON."""
    finding = newest_finding(run)
    if not finding or not finding.words:
        raise InputError("No word of this prompt has been weighed, so there is no table to write.")
    ranked = sorted(finding.words, key=lambda w: (w.score is None, w.grammar, -abs(w.score or 0)))
    words = [cause_json(finding, word) for word in ranked]
    write_csv([words[0].keys(), *(word.values() for word in words)], path)


def write_csv(rows: Iterable[Iterable[object]], path: Path) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as a legacy code page.
    with (
        atomic_write(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_cell, row) for row in rows)


def _sides(subject: Run | Comparison, chosen: Sequence[int]) -> dict[str, Run]:
    sides = {"": subject} if isinstance(subject, Run) else {"A": subject.a, "B": subject.b}
    for run in sides.values():
        require_done(run)
        if not all(0 <= at < len(run.predictions) for at in chosen):
            raise InputError(f"Choose answer tokens from 0 to {len(run.predictions) - 1}.")
    return sides


def _rows(ranking: Ranking) -> Iterator[list[object]]:
    logprobs, floor = ranking.run.logprobs, ranking.judge.noise_floor
    for row in ranking.rows:
        part, held = row.part, row.held
        drop = held and float((logprobs - held.logprobs)[list(ranking.tokens)].sum())
        yield [
            *(part.text, row.kind, row.source, *part.span[1:], len(part.spans)),
            *(row.kl, row.verdict, floor, drop, part.attention, row.copied, part.moves_sink),
            *(explain(ranking, row), ranking.steering.method, part.message),
            *(held.kl.tolist() if held else ()),
        ]


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, str):
        # Some also take full-width signs, or skip leading space.
        first = unicodedata.normalize("NFKC", value[:1])
        return f"'{value}" if first.startswith(tuple("=+-@'")) or first.isspace() else value
    return value
