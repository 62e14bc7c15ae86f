"""The run or comparison in the document of a .heed file.

A checksum only shows that nothing changed since the file was written. So every index, offset
and shape is checked too, with a ValueError: what opens here can be drawn.
"""

from typing import Any

from heedmap.engine.activations import Activations
from heedmap.engine.recurrence import Recurrence
from heedmap.explain.comparison import Comparison, CrossReading
from heedmap.explain.edits import Edit
from heedmap.explain.point import POINT
from heedmap.explain.two_models import ModelComparison
from heedmap.model.config import every_head, has_head, uniform_attention
from heedmap.progress import Reporter
from heedmap.runs.measurement import require, require_arrays
from heedmap.runs.run import Run, Timing
from heedmap.storage.saved import migrate, schema
from heedmap.storage.saved.results import decode_results, read_result
from heedmap.storage.saved.tensors import NamedArrays, from_document


def decode(
    found: Any, tensors: NamedArrays, version: int, reporter: Reporter
) -> Run | Comparison | ModelComparison:
    is_old = version < 3
    upgraded = migrate.upgrade(found) if is_old else found
    document: schema.SavedDocument = from_document(upgraded, schema.SavedDocument, tensors)
    read = migrate.read_old_result if is_old else read_result
    runs = [
        decode_results(_run(each), each.results, tensors, reporter, read) for each in document.runs
    ]
    if document.kind == "run":
        require(len(runs) == 1, "it has a wrong number of runs")
        return runs[0]
    if document.kind == "models":
        require(len(runs) == 2, "it has a wrong number of runs")
        return ModelComparison(runs[0], runs[1])
    shapes = {(*run.activations.queries.shape[1:], *every_head(run.activations)) for run in runs}
    require(len(shapes) == 1, "it compares models of different shapes")

    def run_at(index: int | None) -> Run:
        require(index in range(len(runs)), "it names a run that it lacks")
        return runs[index or 0]

    def reading(name: str, own: Run, other: Run) -> CrossReading:
        saved: schema.SavedCrossReading | None = getattr(document, name)
        run = run_at(saved.run if saved else None)
        assert saved
        joins = (run.base.prompt, run.base.answer) == (other.base.prompt, own.base.answer)
        require(joins, "it must join one wording's prompt to the other's answer")
        point, cache = saved.point, saved.ablations
        if is_old:
            point, cache = migrate.read_old_crossing(found[name], own, other, tensors)
        POINT.validate(own, point)
        cache.validate(own)
        shift = cache[Edit.rewriting(other.request.conversation)].held
        require(bool(shift and shift.covers(range(len(own.predictions)))), "it lacks its shift")
        return CrossReading(run, point, cache)

    a, b = run_at(document.a), run_at(document.b)
    return Comparison(a, b, reading("over_a", a, b), reading("over_b", b, a))


def _run(saved: schema.SavedRun) -> Run:
    request, answer = saved.request, saved.answer_tokens
    tokens = (*saved.prompt_tokens, *answer)
    texts = dict(enumerate(message.content for message in request.conversation.messages))
    require(bool(texts) and request.max_tokens > 0, "its request lacks a prompt or a length")
    for at, token in enumerate(tokens):
        answers = at >= len(saved.prompt_tokens)
        require(token.message is None or token.message in texts, "a token lacks its message")
        whole = saved.answer if answers else texts.get(token.message, "")  # type: ignore[arg-type]
        inside = 0 <= token.start <= token.end <= len(whole) and token.id in range(2**31)
        require(inside and answers == (token.role == "answer"), f"token {at} lies outside its text")
    activations = _activations(saved, len(tokens))
    require_arrays((*saved.queries.shape[1:3], len(tokens)), answer_read=saved.answer_read)
    require(all(sink < len(tokens) for sink in saved.sinks), "sinks must be among its tokens")
    known = all(has_head(head, activations) for head in request.heads_off)
    require(known, "it knocks out a head that its model lacks")
    saved.predictions.validate(1, len(answer))
    return Run(
        model=saved.model,
        request=request,
        tokens=tokens,
        answer=saved.answer,
        predictions=tuple(saved.predictions.rows(answer)[0]),
        activations=activations,
        timing=Timing(saved.first_token_seconds, saved.tokens_per_second),
        sinks=saved.sinks,
        stop=saved.stop,
        answer_read=saved.answer_read,
    )


def _activations(saved: schema.SavedRun, tokens: int) -> Activations:
    shaped = saved.queries.ndim == saved.keys.ndim == 4 and saved.queries.size and saved.keys.size
    require(bool(shaped), "queries and keys must name tensors with four axes")
    (_, layers, heads, size), kv_heads = saved.queries.shape, saved.keys.shape[2]
    require_arrays((tokens, layers, heads, size), queries=saved.queries)
    require_arrays((tokens, layers, kv_heads, size), keys=saved.keys)
    require_arrays((tokens, layers, kv_heads), value_norms=saved.value_norms)
    require(heads % kv_heads == 0, "its key heads do not divide its query heads")
    attention = saved.attention or uniform_attention(layers, size, None)
    require(len(attention) == layers, "attention must describe each of its layers")
    for layer in attention:
        turns = not layer.rope or (0 < layer.rope.size <= size and layer.rope.theta > 0)
        sees = layer.window is None or layer.window in range(1, 2**31)
        scaled = 0 < layer.scale < 1e6 and 0 <= layer.cap < 1e6
        require(turns and sees and scaled, "a layer's attention is out of range")
    if saved.recurrence:
        _validate_recurrence(saved.recurrence, tokens, layers)
    return Activations(saved.queries, saved.keys, saved.value_norms, attention, saved.recurrence)


def _validate_recurrence(own: Recurrence, tokens: int, softmax_layers: int) -> None:
    shaped = own.keys.ndim == 4 and own.strengths.ndim == 3 and own.keys.size and own.strengths.size
    require(bool(shaped), "a recurrence's keys must have four axes, and its strengths three")
    count, (key_heads, size) = len(own.layers), own.keys.shape[2:]
    in_order = [layer for layer in range(softmax_layers + count) if layer in own.layers]
    require(list(own.layers) == in_order, "its recurrent layers are not among its layers")
    require(own.heads % key_heads == 0, "its key heads do not divide its heads")
    require_arrays((tokens, count, key_heads, size), queries=own.queries, keys=own.keys)
    by_head = {"log_decays": own.log_decays, "strengths": own.strengths, "norms": own.value_norms}
    require_arrays((tokens, count, own.heads), False, **by_head)
