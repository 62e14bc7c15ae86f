"""Reading .heed files of versions 1 and 2. Nothing else knows their shapes.

Their reruns become ablations, under the edit that was really made: `why` masked its words then,
so its results open as masked. Numbers of a measurement that is no longer made are archived.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.engine.experiments import Effect
from heedmap.engine.sampling import Sampling
from heedmap.explain.ablate import ABLATIONS, Ablation, Ablations, Held, ablations
from heedmap.explain.answer_words import answer_words
from heedmap.explain.archive import Archived, Row
from heedmap.explain.causes import Why
from heedmap.explain.circuits.margin import Margin
from heedmap.explain.comparison import changed_words
from heedmap.explain.continuations import RunnerUp
from heedmap.explain.differences import Difference
from heedmap.explain.edits import UNCHANGED, Edit, Method
from heedmap.explain.parts import Part, Parts, Unit
from heedmap.explain.point import Point
from heedmap.explain.steering import Steer, Steering
from heedmap.explain.verdict import Subject
from heedmap.explain.what_if import WhatIf
from heedmap.explain.why import WhyQuestion
from heedmap.runs.alignment import parting
from heedmap.runs.fresh import Answer
from heedmap.runs.measurement import Measurement, require_arrays
from heedmap.runs.run import Run
from heedmap.storage.saved.results import read_result
from heedmap.storage.saved.schema import SavedResult
from heedmap.storage.saved.tensors import NamedArrays, from_document
from heedmap.text.conversation import Conversation, Span, Spans
from heedmap.text.tokenizer import Token

_PARTS = "words", "sentences", "groups", "phrases"


@dataclass(frozen=True, eq=False)
class _Removal:
    text: str
    spans: Spans
    attention: float
    effect: Effect | None = None
    deep: float | None = None
    moves_sink: bool = False
    deep_per_token: Floats | None = None


@dataclass(frozen=True, eq=False)
class _Control:
    edit: str
    effect: Effect


@dataclass(frozen=True, eq=False)
class _Steering:
    unit: Unit
    words: tuple[_Removal, ...]
    sentences: tuple[_Removal, ...] = ()
    groups: tuple[_Removal, ...] = ()
    phrases: tuple[_Removal, ...] = ()
    controls: tuple[_Control, ...] = ()
    deep: dict[str, float] | None = None
    complete: bool = False
    method: Method = "delete"


@dataclass(frozen=True)
class _Text:
    """A word of `why`, or an instruction."""

    text: str
    message: int
    start: int
    end: int
    relevance: float = 0.0
    kl: float | None = None
    answer_without: str | None = None
    parts_at: int | None = None


@dataclass(frozen=True)
class _Masking:
    words: tuple[int, ...] = ()
    deleted: bool = False
    control: str | None = None
    echoes: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class _Reruns:
    edits: tuple[_Masking, ...]
    margins: Floats
    logprobs: Floats
    log_odds: Floats
    top_ids: Ints
    top_logprobs: Floats


@dataclass(frozen=True, eq=False)
class _Why:
    tokens: tuple[int, ...]
    versus: str | None
    margin: Margin
    words: tuple[_Text, ...]
    reruns: _Reruns
    runners_up: tuple[RunnerUp, ...] = ()


@dataclass(frozen=True)
class _WhatIf:
    change: str
    prompt: str
    answer: str
    answer_tokens: tuple[Token, ...]
    conversation: Conversation | None = None


@dataclass(frozen=True, eq=False)
class _Tried:
    difference: Difference
    effect: Effect


@dataclass(frozen=True, eq=False)
class _CrossReading:
    shift: Effect
    deletion: Effect | None = None
    controls: tuple[_Control, ...] = ()
    tried: tuple[_Tried, ...] = ()


def upgrade(document: Any) -> Any:
    """The document in today's layout. Its results are for `read_old_result`."""
    try:
        return document | {"runs": [_run(each) for each in document["runs"]]}
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"a field is missing or of the wrong type ({error})") from error


