"""Where the library starts: loading a model, giving it prompts, and opening a saved run."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack, get_type_hints
from weakref import WeakSet

from heedmap.api.calls import Caller, PathName, as_path, checked
from heedmap.api.results import Comparison, Run, Study, Trial
from heedmap.engine.backends import BackendChoice
from heedmap.errors import InputError
from heedmap.explain.circuits.study import Ablation, study_heads, study_patches
from heedmap.model.matrix import Precision
from heedmap.runs import model as models
from heedmap.runs import run as runs
from heedmap.runs.answering import last, stream_answer
from heedmap.runs.prompts import SAMPLING, Prompt, PromptOptions, sampling_for
from heedmap.storage import saved
from heedmap.text.chat_files import read_tools
from heedmap.trial.results import try_inputs

Messages = Sequence[Mapping[str, Any]]
Rows = PathName | Iterable[str | Mapping[str, Any]]

_LOADED: WeakSet[models.Model] = WeakSet()


class Options(TypedDict, total=False):
    """The commands' options of the same names."""

    system: str | None
    max_tokens: int
    max_reasoning: int
    answer: str | None
    raw: bool
    start_token: bool
    special_tokens: bool
    thinking: bool
    tools: list[dict[str, Any]] | None
    knock_out: list[tuple[int, int]]
    temperature: float | None
    top_k: int
    top_p: float
    repetition_penalty: float
    no_repeat_ngram: int
    seed: int


class Model:
    """A loaded model. `heedmap.load` makes one."""

    def __init__(self, loaded: models.Model, caller: Caller) -> None:
        self.loaded, self._caller = loaded, caller
        self.name = loaded.info.name
        self.backend = loaded.info.backend
        self.n_layers, self.n_heads = loaded.engine.config.layers, loaded.engine.config.most_heads

    def run(self, prompt: str | Messages, *, steer: bool = True, **options: Unpack[Options]) -> Run:
        """Answer a text or a list of messages.

        Steering is measured when the run is first printed or written, unless `steer` is False.
        """
        with self._caller.reporting() as reporter:
            request = self._options(options).request(prompt, reporter)
        return self.answer(request, steer)

    def compare(
        self,
        a: str | Messages,
        b: str | Messages | None = None,
        *,
        against: "Model | None" = None,
        patch: bool = False,
        versus: str | None = None,
        steer: bool = True,
        **options: Unpack[Options],
    ) -> Comparison:
        """Two wordings on this model, or one prompt on this model and `against`."""
        if (b is None) == (against is None):
            raise InputError("Give either a second wording, or a second model as `against`.")
        if not isinstance(against, Model | None):
            raise InputError("`against` takes a model that `heedmap.load` has loaded.")
        first = self.run(a, steer=steer, **options)
        second = (against or self).run(a if b is None else b, steer=steer, **options)
        return first.compare(second, patch=patch, versus=versus)

    def heads(
        self, prompts: Rows, *, ablation: Ablation = "zero", **options: Unpack[Options]
    ) -> Study:
        """Each head's direct share and effect over many prompts, as `why --heads --mean`.

        `prompts` is a file of JSON Lines, or texts, or dicts with `prompt`, `answer` and `versus`.
        """
        return self.study(self._rows(prompts, options), checked("ablation", ablation, Ablation))

    def patch(self, pairs: Rows, **options: Unpack[Options]) -> Study:
        """Patch each head and MLP over many pairs, as `compare --pairs --patch`.

        A pair has `a` and `b`, and may have `answer` and `versus`.
        """
        return self.study(self._rows(pairs, options), None)

    def try_inputs(
        self,
        wordings: str | Iterable[str | Messages],
        inputs: PathName | Iterable[str | Mapping[str, Any]],
        *,
        checks: str | Iterable[str] = (),
        rules: bool = False,
        fix: bool = False,
        shorten: bool = False,
        **options: Unpack[Options],
    ) -> Trial:
        """Answer each wording on each input, as `heedmap try`. `inputs` is a file, or rows."""
        for name, value in (("wordings", wordings), ("inputs", inputs), ("checks", checks)):
            _require_several(name, value)
        with self._caller.working(self.loaded) as reporter:
            request = self._options(options).request("any", reporter)
            results = try_inputs(
                self.loaded,
                wordings,
                inputs,
                checks=checks,
                rules=rules,
                fix=fix,
                shorten=shorten,
                request=replace(
                    request,
                    conversation=request.conversation.with_text(""),
                    max_tokens=request.max_tokens if "max_tokens" in options else 0,
                ),
                reporter=reporter,
            )
        return Trial(results, self.loaded.info)

    # The commands come in here, with their prompts already read.

    def answer(
        self,
        request: runs.Request,
        steer: bool = False,
        watch: Callable[[runs.Run], object] = lambda run: None,
        draft: Sequence[int] = (),
    ) -> Run:
        with self._caller.working(self.loaded) as reporter:
            for run in stream_answer(self.loaded, request, reporter, draft):
                watch(run)
        return Run(run, self.loaded, self._caller, steer)

    def study(self, prompts: Sequence[Prompt], ablation: Ablation | None) -> Study:
        """With no ablation, they are pairs to patch."""
        with self._caller.working(self.loaded) as reporter:
            if ablation is None:
                return Study(last(study_patches(self.loaded, prompts, reporter)))
            return Study(last(study_heads(self.loaded, prompts, ablation, reporter)))

    def __repr__(self) -> str:
        return (
            f"<Model {self.name} on {self.backend}: {self.n_layers} layers of {self.n_heads} heads>"
        )

    def _options(self, options: Options) -> PromptOptions:
        kinds, given = get_type_hints(Options), dict[str, Any]()
        for name, value in options.items():
            if name not in kinds:
                raise InputError(f"There is no option `{name}`. There are {', '.join(kinds)}.")
            given[name] = checked(name, value, kinds[name])
        if given.get("max_tokens", 1) < 1:
            raise InputError("`max_tokens` must be 1 or more.")
        sampling = sampling_for(**{name: given.pop(name) for name in SAMPLING if name in given})
        if given.get("tools") is not None:
            given["tools"] = read_tools(given["tools"])
        heads_off = frozenset(given.pop("knock_out", ()))
        return PromptOptions(self.name, sampling=sampling, heads_off=heads_off, **given)

    def _rows(self, rows: Rows, options: Options) -> list[Prompt]:
        _require_several("prompts", rows)
        usual = self._options(options)
        with self._caller.reporting() as reporter:
            if isinstance(rows, str | os.PathLike):
                return usual.read_table(as_path(rows), reporter)
            given = ({"prompt": row} if isinstance(row, str) else row for row in rows)
            numbered = ((f"Row {number:,}", row) for number, row in enumerate(given, 1))
            return usual.read_rows(numbered, reporter)


