"""How often each method finds a prompt's key word, and leaves its fillers alone."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from benchmarks.faithfulness.cases import Case
from benchmarks.faithfulness.measuring import Bench, Measured
from benchmarks.faithfulness.methods import Question, Scored
from benchmarks.faithfulness.scoring import place, places_by_chance, share
from heedmap.runs.run import Request, Run
from heedmap.text.conversation import Conversation
from heedmap.text.table import Table

ANSWER_TOKENS = 16
SCOPES = ("the whole answer", "the telling tokens")
Results = Mapping[Case, Mapping[str, Measured]]


def is_heeded(bench: Bench, case: Case) -> bool:
    """Decided by the greedy answers alone, so that no score can choose the prompts."""
    if case.contrast is None:
        return True
    other, own = (bench.answer_text(_request(t, case)) for t in (case.contrast.text, case.text))
    return case.contrast.heeded(own, other)


def measure_case(bench: Bench, case: Case) -> dict[str, Measured]:
    def questions(run: Run) -> list[Question]:
        return [Question(), Question(telling_tokens(case, run))] if case.contrast else [Question()]

    return bench.measure(_request(case.text, case), questions, case.contrast)


def telling_tokens(case: Case, run: Run) -> tuple[int, ...]:
    """The answer's tokens that show the key word was heeded. No score has a say in them."""
    start, end = case.contrast.marked(run.answer) if case.contrast else (0, 0)
    return tuple(at for at, t in enumerate(run.answer_tokens) if t.start < end and start < t.end)


def result_tables(results: Results) -> list[Table]:
    """Without a contrast, nothing says which tokens tell."""
    scopes = range(2 if all(case.contrast for case in results) else 1)
    return [*(_by_method(results, scope) for scope in scopes), _by_prompt(results, scopes[-1])]


def _request(text: str, case: Case) -> Request:
    return Request(Conversation.of(text, case.raw), ANSWER_TOKENS)


def _by_method(results: Results, scope: int) -> Table:
    methods = list(next(iter(results.values())))
    chances = [places_by_chance(each[methods[0]].scores[scope]) for each in results.values()]
    by_chance = (share(fmean(at <= top for at in each) for each in chances) for top in (3, 1))
    rows = [("chance", *by_chance, "", "", "", "")]
    for method in methods:
        scored = {case: each[method].scores[scope] for case, each in results.items()}
        places = [place(case.key, words) for case, words in scored.items()]
        keys = [_at(case.keys, words) for case, words in scored.items()]
        fillers = [_at([at], words) for case, words in scored.items() for at in case.fillers]
        figures = (
            share(at <= 3 for at in places),
            share(at == 1 for at in places),
            share(_any([word.strong for word in words]) for words in keys),
            share(_any([word.strong for word in words]) for words in fillers),
            share(_any([word.causes_decision for word in words]) for words in keys),
        )
        seconds = fmean(each[method].seconds for each in results.values())
        rows.append((method, *figures, f"{seconds:.2f}"))
    columns = ("method", "key in top three", "key first", "key strong", "fillers strong")
    title = f"{len(results)} prompts, ranked for {SCOPES[scope]}"
    return Table(title, (*columns, "key causes a decision", "seconds"), tuple(rows))


def _by_prompt(results: Results, scope: int) -> Table:
    rows = tuple(
        (
            case.kind,
            case.text,
            case.key,
            *(str(place(case.key, m.scores[scope])) for m in by.values()),
        )
        for case, by in results.items()
    )
    columns = ("kind", "prompt", "key", *next(iter(results.values())))
    return Table(f"The key word's place, for {SCOPES[scope]}", columns, rows)


def _at(starts: Sequence[int], words: Sequence[Scored]) -> list[Scored]:
    return [word for word in words if word.start in starts]


def _any(truths: Sequence[bool | None]) -> bool | None:
    return None if None in truths else any(truths)
