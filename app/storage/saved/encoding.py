"""A run or a comparison as the document of a .heed file."""

from heedmap.explain.comparison import Comparison
from heedmap.explain.two_models import ModelComparison
from heedmap.runs.prediction_table import PredictionTable
from heedmap.runs.run import Run
from heedmap.storage.saved import schema
from heedmap.storage.saved.results import encode_results


def encode(subject: Run | Comparison | ModelComparison) -> schema.SavedDocument:
    if isinstance(subject, Run):
        return schema.SavedDocument("run", [_run(subject)])
    if isinstance(subject, ModelComparison):
        return schema.SavedDocument("models", [_run(subject.a), _run(subject.b)])
    readings = subject.over_a, subject.over_b
    runs = list(dict.fromkeys((subject.a, subject.b, *(over.run for over in readings))))
    over_a, over_b = (
        schema.SavedCrossReading(runs.index(over.run), over.point, over.ablations)
        for over in readings
    )
    a, b = runs.index(subject.a), runs.index(subject.b)
    return schema.SavedDocument("comparison", list(map(_run, runs)), a, b, over_a, over_b)


def _run(run: Run) -> schema.SavedRun:
    assert run.answer_read is not None and run.stop
    activations = run.activations
    return schema.SavedRun(
        model=run.model,
        request=run.request,
        prompt_tokens=run.tokens[: run.prompt_length],
        answer_tokens=run.answer_tokens,
        answer=run.answer,
        stop=run.stop,
        **vars(run.timing),
        sinks=run.sinks,
        predictions=PredictionTable.of([run.predictions]),
        queries=activations.queries,
        keys=activations.keys,
        value_norms=activations.value_norms,
        answer_read=run.answer_read,
        attention=activations.attention,
        recurrence=activations.recurrence,
        results=encode_results(run),
    )
