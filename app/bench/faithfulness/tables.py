"""The benchmark's results: thresholds from one half of the prompts, figures from the other."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from app.analysis.report import Json
from app.analysis.results import STRONG_FLOORS
from app.bench.faithfulness.cases import Case, Half
from app.bench.faithfulness.scoring import (
    DEFAULT,
    FILLERS_ALLOWED,
    METHODS,
    Method,
    Outcome,
    calibrate,
    chance_in_top,
    judge,
    tally,
)
from app.bench.table import Table

Reports = Mapping[Case, Json]
_FIGURES = ("key in top three", "key called strong", "fillers called strong")


def result_tables(reports: Reports) -> list[Table]:
    return [_by_method(reports), _at_own_threshold(reports), _by_kind(reports), _by_prompt(reports)]


def selection_table(candidates: Sequence[Case], counted: Sequence[Case]) -> Table:
    rows = []
    for kind in _kinds(candidates):
        written = sum(case.kind == kind for case in candidates)
        halves = [case.half for case in counted if case.kind == kind]
        counts = (written, written - len(halves), halves.count("calibration"), halves.count("test"))
        rows.append((kind, *map(str, counts)))
    columns = ("kind", "candidates", "dropped", "calibration half", "reporting half")
    return Table("Prompts whose key word the model heeds", columns, tuple(rows))


def _by_method(reports: Reports) -> Table:
    chance = fmean(
        chance_in_top(len(report["steering"]["words"]), len(case.keys))
        for case, report in _half(reports, "test").items()
    )
    rows: list[tuple[str, ...]] = [("Chance", "", f"{chance:.0%}", "", "")]
    for method in METHODS:
        threshold = _threshold(method, reports)
        figures = _figures(_outcomes(method, _half(reports, "test")), threshold)
        rows.append((method.name, f"{threshold:g} {method.unit}", *figures))
    rows.append(("Goal", "", "90% or more", "80% or more", f"{FILLERS_ALLOWED:.0%} or less"))
    notes = (
        "Each threshold is the lowest that calls at most "
        f"{FILLERS_ALLOWED:.0%} of the other half's fillers strong.",
    )
    return Table("The reporting half", ("method", "strong from", *_FIGURES), tuple(rows), notes)


def _at_own_threshold(reports: Reports) -> Table:
    rows = tuple(
        (method.name, *_figures(_outcomes(method, _half(reports, "test")), STRONG_FLOORS))
        for method in METHODS
        if method.unit == DEFAULT.unit
    )
    title = f"The reporting half at Heedmap's own threshold, {STRONG_FLOORS:g} floors"
    return Table(title, ("method", *_FIGURES), rows)


def _by_kind(reports: Reports) -> Table:
    threshold = _threshold(DEFAULT, reports)
    rows = []
    for kind in _kinds(reports):
        chosen = {case: r for case, r in _half(reports, "test").items() if case.kind == kind}
        if chosen:
            rows.append((kind, *_figures(_outcomes(DEFAULT, chosen), threshold)))
    return Table("The default method, by kind of prompt", ("kind", *_FIGURES), tuple(rows))


def _by_prompt(reports: Reports) -> Table:
    rows = []
    for case, report in _half(reports, "test").items():
        outcome = judge(DEFAULT, case, report)
        words = report["steering"]["words"]
        key = next(word["text"] for word in words if word["start"] in case.keys)
        found = "yes" if outcome.in_top else "no"
        rows.append((case.text, key, f"{outcome.key:.1f}", found, report["answer"]))
    columns = ("prompt", "key", "floors", "top three", "answer")
    return Table("The default method, by prompt", columns, tuple(rows))


def _kinds(cases: Iterable[Case]) -> list[str]:
    return list(dict.fromkeys(case.kind for case in cases))


def _half(reports: Reports, half: Half) -> Reports:
    return {case: report for case, report in reports.items() if case.half == half}


def _outcomes(method: Method, reports: Reports) -> list[Outcome]:
    return [judge(method, case, report) for case, report in reports.items()]


def _threshold(method: Method, reports: Reports) -> float:
    return calibrate(method, _outcomes(method, _half(reports, "calibration")))


def _figures(outcomes: list[Outcome], threshold: float) -> tuple[str, ...]:
    counts = tally(outcomes, threshold)
    shares = (
        (counts.in_top, counts.prompts),
        (counts.strong, counts.prompts),
        (counts.strong_fillers, counts.fillers),
    )
    return tuple(f"{part} of {whole} ({100 * part / whole:.3g}%)" for part, whole in shares)
