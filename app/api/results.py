"""What the library gives back: runs, findings, comparisons, studies and tables of tests."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from heedmap.api.calls import Caller, PathName, as_path, checked
from heedmap.api.exports import Export
from heedmap.api.terminal import tables_as_text
from heedmap.arrays import Floats
from heedmap.engine.experiments import read_sites
from heedmap.errors import InputError
from heedmap.explain import comparison as comparisons
from heedmap.explain.ablate import ABLATIONS, ablations
from heedmap.explain.circuits import study as studies
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.effects import EVERY_HEAD, WeighHeads
from heedmap.explain.circuits.patching import Patch, patches_of
from heedmap.explain.heads import ROLES
from heedmap.explain.parts import Parts, Unit
from heedmap.explain.steering import Steer
from heedmap.explain.two_models import ModelComparison, compare_models
from heedmap.explain.why import EVERY_WORD, USUAL_CHECKS, WhyQuestion, as_rival, spacing_notice
from heedmap.ops.sites import Site
from heedmap.report.comparison import verdict_text
from heedmap.report.finding import finding_json
from heedmap.report.heads import margin_json
from heedmap.report.two_models import causes_table
from heedmap.runs import run as runs
from heedmap.runs.fit import require_fit
from heedmap.runs.measurement import Measurement
from heedmap.runs.model import Model, ModelInfo
from heedmap.storage import saved
from heedmap.text.table import Table
from heedmap.text.wording import duration, quoted
from heedmap.trial.results import Results

_WORTH_ANNOUNCING = 10.0  # seconds


class Result:
    """It prints as its command does, and shows as a page in a notebook."""

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return self._export().json()

    def tables(self) -> list[Table]:
        """What the command prints without it."""
        return self._export().tables()

    def export(self, path: PathName) -> None:
        """Write a page (.html), the JSON (.json), a table (.csv) or a run's attention (.npy)."""
        self._export().write(as_path(path))

    def __str__(self) -> str:
        return tables_as_text(self.tables())

    def _repr_html_(self) -> str:
        return self._export().page().embedded()

    def _export(self) -> Export:
        raise NotImplementedError


class _Saveable(Result):
    def save(self, path: PathName) -> None:
        """Write a .heed file, for `heedmap.open`, the window and `heedmap export`."""
        subject = self._export().subject
        assert isinstance(subject, saved.Saved)
        saved.save(subject, as_path(path))