def read_old_result(run: Run, entry: SavedResult, tensors: NamedArrays) -> Run:
    match entry.name:
        case "steering":
            old = from_document(entry.result, _Steering, tensors)
            return _steering(run, from_document(entry.parameters, Steer, tensors), old)
        case "why":
            question = from_document(entry.parameters | {"check": 0}, WhyQuestion, tensors)
            return _why(run, question, from_document(entry.result, _Why, tensors))
        case "instructions":
            return _instructions(
                run, from_document(entry.result["sentences"], list[_Text], tensors)
            )
        case "what_ifs":
            for each in from_document(entry.result, list[_WhatIf], tensors):
                run = _what_if(run, each)
            return run
    return read_result(run, entry, tensors)


def read_old_crossing(
    found: Any, own: Run, other: Run, tensors: NamedArrays
) -> tuple[Point, Ablations]:
    """No point was sought then, so the word at which the answers part stands in for it."""
    old: _CrossReading = from_document(found, _CrossReading, tensors)
    wording, changed = own.request.conversation, changed_words(own, other)[0]
    effects = {
        Edit.rewriting(other.request.conversation): old.shift,
        Edit.without(changed): old.deletion,
        **{Edit.rewriting(each.difference.applied_to(wording)): each.effect for each in old.tried},
    }
    cache = ablations(_with_effects(own, effects, old.controls))
    if other.stop != "given":
        written = _answer(other.answer, other.answer_tokens)
        cache = cache.updated([replace(cache[next(iter(effects))], fresh=written)])
    at = parting(own.answer_tokens, other.answer_tokens)
    words = (w for w in answer_words(own) if at is not None and w.tokens[-1] >= at and w.is_content)
    return Point(next((word.tokens for word in words), ())), cache


def _run(old: Any) -> Any:
    asked = old["request"]
    system = [] if asked.get("system") is None else [{"role": "system", "content": asked["system"]}]
    messages = asked.get("messages") or [*system, {"role": "user", "content": asked["prompt"]}]
    flags = {
        name: asked[name] for name in ("raw", "start_token", "special_tokens") if name in asked
    }
    given = asked.get("answer_ids") if asked.get("answer_text") is None else asked["answer_text"]
    request = asked | {"conversation": {"messages": messages, **flags}, "answer": given}
    request["sampling"] = {each.name: asked[each.name] for each in fields(Sampling)}

    def message(found: Any) -> Any:
        sources = {"system": 0, "prompt": len(messages) - 1, None: found.get("message")}
        return sources[found.get("source")]

    def token(found: Any) -> Any:
        if (at := message(found)) is None:
            return found | {"role": "template", "start": 0, "end": 0}
        return found | {"role": "prompt", "message": at}

    # The newest result of each of these names had a field of its own.
    results = old.get("results") or []
    results = list(results) if isinstance(results, list) else [results]
    if steering := old.get("steering"):
        parts = {
            kind: [p | {"spans": [[message(p), *s] for s in p["spans"]]} for p in steering[kind]]
            for kind in _PARTS
        }
        by = steering.get("by", None if steering["unit"] == "word" else steering["unit"])
        method = {"method": steering.get("method") or "delete"}
        results.append(_entry("steering", steering | parts | method, {"by": by} | method))
    names = {"heads": "heads", "roles": "roles", "layers": "lens", "what_ifs": "what_ifs"}
    results += [_entry(name, old[field], {}) for name, field in names.items() if old.get(field)]
    tokens = list(map(token, old["prompt_tokens"]))
    return old | {"request": request, "prompt_tokens": tokens, "results": results}


def _entry(name: str, result: Any, parameters: Any) -> dict[str, Any]:
    return {"name": name, "parameters": parameters, "result": result}


def _steering(run: Run, steer: Steer, old: _Steering) -> Run:
    kinds: dict[str, tuple[_Removal, ...]] = {kind: getattr(old, kind) for kind in _PARTS}
    words, sentences, groups, phrases = (
        tuple(Part(p.text, p.spans, p.attention, p.moves_sink) for p in own)
        for own in kinds.values()
    )
    removals = [removal for own in kinds.values() for removal in own]
    effects = {Edit.without(each.spans, old.method): each.effect for each in removals}
    run = _with_effects(run, effects, old.controls)
    steering = Steering(old.unit, old.method, words, sentences, groups, phrases, old.complete)
    run = _with(run, steer, steering)
    if not old.deep:
        return run
    rows: list[Row] = [
        {"text": each.text, **each.spans[0]._asdict(), "deep": each.deep}
        | {"deep_per_token": None if each.deep_per_token is None else each.deep_per_token.tolist()}
        for each in removals
        if each.deep is not None
    ]
    run = _with(run, Archived(f"deep ({old.method})"), tuple(rows))
    return _with(run, Archived(f"deep fit ({old.method})"), (dict(old.deep),))


