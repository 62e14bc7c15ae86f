"""A run or a comparison as the document and tensors of a .heed file.

Every key is spelled out, here and in decoding.py, so that renaming a field of a class cannot
change the format.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from app.engine.experiments import Effect
from app.runs.comparison import Comparison, Crossing
from app.runs.results import Guess, Removal, Steering, WhatIf
from app.runs.run import Request, Run
from app.storage.saved.fields import Tensors
from app.text.tokenizer import Token

_Json = dict[str, Any]


def encode(subject: Run | Comparison) -> tuple[_Json, Tensors]:
    encoder = _Encoder()
    if isinstance(subject, Run):
        return {"kind": "run", "runs": [encoder.run(subject, "runs.0")]}, encoder.tensors
    held = (subject.a, subject.b, subject.over_a.run, subject.over_b.run)
    runs = list(dict.fromkeys(held))
    document = {
        "kind": "comparison",
        "runs": [encoder.run(run, f"runs.{at}") for at, run in enumerate(runs)],
        "a": runs.index(subject.a),
        "b": runs.index(subject.b),
        "over_a": encoder.crossing(subject.over_a, runs, "over_a"),
        "over_b": encoder.crossing(subject.over_b, runs, "over_b"),
    }
    return document, encoder.tensors


class _Encoder:
    """Collects tensors, each named after its place in the document."""

    def __init__(self) -> None:
        self.tensors: Tensors = {}
        self._names: dict[int, str] = {}

    def run(self, run: Run, at: str) -> _Json:
        assert run.answer_read is not None
        model, activations = run.model, run.activations
        fields: _Json = {
            "model": {
                "name": model.name,
                "revision": model.revision,
                "backend": model.backend,
                "adapter": model.adapter,
                "precision": model.precision,
            },
            "request": _request(run.request),
            "prompt_tokens": list(map(_token, run.tokens[: run.prompt_length])),
            "answer_tokens": list(map(_token, run.answer_tokens)),
            "answer": run.answer,
            "stop": run.stop,
            "first_token_seconds": run.timing.first_token_seconds,
            "tokens_per_second": run.timing.tokens_per_second,
            "attention": msgspec.to_builtins(activations.attention),
            "sinks": run.sinks,
            "guesses": self._guesses([run.guesses], f"{at}.guesses"),
            "steering": run.steering and self._steering(run.steering, f"{at}.steering"),
            "lens": self._guesses(run.lens, f"{at}.lens") if run.lens else None,
            "what_ifs": list(map(_what_if, run.what_ifs)),
        }
        fields |= self._keep(
            at,
            queries=activations.queries,
            keys=activations.keys,
            value_norms=activations.value_norms,
            answer_read=run.answer_read,
        )
        if heads := run.heads:
            fields["heads"] = self._keep(
                f"{at}.heads", kl=heads.kl, logprob_drop=heads.logprob_drop
            )
        if roles := run.roles:
            fields["roles"] = self._keep(
                f"{at}.roles",
                previous_token=roles.previous_token,
                duplicate_token=roles.duplicate_token,
                induction=roles.induction,
                sink=roles.sink,
            )
        return fields

    def crossing(self, crossing: Crossing, runs: list[Run], at: str) -> _Json:
        return {
            "run": runs.index(crossing.run),
            "shift": self._effect(crossing.shift, f"{at}.shift"),
            "deletion": self._effect(crossing.deletion, f"{at}.deletion"),
            "noise_floor": crossing.noise_floor,
        }

    def _guesses(self, rows: Sequence[Sequence[Guess]], at: str) -> _Json:
        choices = [[guess.choice for guess in row] for row in rows]
        texts = {
            token: text
            for row in rows
            for guess in row
            for token, text in zip(guess.choice.top_ids, guess.top_texts, strict=True)
        }
        return {"ids": list(texts), "texts": list(texts.values())} | self._keep(
            at,
            logprobs=np.array([[c.logprob for c in row] for row in choices], np.float32),
            top_ids=np.array([[c.top_ids for c in row] for row in choices], np.int32),
            top_logprobs=np.array([[c.top_logprobs for c in row] for row in choices], np.float32),
        )

    def _steering(self, steering: Steering, at: str) -> _Json:
        def listed(name: str, removals: Sequence[Removal]) -> _Json:
            return {name: [self._removal(r, f"{at}.{name}.{n}") for n, r in enumerate(removals)]}

        fit = steering.deep
        return {
            "unit": steering.unit,
            "method": steering.method,
            "complete": steering.complete,
            **listed("words", steering.words),
            **listed("sentences", steering.sentences),
            **listed("groups", steering.groups),
            **listed("phrases", steering.phrases),
            "controls": [
                {"edit": control.edit, "effect": self._effect(control.effect, f"{at}.controls.{n}")}
                for n, control in enumerate(steering.controls)
            ],
            "deep": fit
            and {
                "subsets": fit.subsets,
                "held_out": fit.held_out,
                "r_squared": fit.r_squared,
                "spearman": fit.spearman,
            },
        }

    def _removal(self, removal: Removal, at: str) -> _Json:
        slopes = removal.deep_per_token
        return {
            "text": removal.text,
            "spans": removal.spans,
            "source": removal.source,
            "attention": removal.attention,
            "effect": self._effect(removal.effect, at),
            "deep": removal.deep,
            "moves_sink": removal.moves_sink,
        } | ({} if slopes is None else self._keep(at, deep_per_token=slopes))

    def _effect(self, effect: Effect | None, at: str) -> _Json | None:
        return self._keep(at, kl=effect.kl, logprobs=effect.logprobs) if effect else None

    def _keep(self, at: str, **tensors: NDArray[Any]) -> _Json:
        """The name of each. An array that two runs share is stored once."""
        names = {}
        for key, tensor in tensors.items():
            names[key] = self._names.setdefault(id(tensor), f"{at}.{key}")
            self.tensors[names[key]] = tensor
        return names


def _request(request: Request) -> _Json:
    prompt, sampling, given = request.prompt, request.sampling, request.answer
    return {
        "prompt": prompt.text,
        "system": prompt.system,
        "raw": prompt.raw,
        "max_tokens": request.max_tokens,
        "answer_text": given if isinstance(given, str) else None,
        "answer_ids": None if isinstance(given, str) else given,
        "heads_off": sorted(request.heads_off),
        "temperature": sampling.temperature,
        "top_k": sampling.top_k,
        "top_p": sampling.top_p,
        "repetition_penalty": sampling.repetition_penalty,
        "no_repeat_ngram": sampling.no_repeat_ngram,
        "seed": sampling.seed,
    }


def _token(token: Token) -> _Json:
    return {
        "id": token.id,
        "text": token.text,
        "source": token.source,
        "start": token.start,
        "end": token.end,
        "partial": token.partial,
    }


def _what_if(what_if: WhatIf) -> _Json:
    return {
        "change": what_if.change,
        "prompt": what_if.prompt,
        "answer": what_if.answer,
        "answer_tokens": list(map(_token, what_if.tokens)),
        "parts_at": what_if.parts_at,
    }
