"""The run or comparison in the document of a .heed file.

A checksum only shows that nothing changed since the file was written. So every index, offset
and shape is checked too, with a ValueError: what opens here can be drawn.
"""

from dataclasses import fields

from heedmap.engine.activations import Activations
from heedmap.engine.sampling import Sampling
from heedmap.model.config import uniform_attention
from heedmap.progress import Reporter
from heedmap.runs.comparison import Comparison, CrossReading
from heedmap.runs.measurement import require, require_arrays
from heedmap.runs.run import Request, Run, Timing
from heedmap.storage.saved import schema
from heedmap.storage.saved.results import decode_results
from heedmap.storage.saved.tensors import NamedArrays, from_document
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Token


def decode(found: object, tensors: NamedArrays, reporter: Reporter) -> Run | Comparison:
    document: schema.SavedDocument = from_document(found, schema.SavedDocument, tensors)
    runs = [decode_results(_run(saved), saved, tensors, reporter) for saved in document.runs]
    if document.kind == "run":
        require(len(runs) == 1, "it has a wrong number of runs")
        return runs[0]
    shapes = {run.activations.queries.shape[1:] for run in runs}
    require(len(shapes) == 1, "it compares models of different shapes")

    def run_at(index: int | None) -> Run:
        require(index in range(len(runs)), "it names a run that it lacks")
        return runs[index or 0]

    def reading(saved: schema.SavedCrossReading | None, own: Run, other: Run) -> CrossReading:
        run = run_at(saved.run if saved else None)
        assert saved
        joins = (run.base.prompt, run.base.answer) == (other.base.prompt, own.base.answer)
        require(joins, "it must join one wording's prompt to the other's answer")
        parts = (*(each.effect for each in saved.controls), *(each.effect for each in saved.tried))
        for effect in filter(None, (saved.shift, saved.deletion, *parts)):
            require_arrays((len(own.predictions),), **vars(effect))
        return CrossReading(
            run, saved.shift, saved.deletion, saved.noise_floor, saved.controls, saved.tried
        )

    a, b = run_at(document.a), run_at(document.b)
    return Comparison(a, b, reading(document.over_a, a, b), reading(document.over_b, b, a))


def _run(saved: schema.SavedRun) -> Run:
    request, answer = _request(saved.request), saved.answer_tokens
    tokens = (*(_token(token, request.conversation) for token in saved.prompt_tokens), *answer)
    texts = dict(enumerate(message.content for message in request.conversation.messages))
    for at, token in enumerate(tokens):
        answers = at >= len(saved.prompt_tokens)
        whole = saved.answer if answers else texts.get(token.message, "")  # type: ignore[arg-type]
        inside = 0 <= token.start <= token.end <= len(whole) and token.id in range(2**31)
        require(inside and answers == (token.role == "answer"), f"token {at} lies outside its text")
    activations = _activations(saved, len(tokens))
    layers, heads = activations.layers, activations.heads
    require_arrays((layers, heads, len(tokens)), answer_read=saved.answer_read)
    require(all(sink < len(tokens) for sink in saved.sinks), "sinks must be among its tokens")
    known = all(layer < layers and head < heads for layer, head in request.heads_off)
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


def _request(saved: schema.SavedRequest) -> Request:
    messages = saved.messages or Conversation.of(saved.prompt, system=saved.system).messages
    return Request(
        Conversation(messages, saved.raw, saved.start_token, saved.special_tokens),
        saved.max_tokens,
        saved.answer_ids if saved.answer_text is None else saved.answer_text,
        Sampling(**{each.name: getattr(saved, each.name) for each in fields(Sampling)}),
        frozenset(saved.heads_off),
    )


def _token(saved: schema.SavedToken, conversation: Conversation) -> Token:
    message = {"system": 0, "prompt": conversation.last, None: saved.message}[saved.source]
    require(message in (None, *range(len(conversation.messages))), "a token lacks its message")
    if message is None:
        return Token(saved.id, saved.text, "template", partial=saved.partial)
    return Token(saved.id, saved.text, "prompt", saved.start, saved.end, message, saved.partial)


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
        require(turns and sees and 0 < layer.scale < 1e6, "a layer's attention is out of range")
    return Activations(saved.queries, saved.keys, saved.value_norms, attention)
