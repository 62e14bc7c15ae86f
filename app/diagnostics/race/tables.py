"""A race's result as tables."""

from collections.abc import Iterator, Sequence

from heedmap.diagnostics.race.result import (
    CONTESTS,
    FASTEST_PEERS,
    OURS,
    PEER,
    Agreement,
    Contest,
    RaceResult,
    Samples,
)
from heedmap.text.table import Table

_ON_OUR_OWN = {
    "edit_first_token": "Edit to first token, reusing the cache",
    "edit_answer": "Edit to the whole answer, with the last as a draft",
    "edit_ranking": "Edit to the first ranking of words",
    "edit_checked": "Edit to ten words checked",
    "edit_steering": "Steering with controls and groups",
    "edit": "Edit to finished steering",
    "start": "Command to first token",
}


def race_tables(result: RaceResult) -> list[Table]:
    makers = (_head_to_head, _fastest_peers, _editing, _precisions, _ceilings, _lengths)
    return [table for make in makers if (table := make(result)).rows]


def _head_to_head(result: RaceResult) -> Table:
    job, repetitions = result.workload, len(result.ours["decode"].samples)
    notes = [
        f"A {job.prompt_tokens}-token prompt, {job.removals} words removed, a "
        f"{job.answer_tokens}-token answer. Median (lowest to highest) of {repetitions}."
    ]
    if result.peer and result.agreement:
        notes += [f"Against {result.peer}.", _agreement(result.agreement)]
    title = f"{result.model} on {result.adapter} ({result.backend})"
    if result.peer:
        columns = ("Measure", OURS, PEER, "Speed-up")
        return Table(title, columns, tuple(_contests(result, CONTESTS)), (*notes, *result.notes))
    labels = {contest.ours: contest.label.partition(", against")[0] for contest in CONTESTS}
    return Table(title, ("Measure", OURS), _own_rows(result, labels), (*notes, *result.notes))


def _fastest_peers(result: RaceResult) -> Table:
    rows = tuple(_contests(result, FASTEST_PEERS))
    notes = ("These keep no attention, or compute in fewer bits. Below 1×, the peer wins.",)
    return Table("The fastest peers", ("Measure", OURS, "Peer", "Speed-up"), rows, notes)


def _editing(result: RaceResult) -> Table:
    return Table("What you wait for", ("Measure", OURS), _own_rows(result, _ON_OUR_OWN))


def _precisions(result: RaceResult) -> Table:
    rows = tuple(
        (
            precision,
            _mebibytes(result.resident_bytes[precision]),
            *(_figure(figures[name]) for name in ("decode", "first_token", "steering")),
        )
        for precision, figures in {"full": result.ours, **result.rounded}.items()
    )
    columns = ("Precision", "Weights", "Decoding", "First token", "Steering")
    return Table("By precision", columns, rows if result.rounded else ())


def _ceilings(result: RaceResult) -> Table:
    title, columns = "Beside the ceilings", ("Measure", "Work", "Ceiling", OURS, "Share")
    if "copy" not in result.theirs:
        return Table(title, columns, ())
    job, copy, peak = result.workload, result.theirs["copy"], result.theirs["matmul"]

    def row(label: str, name: str, work: str, limit: float) -> tuple[str, ...]:
        ours = result.ours[name]
        ceiling = Samples(ours.unit, (limit,))
        share = ours.times_faster_than(ceiling)
        return label, work, _figure(ceiling), _figure(ours), f"{share:.0%}"

    def arithmetic(label: str, name: str, flops: int) -> tuple[str, ...]:
        return row(label, name, f"{_number(flops / 1e9)} GFLOP", flops / peak.median / 1e9)

    per_token = f"{_mebibytes(job.weight_bytes)} a token"
    rows = (
        row("Decoding", "decode", per_token, 1e9 * copy.median / job.weight_bytes),
        arithmetic("First token", "first_token", job.prompt_flops),
        arithmetic("Steering", "steering", job.steering_flops),
    )
    note = (
        f"Bytes over torch's copy rate, {_number(copy.median)} GB/s, and operations over its "
        f"float32 matmul, {_number(peak.median)} TFLOP/s."
    )
    return Table(title, columns, rows, (note,))


def _lengths(result: RaceResult) -> Table:
    columns = ("Tokens", "First token", "Decoding", "One removal", "Run", "GPU scratch", "Peak")
    rows = tuple(
        (
            f"{length.tokens:,}",
            f"{_number(1000 * length.first_token_seconds)} ms",
            f"{_number(length.tokens_per_second)} tokens/s",
            f"{_number(1000 * length.removal_seconds)} ms",
            *map(_mebibytes, (length.kept_bytes, length.device_bytes, length.peak_bytes)),
        )
        for length in result.lengths
    )
    notes = [
        "Run: the queries and keys kept. Peak: of the process's memory, which was "
        f"{_mebibytes(length.loading_peak_bytes)} once {_mebibytes(length.weight_bytes)} of "
        "weights had loaded."
        for length in result.lengths[:1]
    ]
    return Table("By length of prompt", columns, rows, tuple(notes))


def _contests(result: RaceResult, contests: Sequence[Contest]) -> Iterator[tuple[str, ...]]:
    for contest in contests:
        if (ratio := result.ratio(contest)) is not None:
            ours, theirs = result.ours[contest.ours], result.theirs[contest.theirs]
            yield contest.label, _figure(ours), _figure(theirs), f"{_number(ratio)}×"


def _own_rows(result: RaceResult, labels: dict[str, str]) -> tuple[tuple[str, ...], ...]:
    measured = (name for name in labels if name in result.ours)
    return tuple((labels[name], _figure(result.ours[name])) for name in measured)


def _agreement(agreement: Agreement) -> str:
    verdict = "Both computed the same" if agreement.holds else "THE TWO SIDES DISAGREE"
    return (
        f"{verdict}: against float32, {agreement.same_tokens} of {agreement.tokens} tokens match, "
        f"log-probabilities differ by up to {agreement.logprob:.1e}, attention by "
        f"{agreement.attention:.1e}, and KL by {agreement.kl:.1%} of the allowed 0.002 + 1%."
    )


def _figure(figure: Samples) -> str:
    median, samples = f"{_number(figure.median)} {figure.unit}", figure.samples
    spread = f"{_number(min(samples))}–{_number(max(samples))}"
    return f"{median} ({spread})" if len(samples) > 1 else median


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _mebibytes(count: int | None) -> str:
    return f"{count / 2**20:,.0f} MiB" if count else "–"