class Run(_Saveable):
    """A prompt's answer. It keeps all that is measured on it, so no rerun is made twice."""

    def __init__(self, run: runs.Run, model: Model | None, caller: Caller, steers: bool) -> None:
        self.record, self._model, self._caller = run, model, caller
        self._steers = steers  # as the command does, but only once it is printed or written
        self.chosen: tuple[int, ...] = ()  # the answer tokens that steering is ranked for

    @property
    def answer(self) -> str:
        return self.record.reply

    @property
    def reasoning(self) -> str | None:
        """What a thinking model wrote before its answer."""
        return self.record.reasoning

    @property
    def tokens(self) -> list[str]:
        """The chat template's, the prompt's and the answer's: the axes of `attention`."""
        return [token.text for token in self.record.tokens]

    @property
    def logprobs(self) -> Floats:
        """[answer token]"""
        return self.record.logprobs

    def attention(self, layer: int | None = None, head: int | None = None) -> Floats:
        """[layer, head, query, key], without the axes that are chosen. It needs no model."""
        activations = self.record.activations
        layers = _chosen("layer", layer, activations.layers)
        heads = _chosen("head", head, activations.heads)
        rows = np.arange(len(activations))
        with self._caller.reporting():
            weights = np.zeros((len(layers), len(heads), len(rows), len(rows)), np.float32)
            for own, at in zip(weights, layers, strict=True):
                count = activations.heads_in(at)  # Qwen3.5's layers differ in it.
                if head is None:
                    own[:count] = activations.weights(at, rows)
                elif heads[0] < count:
                    own[:] = activations.weights(at, rows, heads[0])
        return weights[slice(None) if layer is None else 0, slice(None) if head is None else 0]

    def activations(self, site: Site = "resid_pre", layer: int | None = None) -> Floats:
        """[layer, token, width] of each layer's input, "mlp_out", or "z": its heads' outputs."""
        site, model, run = checked("site", site, Site), self._loaded(), self.record
        layers = _chosen("layer", layer, run.activations.layers)
        # The last token of an answer is never read, so one more stands in for it.
        whole = replace(run.base, answer=(*run.base.answer, 0))
        with self._caller.working(model) as reporter:
            require_fit(model, run, reporter)
            values = read_sites(model.engine, whole, [site], reporter.check)[0][site].copy()
        return values if layer is None else values[layers[0]]

    def why(
        self,
        word: str | None = None,
        *,
        versus: str | None = None,
        tokens: Sequence[int] = (),
        check: int | Literal["all"] = USUAL_CHECKS,
        hide: bool = False,
        instructions: bool = True,
        heads: bool = False,
    ) -> Finding:
        """The causes of the answer's point, or of a word of it, as `heedmap why` finds them.

        `tokens` chooses by index in the answer, in place of `word`. `versus` is a rival.
        """
        versus, chosen = checked("versus", versus, str | None), self._tokens(tokens)
        if word is not None:
            chosen = self._tokens_of(checked("word", word, str))
            versus = versus and as_rival(self.record, chosen[0], versus)
        count = checked("check", check, int | Literal["all"])
        if count != "all" and count < 0:
            raise InputError("`check` is a number of words, 0 or more, or “all”.")
        method: Literal["hide", "delete"] = "hide" if hide else "delete"
        question = WhyQuestion(
            chosen, versus, method, EVERY_WORD if count == "all" else count, instructions
        )
        self.measure(question)
        why = self.record.result(question)
        assert why
        if heads:
            asked = why.subject.tokens, why.subject.versus
            if not self._model or self._model.engine.config.is_differentiable:
                self.measure(SplitMargin(*asked))
            for each in (WeighHeads(*asked, EVERY_HEAD), ROLES):
                self.measure(each)
        return Finding(self.record, question)

    def steer(
        self,
        *,
        by: Unit | None = None,
        hide: bool = False,
        phrases: Sequence[str] = (),
        tokens: Sequence[int] = (),
    ) -> Run:
        """Measure how far the whole answer moves without each word, as `heedmap run` does."""
        found = (Parts(self.record).find(text) for text in checked("phrases", phrases, list[str]))
        spans = tuple(dict.fromkeys(part.spans for part in found))
        self.chosen = self._tokens(tokens)
        self.measure(Steer(checked("by", by, Unit | None), "hide" if hide else "delete", spans))
        self._steers = False
        return self

    def compare(
        self,
        other: Run,
        *,
        patch: bool = False,
        versus: str | None = None,
        tokens: Sequence[int] = (),
    ) -> Comparison:
        """With another wording's run or, if another model made it, with that model."""
        if not isinstance(other, Run):
            raise InputError("A run is compared with another run. Use `model.compare` for texts.")
        versus, chosen = checked("versus", versus, str | None), self._tokens(tokens)
        if versus is not None and not patch:
            raise InputError("A rival sets the margin that patching reads, so it needs that too.")
        loaded_twice = self._model and other._model and self._model is not other._model
        if loaded_twice or not self.record.model.same_weights(other.record.model):
            if patch:
                raise InputError("Patching is between two wordings, on one model.")
            return self._compare_models(other)
        model = self._loaded()
        if patch:
            with self._caller.reporting() as reporter:
                if notice := spacing_notice(self.record, chosen, versus):
                    reporter.notice(notice)
            other.measure(Patch.between(model.tokenizer, self.record, other.record, chosen, versus))
        with self._caller.working(model) as reporter:
            found = comparisons.compare(model, self.record, other.record, reporter)
        return Comparison(found, self, other, chosen)

    def measure(self, measurement: Measurement[Any]) -> None:
        """Make one of the internal measurements. The commands ask for their rarer ones so."""
        if self._model is None and measurement.is_done(self.record):
            self.record = self.record.showing(measurement)
            return
        model, run = self._loaded(), self.record
        with self._caller.working(model) as reporter:
            if (seconds := measurement.estimate(model, run)) > _WORTH_ANNOUNCING:
                time = duration(seconds)
                reporter.notice(f"{measurement.label} will take about {time}. Ctrl-C stops it.")
            for run in measurement.measure(model, self.record, reporter):
                # After Ctrl-C the reruns are kept, and no half-made result is.
                self.record = self.record.with_result(ABLATIONS, ablations(run))
            self.record = run

    def __repr__(self) -> str:
        return f"<Run of {self.record.model.short_name}: {quoted(self.answer, 60)}>"

    def __str__(self) -> str:
        return f"{self.answer}\n\n{super().__str__()}".rstrip()

    def _export(self) -> Export:
        if self._steers:
            self.steer()
        return Export(self.record, self.chosen)

    def _compare_models(self, other: Run) -> Comparison:
        models = self._loaded(), other._loaded()
        with self._caller.working(*models) as reporter:
            found = compare_models(models, self.record, other.record, reporter)
        self.record, other.record = found.a, found.b
        self._steers = other._steers = False
        return Comparison(found, self, other)

    def _loaded(self) -> Model:
        if self._model is None:
            raise InputError(
                "This was not measured before the run was saved. Open it with its model: "
                f"heedmap.open(path, heedmap.load({self.record.model.name!r}))."
            )
        return self._model

    def _tokens(self, tokens: Sequence[int]) -> tuple[int, ...]:
        chosen, count = checked("tokens", tokens, list[int]), len(self.record.predictions)
        if not all(0 <= at < count for at in chosen):
            raise InputError(f"The answer's tokens are numbered 0 to {count - 1}.")
        return tuple(sorted(set(chosen)))

    def _tokens_of(self, word: str) -> tuple[int, ...]:
        """Its first mention as a whole word or, failing that, anywhere and in any case."""
        text, whole = re.escape(word.strip()), self.record.answer
        patterns = re.compile(rf"(?<!\w){text}(?!\w)"), re.compile(text, re.IGNORECASE)
        start = len(whole) - len(self.answer)  # past any reasoning
        found = next(filter(None, (each.search(whole, start) for each in patterns)), None)
        if not (text and found):
            raise InputError(f"{quoted(word)} is not in the answer, {quoted(self.answer, 200)}.")
        tokens = enumerate(self.record.answer_tokens)
        return tuple(at for at, t in tokens if t.start < found.end() and found.start() < t.end)


