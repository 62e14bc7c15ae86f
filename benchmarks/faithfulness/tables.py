"""The benchmark's results: thresholds from one half of the prompts, figures from the other."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from app.runs.measurement import Json
from app.text.table import Table
from benchmarks.faithfulness.cases import Case, Half
from benchmarks.faithfulness.scoring import (
    ALONE,
    DEFAULT,
    FILLERS_ALLOWED,
    HIDE,
    LENGTH,
    METHODS,
    Method,
    Outcome,
    calibrate,
    chance_in_top,
    judge,
    tally,
)

Reports = Mapping[Case, Json]
_FIGURES = ("key in top three", "key called strong", "fillers called strong")
_SCOPES = {"whole": "the whole answer", "telling": "the telling tokens"}


def result_tables(reports: Reports) -> list[Table]:
    """Without a contrast, nothing says which tokens tell."""
    scopes = list(_SCOPES) if all(case.contrast for case in reports) else ["whole"]
    makers = (_by_method, _by_own_verdicts, _by_kind)
    tables = [make(reports, scope) for scope in scopes for make in makers]
    return [*tables, _by_prompt(reports, scopes[-1])]


def selection_table(candidates: Sequence[Case], counted: Sequence[Case]) -> Table:
    rows = []
    for kind in _kinds(candidates):
        written = sum(case.kind == kind for case in candidates)
        halves = [case.half for case in counted if case.kind == kind]
        counts = (written, written - len(halves), halves.count("calibration"), halves.count("test"))
        rows.append((kind, *map(str, counts)))
    columns = ("kind", "candidates", "dropped", "calibration half", "reporting half")
    return Table("Prompts whose key word the model heeds", columns, tuple(rows))


def _by_method(reports: Reports, scope: str) -> Table:
    reported = _half(reports, "test")
    chance = fmean(
        chance_in_top(len(report[scope][LENGTH.name]["parts"]), len(case.keys))
        for case, report in reported.items()
    )
    rows: list[tuple[str, ...]] = [("Chance", "", f"{chance:.0%}", "", "")]
    for method in METHODS:
        threshold = _threshold(method, reports, scope)
        figures = _figures(_outcomes(method, reported, scope), threshold)
        rows.append((method.name, f"{threshold:g} {method.unit}", *figures))
    rows.append(("Goal", "", "90% or more", "80% or more", f"{FILLERS_ALLOWED:.0%} or less"))
    notes = (
        "Each threshold is the lowest that calls at most "
        f"{FILLERS_ALLOWED:.0%} of the other half's fillers strong.",
    )
    title = f"The reporting half, for {_SCOPES[scope]}"
    return Table(title, ("method", "strong from", *_FIGURES), tuple(rows), notes)


def _by_own_verdicts(reports: Reports, scope: str) -> Table:
    rows = tuple(
        (method.name, *_figures(_outcomes(method, _half(reports, "test"), scope)))
        for method in (ALONE, DEFAULT, HIDE)
    )
    return Table(f"By Heedmap's own verdicts, for {_SCOPES[scope]}", ("method", *_FIGURES), rows)


def _by_kind(reports: Reports, scope: str) -> Table:
    reported = _half(reports, "test")
    kinds = {kind: [case for case in reported if case.kind == kind] for kind in _kinds(reported)}
    forms = {"chat": False, "raw": True}
    kinds |= {name: [case for case in reported if case.raw == raw] for name, raw in forms.items()}
    rows = []
    for method in (DEFAULT, HIDE):
        threshold = _threshold(method, reports, scope)
        for kind, cases in kinds.items():
            if outcomes := _outcomes(method, {case: reports[case] for case in cases}, scope):
                rows.append((method.name, kind, *_figures(outcomes, threshold)))
    title = f"By kind of prompt, for {_SCOPES[scope]}"
    return Table(title, ("method", "kind", *_FIGURES), tuple(rows))


def _by_prompt(reports: Reports, scope: str) -> Table:
    rows = []
    for case, report in _half(reports, "test").items():
        outcomes = (judge(case, report[scope][method.name]) for method in (DEFAULT, HIDE))
        found = (f"{o.key:.1f}{'' if o.in_top else ', missed'}" for o in outcomes)
        told = report["told"] if scope == "telling" else ""
        rows.append((case.text, case.key, *found, report["answer"], told))
    columns = ("prompt", "key", "default", HIDE.name, "answer", "telling tokens")
    notes = ("The key word's score is in floors. Missed means not in the top three.",)
    return Table(f"By prompt, for {_SCOPES[scope]}", columns, tuple(rows), notes)


def _kinds(cases: Iterable[Case]) -> list[str]:
    return list(dict.fromkeys(case.kind for case in cases))


def _half(reports: Reports, half: Half) -> Reports:
    return {case: report for case, report in reports.items() if case.half == half}


def _outcomes(method: Method, reports: Reports, scope: str) -> list[Outcome]:
    return [judge(case, report[scope][method.name]) for case, report in reports.items()]


def _threshold(method: Method, reports: Reports, scope: str) -> float:
    return calibrate(method, _outcomes(method, _half(reports, "calibration"), scope))


def _figures(outcomes: list[Outcome], threshold: float | None = None) -> tuple[str, ...]:
    counts = tally(outcomes, threshold)
    shares = (
        (counts.in_top, counts.prompts),
        (counts.strong, counts.prompts),
        (counts.strong_fillers, counts.fillers),
    )
    return tuple(f"{part} of {whole} ({100 * part / whole:.3g}%)" for part, whole in shares)
