"""A run or a comparison as the document of a .heed file."""

from math import isclose

from heedmap.runs.comparison import Comparison
from heedmap.runs.prediction_table import PredictionTable
from heedmap.runs.run import Request, Run
from heedmap.storage.saved import schema
from heedmap.storage.saved.results import encode_results, old_source


def encode(subject: Run | Comparison) -> tuple[schema.SavedDocument, int]:
    """The document, and the oldest version whose readers draw it rightly."""
    if isinstance(subject, Run):
        return schema.SavedDocument("run", [_run(subject)]), _version(subject)
    readings = subject.over_a, subject.over_b
    runs = list(dict.fromkeys((subject.a, subject.b, *(over.run for over in readings))))
    over_a, over_b = (
        schema.SavedCrossReading(
            runs.index(over.run),
            over.shift,
            over.noise_floor,
            over.deletion,
            over.controls,
            over.tried,
        )
        for over in readings
    )
    a, b = runs.index(subject.a), runs.index(subject.b)
    document = schema.SavedDocument("comparison", list(map(_run, runs)), a, b, over_a, over_b)
    return document, max(map(_version, runs))


def _version(run: Run) -> int:
    scale, layers = run.activations.keys.shape[-1] ** -0.5, run.activations.attention
    usual = all(layer.window is None and isclose(layer.scale, scale) for layer in layers)
    return 1 if usual and not (run.request.conversation.has_turns or run.model.rounding) else 2


def _run(run: Run) -> schema.SavedRun:
    assert run.answer_read is not None and run.stop
    activations, conversation = run.activations, run.request.conversation
    return schema.SavedRun(
        model=run.model,
        request=_request(run.request),
        prompt_tokens=[
            schema.SavedToken(**vars(token), source=old_source(conversation, token.message))
            for token in run.tokens[: run.prompt_length]
        ],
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
        **encode_results(run),
    )


def _request(request: Request) -> schema.SavedRequest:
    conversation, given = request.conversation, request.answer
    return schema.SavedRequest(
        prompt=conversation.text,
        system=conversation.system,
        messages=conversation.messages if conversation.has_turns else None,
        raw=conversation.raw,
        start_token=conversation.start_token,
        special_tokens=conversation.special_tokens,
        max_tokens=request.max_tokens,
        answer_text=given if isinstance(given, str) else None,
        answer_ids=None if isinstance(given, str) else given,
        heads_off=sorted(request.heads_off),
        **vars(request.sampling),
    )