class Cause(SimpleNamespace):
    """A word, phrase or sentence of the prompt, with the fields that it has in the JSON.

    Those about a rerun are None if it was not rerun.
    """

    text: str
    message: int
    start: int
    end: int
    effect: float | None
    score: float | None
    verdict: Literal["strong", "weak", "unclear"] | None
    chance_before: float | None
    chance_after: float | None
    answer_without: str | None
    instead: str | None
    explanation: str
    grammar: bool


class Finding(_Saveable):
    """Why the model wrote what it did."""

    def __init__(self, run: runs.Run, question: WhyQuestion) -> None:
        # As `heedmap why` has it: with no steering.
        kept = {key: value for key, value in run.results.items() if key.name != Steer.name}
        self.record = replace(run, results=kept).showing(question)
        self._finding = question.finding(self.record)

    @cached_property
    def _json(self) -> dict[str, Any]:
        assert self._finding
        return finding_json(self._finding) | margin_json(self.record)

    @property
    def headline(self) -> str:
        return str(self._json["headline"])

    @property
    def source(self) -> SimpleNamespace | None:
        """Its `kind` is "memory", or "prompt" with the sentence's `text` and place."""
        return SimpleNamespace(**found) if (found := self._json["source"]) else None

    @property
    def words(self) -> list[Cause]:
        """Every word, in the conversation's order."""
        return [Cause(**each) for each in self._json["words"]]

    @property
    def sentences(self) -> list[Cause]:
        return [Cause(**each) for each in self._json["sentences"]]

    @property
    def heads(self) -> dict[str, Floats]:
        """With `heads=True`: "direct", "effect" and "estimate", each [layer, head]."""
        return {name: np.array(of, np.float32) for name, of in self._json.get("heads", {}).items()}

    def __repr__(self) -> str:
        return f"<Finding: {self.headline}>"

    def _export(self) -> Export:
        return Export(self.record)