def _why(run: Run, question: WhyQuestion, old: _Why) -> Run:
    reruns, margin, count = old.reruns, old.margin, len(run.predictions)
    require_arrays([len(reruns.edits), count], logprobs=reruns.logprobs, odds=reruns.log_odds)
    tokens = old.tokens if old.versus is None else tuple(min(at, count - 1) for at in margin.tokens)
    is_whole = old.versus is None and not question.tokens and len(answer_words(run)) > 1
    subject = Subject(tokens) if is_whole else Subject.of(tokens, old.versus)
    parts, spans = Parts(run), [Span(word.message, word.start, word.end) for word in old.words]
    cache, found = ablations(run), []
    for row, each in enumerate(reruns.edits):
        # A raw prompt's last word was deleted, since it cannot be hidden from itself.
        method: Method = "delete" if each.deleted else "hide"
        edit = Edit.without((spans[at] for at in each.words), method, sorted(sum(each.echoes, ())))
        if not each.words:
            edit = Edit("control", name=each.control) if each.control else UNCHANGED
        kl = cache[edit].held.kl if cache[edit].held else np.full(count, np.nan, np.float32)  # type: ignore[union-attr]
        arrays = reruns.logprobs, reruns.log_odds, reruns.top_ids, reruns.top_logprobs
        ablation = replace(cache[edit], held=Held(kl, *(array[row] for array in arrays)))
        if subject.rival:
            own = reruns.logprobs[row, list(tokens)].sum()
            ablation = ablation.with_rival(subject.rival, own - reruns.margins[row])
        found.append(ablation)
    run = _with(run, ABLATIONS, cache.updated(found))
    words = tuple(parts.part((span,)) for span in spans)
    relevance = np.array([word.relevance for word in old.words], np.float32)
    why = Why(subject, "hide", words, parts.units("sentence"), relevance, runners_up=old.runners_up)
    return _with(run, replace(question, method="hide"), replace(why, complete=True))


def _instructions(run: Run, sentences: list[_Text]) -> Run:
    names = "text", "message", "start", "end", "kl", "answer_without", "parts_at"
    rows = tuple({name: getattr(each, name) for name in names} for each in sentences)
    return _with(run, Archived("instructions"), rows) if rows else run


def _what_if(run: Run, old: _WhatIf) -> Run:
    edited = old.conversation or run.request.conversation.with_text(old.prompt)
    # Which heads were off is known only from the words of the change, so those keep it apart.
    edit = replace(Edit.rewriting(edited), name=old.change)
    fresh = Ablation(edit, fresh=_answer(old.answer, old.answer_tokens))
    run = _with(run, ABLATIONS, ablations(run).updated([fresh]))
    return _with(run, WhatIf(old.change, edit), True)


def _answer(text: str, tokens: tuple[Token, ...]) -> Answer:
    ends = bool(tokens) and tokens[-1].start == tokens[-1].end
    return Answer(text, tokens, "end" if ends else "max_tokens")


def _with_effects(
    run: Run, effects: dict[Edit, Effect | None], controls: tuple[_Control, ...]
) -> Run:
    cache, count = ablations(run), len(run.predictions)
    effects = effects | {Edit("control", name=each.edit): each.effect for each in controls}
    effects[UNCHANGED] = Effect(np.zeros(count, np.float32), run.logprobs)
    found = []
    for edit, effect in effects.items():
        if effect:
            require_arrays([count], kl=effect.kl, logprobs=effect.logprobs)
            odds = effect.logprobs - np.log(-np.expm1(np.minimum(effect.logprobs, -1e-7)))
            no_guesses = np.zeros((count, 0), np.int64), np.zeros((count, 0), np.float32)
            held = cache[edit].held or Held(effect.kl, effect.logprobs, odds, *no_guesses)
            found.append(replace(cache[edit], held=replace(held, kl=effect.kl)))
    return _with(run, ABLATIONS, cache.updated(found))


def _with(run: Run, measurement: Measurement[Any], result: object) -> Run:
    measurement.validate(run, result)
    return run.with_result(measurement, result)
