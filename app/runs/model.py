"""A model ready to run: its tokenizer and its engine."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from heedmap import recovery
from heedmap.engine.backends import BackendChoice, load_engine, uses_gpu
from heedmap.engine.engine import Engine
from heedmap.errors import HeedmapError
from heedmap.model import hub
from heedmap.model.checkpoint import read_folder_config
from heedmap.model.matrix import Precision
from heedmap.model.revision import same_revision
from heedmap.model.weights import StoredMatrices
from heedmap.ops.batch import Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.opening import open_files
from heedmap.text.chat import encode_prompt
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer


def short_name(name: str) -> str:
    """The last part of a hub name or a path. Ollama names a file by a digest, which is cut."""
    last = name.replace("\\", "/").rstrip("/").rpartition("/")[2] or name
    return last[:19] if re.fullmatch(r"sha256-[0-9a-f]{64}", last) else last


@dataclass(frozen=True)
class ModelOptions:
    name: str | None = None  # None: the default for this machine
    backend: BackendChoice = "auto"
    precision: Precision = "full"


@dataclass(frozen=True)
class ModelInfo:
    name: str
    revision: str
    backend: str
    adapter: str
    precision: Precision
    rounding: str | None = None  # the file's own, such as Q4_K; `precision` may round further

    @property
    def rounded_to(self) -> str | None:
        """None if the weights are the published ones."""
        asked = None if self.precision == "full" else self.precision
        return ", then ".join(filter(None, (self.rounding, asked))) or None

    @property
    def precision_note(self) -> str:
        if self.rounding:
            return f"rounded model: {self.rounded_to}"
        return f"weights rounded to {self.rounded_to}" if self.rounded_to else "full precision"

    @property
    def short_name(self) -> str:
        return short_name(self.name)

    def same_weights(self, other: "ModelInfo") -> bool:
        return same_revision(self.revision, other.revision) and self.precision == other.precision


class Model:
    def __init__(
        self, files: hub.ModelFiles, tokenizer: Tokenizer, engine: Engine, rounding: str | None
    ) -> None:
        backend = engine.backend
        self.info = ModelInfo(
            files.name, files.revision, backend.name, backend.adapter, engine.precision, rounding
        )
        self.files = files
        self.tokenizer = tokenizer
        self.engine = engine

    def estimate_seconds(self, branches: Iterable[Branch], scored: int = 0) -> float:
        """For running these branches, with this many rows of each scored."""
        return self.engine.costs.seconds(branches, scored)


def load_model(
    options: ModelOptions,
    reporter: Reporter = SILENT,
    prompts: Iterable[Conversation] = (),
    beside: Iterable[Model] = (),
) -> Model:
    return load_files(locate_model(options, reporter), options, reporter, prompts, beside)


def load_files(
    files: hub.ModelFiles,
    options: ModelOptions,
    reporter: Reporter = SILENT,
    prompts: Iterable[Conversation] = (),
    beside: Iterable[Model] = (),
) -> Model:
    """Load a model from files that have been located.

    If the model could not read one of `prompts`, that is said before its weights are loaded.
    So is a lack of memory for it `beside` the models that stay loaded.
    """
    recovery.leave("model", {"name": files.name, "precision": options.precision})
    tensors, parts = open_files(files)
    tokenizer = Tokenizer(parts)
    for notice in parts.notices:
        reporter.notice(notice)
    for prompt in prompts:
        encode_prompt(tokenizer, prompt, tensors.config.token_limit)
    backends = (other.engine.backend for other in beside)
    taken = sum(backend.resident_bytes for backend in backends if not backend.is_gpu)
    try:
        engine = load_engine(tensors, options.backend, options.precision, reporter, taken)
    except MemoryError as error:
        raise HeedmapError(
            f"{files.name} does not fit in this machine's memory. "
            f"Choose a smaller model, such as {hub.CPU_DEFAULT}."
        ) from error
    rounding = tensors.rounding if isinstance(tensors, StoredMatrices) else None
    if rounding:
        reporter.notice(
            f"{short_name(files.name)} is a rounded model ({rounding}). Even at full precision, "
            "it may answer otherwise than the published one."
        )
    return Model(files, tokenizer, engine, rounding)


def default_model(backend: BackendChoice, reporter: Reporter = SILENT) -> str:
    return hub.GPU_DEFAULT if uses_gpu(backend, reporter) else hub.CPU_DEFAULT


def locate_model(options: ModelOptions, reporter: Reporter = SILENT) -> hub.ModelFiles:
    """Find the model's files, and download them if need be.

    Only a default is ever replaced by another model.
    """
    if options.name is not None:
        return hub.locate(options.name, reporter, read_folder_config)
    if default_model(options.backend, reporter) == hub.GPU_DEFAULT:
        try:
            return hub.locate(hub.GPU_DEFAULT, reporter)
        except hub.ModelUnavailable as error:
            reporter.notice(f"{error} For now, {hub.CPU_DEFAULT} runs in its place.")
    return hub.locate(hub.CPU_DEFAULT, reporter)