class Comparison(_Saveable):
    """Two wordings on one model, or two models on one prompt."""

    def __init__(
        self,
        found: comparisons.Comparison | ModelComparison,
        a: Run,
        b: Run,
        chosen: Sequence[int] = (),
    ) -> None:
        self._found, self._chosen = found, chosen
        self.a, self.b = a, b
        self.parts_at = found.parts_at  # the first token of A's answer that differs, or None
        # B's margin under each patch: "residual" and "mlps" by [layer, pair], and "heads".
        patches = patches_of(found)
        grids = patches.grids.items() if patches else ()
        self.patches: dict[str, Floats] = {name: grid.margins for name, grid in grids}

    @property
    def record(self) -> comparisons.Comparison | ModelComparison:
        return replace(self._found, a=self.a.record, b=self.b.record)

    @property
    def verdict(self) -> str:
        if isinstance(record := self.record, ModelComparison):
            return causes_table(record).title
        return verdict_text(record)

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    def _export(self) -> Export:
        for run in (self.a, self.b):
            run._export()  # which measures its steering, if that is still to do
        return Export(self.record, self._chosen)


class Study(Result):
    """Heads and MLPs over many prompts. A name is one of the JSON's, such as "direct"."""

    def __init__(self, study: studies.Study) -> None:
        self.record, self.count = study, study.count
        self.values = study.values  # by name: [prompt, layer, head], or [prompt, layer] for MLPs

    def mean(self, name: str) -> Floats:
        return self.record.mean(self._known(name))

    def sd(self, name: str) -> Floats:
        """The sample's standard deviation over the prompts."""
        return self.record.sd(self._known(name))

    def prompts(self, name: str, *place: int) -> list[tuple[str, float]]:
        """For a layer and a head, or an MLP's layer: each prompt's value, strongest first."""
        shape = self.values[self._known(name)].shape[1:]
        if len(place) != len(shape):
            raise InputError(f"“{name}” takes {len(shape)} numbers after it: layer, then head.")
        place = tuple(
            _chosen(*each)[0] for each in zip(("layer", "head"), place, shape, strict=False)
        )
        texts = [prompt.request.conversation.text for prompt in self.record.prompts]
        return [(texts[at], value) for at, value in self.record.ranked(name, *place)]

    def __repr__(self) -> str:
        return f"<Study of {self.count:,}: {', '.join(self.values)}>"

    def _known(self, name: str) -> str:
        if name not in self.values:
            raise InputError(f"This study has {', '.join(self.values)}, and no {name!r}.")
        return name

    def _export(self) -> Export:
        return Export(self.record)


class Trial(Result):
    """Wordings, each tried on every input."""

    def __init__(self, results: Results, model: ModelInfo) -> None:
        self.record, self._model = results, model
        found = results.to_dict()
        self.passed: list[int] = found["passed"]  # by wording: the inputs that pass every check
        self.answers: list[list[str]] = [
            [cell["answer"] for cell in row] for row in found["results"]
        ]

    def __repr__(self) -> str:
        return f"<Trial: {self.passed} of {len(self.answers[0]):,} inputs passed>"

    def _export(self) -> Export:
        return Export(self.record, model=self._model)


def _chosen(name: str, index: int | None, count: int) -> Sequence[int]:
    """All, or one. A negative index counts from the end."""
    if index is None:
        return range(count)
    if not -count <= (index := checked(name, index, int)) < count:
        raise InputError(f"There is no {name} {index}: this model has {name}s 0 to {count - 1}.")
    return [index % count]