def load(
    name: PathName | None = None,
    *,
    backend: BackendChoice = "auto",
    precision: Precision = "full",
    quiet: bool = False,
) -> Model:
    """Load a hub name, a folder, a GGUF file, an Ollama model, or "tiny", which is built in.

    With no name, the default for this machine. `quiet` hides progress and notices.
    """
    options = models.ModelOptions(
        os.fspath(name) if isinstance(name, os.PathLike) else checked("name", name, str | None),
        checked("backend", backend, BackendChoice),
        checked("precision", precision, Precision),
    )
    caller = Caller(quiet)
    with caller.reporting() as reporter:
        loaded = models.load_model(options, reporter, beside=_LOADED)
    _LOADED.add(loaded)
    return Model(loaded, caller)


def open(path: PathName, model: Model | None = None) -> Run | Comparison:
    """Open a .heed file. With `model`, more can be measured on it."""
    if not isinstance(model, Model | None):
        raise InputError("`model` takes a model that `heedmap.load` has loaded.")
    caller, loaded = (model._caller, model.loaded) if model else (Caller(), None)
    with caller.reporting() as reporter:
        subject = saved.load(as_path(path), reporter)
    if isinstance(subject, runs.Run):
        return Run(subject, loaded, caller, steers=False)
    a, b = (Run(run, loaded, caller, steers=False) for run in (subject.a, subject.b))
    return Comparison(subject, a, b)


def _require_several(name: str, value: object) -> None:
    if not isinstance(value, Iterable | os.PathLike) or isinstance(value, Mapping | bytes):
        raise InputError(f"`{name}` must be a list, and not {type(value).__name__}.")
