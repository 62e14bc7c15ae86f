"""The run or comparison in a version 1 document.

A checksum only shows that nothing changed since the file was written. So every index, offset
and shape is checked too: what opens here can be drawn.
"""

from app.engine.activations import Activations
from app.engine.sampling import Sampling
from app.errors import InputError
from app.model.config import LayerAttention, uniform_attention
from app.runs.comparison import Comparison, Crossing
from app.runs.model import ModelInfo
from app.runs.run import Request, Run, Timing
from app.storage.saved import measurements
from app.storage.saved.fields import Fields, Inconsistent
from app.storage.saved.tokens import ID_RANGE, answer_tokens, prompt_tokens
from app.text.chat import Prompt


def decode(document: Fields) -> Run | Comparison:
    kind = document.one_of("kind", ("run", "comparison"))
    listed = document.sections("runs")
    document.require(0 < len(listed) <= (1 if kind == "run" else 4), "has a wrong number of runs")
    runs = list(map(_run, listed))
    if kind == "run":
        return runs[0]
    shapes = {run.activations.queries.shape[1:] for run in runs}
    document.require(len(shapes) == 1, "compares models of different shapes")
    a, b = (runs[document.integer(side, range(len(runs)))] for side in "ab")
    over_a = _crossing(document.section("over_a"), runs, a, b)
    return Comparison(a, b, over_a, _crossing(document.section("over_b"), runs, b, a))


def _crossing(fields: Fields, runs: list[Run], own: Run, other: Run) -> Crossing:
    run = runs[fields.integer("run", range(len(runs)))]
    fields.require(
        (run.base.prompt, run.base.answer) == (other.base.prompt, own.base.answer),
        "must join one wording's prompt to the other's answer",
    )
    length = len(own.guesses)
    return Crossing(
        run,
        measurements.effect(fields.section("shift"), length),
        measurements.effect(fields.section("deletion"), length) if fields.has("deletion") else None,
        fields.number("noise_floor"),
    )


def _run(fields: Fields) -> Run:
    request = _request(fields.section("request"))
    answer = answer_tokens(fields)
    tokens = prompt_tokens(fields, request.prompt) + answer
    activations = _activations(fields, len(tokens))
    layers, heads = grid = activations.layers, activations.heads
    fields.require(
        all(layer < layers and head < heads for layer, head in request.heads_off),
        "knocks out a head that its model lacks",
    )
    pace = fields.number("tokens_per_second") if fields.has("tokens_per_second") else None
    return Run(
        model=_model(fields.section("model")),
        request=request,
        tokens=tokens,
        answer=fields.text("answer"),
        guesses=measurements.guesses(fields.section("guesses"), 1, answer)[0],
        activations=activations,
        timing=Timing(fields.number("first_token_seconds"), pace),
        sinks=fields.integers("sinks", range(len(tokens))),
        stop=fields.one_of("stop", ("end", "max_tokens", "limit", "given")),
        answer_read=fields.floats("answer_read", (*grid, len(tokens))),
        steering=measurements.steering(fields, request.prompt, len(answer)),
        heads=measurements.head_effects(fields, grid),
        roles=measurements.head_roles(fields, grid),
        lens=measurements.lens(fields, layers, answer),
        what_ifs=tuple(map(measurements.what_if, fields.sections("what_ifs"))),
    )


def _model(fields: Fields) -> ModelInfo:
    return ModelInfo(
        name=fields.text("name"),
        revision=fields.text("revision"),
        backend=fields.text("backend"),
        adapter=fields.text("adapter"),
        precision=fields.one_of("precision", ("full", "q8", "q4")),
    )


def _request(fields: Fields) -> Request:
    system = fields.text("system") if fields.has("system") else None
    given: str | tuple[int, ...] | None = None
    if fields.has("answer_text"):
        given = fields.text("answer_text")
    elif fields.has("answer_ids"):
        given = fields.integers("answer_ids", ID_RANGE)
    try:
        sampling = Sampling(
            temperature=fields.number("temperature"),
            top_k=fields.integer("top_k"),
            top_p=fields.number("top_p"),
            repetition_penalty=fields.number("repetition_penalty"),
            no_repeat_ngram=fields.integer("no_repeat_ngram"),
            seed=fields.integer("seed"),
        )
    except InputError as error:
        raise Inconsistent(f"in its settings, {str(error).strip('-.')}") from error
    return Request(
        prompt=Prompt(fields.text("prompt"), fields.flag("raw"), system),
        max_tokens=fields.integer("max_tokens"),
        answer=given,
        sampling=sampling,
        heads_off=frozenset(fields.pairs("heads_off")),
    )


def _activations(fields: Fields, tokens: int) -> Activations:
    queries = fields.floats("queries", (tokens, None, None, None))
    _, layers, heads, head_size = queries.shape
    keys = fields.floats("keys", (tokens, layers, None, head_size))
    fields.require(heads % keys.shape[2] == 0, "has query heads that its key heads do not divide")
    attention = uniform_attention(keys.shape[1], keys.shape[3], None)
    if fields.has("attention"):
        attention = fields.typed("attention", tuple[LayerAttention, ...])
        fields.require(len(attention) == layers, "must describe the attention of every layer")
    return Activations(queries, keys, fields.floats("value_norms", keys.shape[:3]), attention)
