"""The measurements of a run in a version 1 document."""

from collections.abc import Sequence

from app.engine.experiments import Effect
from app.engine.generation import Choice
from app.runs.removals import source_text
from app.runs.results import (
    Control,
    DeepFit,
    Guess,
    HeadEffects,
    HeadRoles,
    Removal,
    Steering,
    WhatIf,
)
from app.storage.saved.fields import Fields
from app.storage.saved.tokens import ID_RANGE, SOURCES, answer_tokens
from app.text.chat import Prompt
from app.text.tokenizer import Token

_Guesses = tuple[tuple[Guess, ...], ...]


def guesses(fields: Fields, rows: int, answer: Sequence[Token]) -> _Guesses:
    logprobs = fields.floats("logprobs", (rows, len(answer)))
    top_ids = fields.ids("top_ids", (*logprobs.shape, None))
    top_logprobs = fields.floats("top_logprobs", top_ids.shape)
    fields.require(top_ids.shape[2] >= 2, "must hold two or more guesses for each token")
    texts = dict(zip(fields.integers("ids", ID_RANGE), fields.texts("texts"), strict=False))
    fields.require(texts.keys() >= set(top_ids.ravel().tolist()), "lacks the text of a guess")

    def guess(token: Token, logprob: float, ids: list[int], chances: list[float]) -> Guess:
        choice = Choice(token.id, logprob, tuple(ids), tuple(chances))
        return Guess(choice, tuple(texts[guessed] for guessed in ids))

    table = zip(logprobs.tolist(), top_ids.tolist(), top_logprobs.tolist(), strict=True)
    return tuple(tuple(map(guess, answer, *row)) for row in table)


def lens(run: Fields, layers: int, answer: Sequence[Token]) -> _Guesses | None:
    return guesses(run.section("lens"), layers, answer) if run.has("lens") else None


def effect(fields: Fields, answer_length: int) -> Effect:
    shape = (answer_length,)
    return Effect(kl=fields.floats("kl", shape), logprobs=fields.floats("logprobs", shape))


def steering(run: Fields, prompt: Prompt, answer_length: int) -> Steering | None:
    if not run.has("steering"):
        return None
    fields = run.section("steering")

    def listed(name: str) -> tuple[Removal, ...]:
        return tuple(_removal(each, prompt, answer_length) for each in fields.sections(name))

    return Steering(
        unit=fields.one_of("unit", ("word", "sentence", "token")),
        words=listed("words"),
        sentences=listed("sentences"),
        groups=listed("groups"),
        phrases=listed("phrases"),
        controls=tuple(
            Control(each.text("edit"), effect(each.section("effect"), answer_length))
            for each in fields.sections("controls")
        ),
        deep=_deep_fit(fields.section("deep")) if fields.has("deep") else None,
        complete=fields.flag("complete"),
        method=fields.one_of("method", ("delete", "hide")) if fields.has("method") else "delete",
    )


def head_effects(run: Fields, grid: tuple[int, int]) -> HeadEffects | None:
    if not run.has("heads"):
        return None
    fields = run.section("heads")
    return HeadEffects(
        kl=fields.floats("kl", grid, gaps=True),
        logprob_drop=fields.floats("logprob_drop", grid, gaps=True),
    )


def head_roles(run: Fields, grid: tuple[int, int]) -> HeadRoles | None:
    if not run.has("roles"):
        return None
    fields = run.section("roles")
    return HeadRoles(
        previous_token=fields.floats("previous_token", grid),
        duplicate_token=fields.floats("duplicate_token", grid),
        induction=fields.floats("induction", grid),
        sink=fields.floats("sink", grid),
    )


def what_if(fields: Fields) -> WhatIf:
    tokens = answer_tokens(fields)
    places = range(len(tokens) + 1)
    return WhatIf(
        change=fields.text("change"),
        prompt=fields.text("prompt"),
        answer=fields.text("answer"),
        tokens=tokens,
        parts_at=fields.integer("parts_at", places) if fields.has("parts_at") else None,
    )


def _removal(fields: Fields, prompt: Prompt, answer_length: int) -> Removal:
    source, spans = fields.one_of("source", SOURCES), fields.pairs("spans")
    length = len(source_text(prompt, source))
    fields.require(
        bool(spans) and all(start < end <= length for start, end in spans),
        "does not lie inside its prompt",
    )
    slopes = "deep_per_token"
    return Removal(
        text=fields.text("text"),
        spans=spans,
        source=source,
        attention=fields.number("attention"),
        effect=effect(fields.section("effect"), answer_length) if fields.has("effect") else None,
        deep=fields.number("deep") if fields.has("deep") else None,
        moves_sink=fields.flag("moves_sink"),
        deep_per_token=fields.floats(slopes, (answer_length,)) if fields.has(slopes) else None,
    )


def _deep_fit(fields: Fields) -> DeepFit:
    return DeepFit(
        subsets=fields.integer("subsets"),
        held_out=fields.integer("held_out"),
        r_squared=fields.number("r_squared"),
        spearman=fields.number("spearman"),
    )
