"""A model ready to run: its tokenizer and its engine."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.engine.backends import BackendChoice, load_engine, uses_gpu
from app.engine.engine import Engine
from app.errors import HeedmapError, InputError
from app.model import hub
from app.model.checkpoint import Checkpoint
from app.model.families import read_config
from app.model.matrix import Precision
from app.model.text_files import read_settings
from app.ops.batch import Branch
from app.progress import SILENT, Reporter
from app.text.chat import encode_prompt
from app.text.conversation import Conversation
from app.text.tokenizer import Tokenizer


def short_name(name: str) -> str:
    """The last part of a hub name or a folder's path."""
    return name.replace("\\", "/").rstrip("/").rpartition("/")[2] or name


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

    @property
    def short_name(self) -> str:
        return short_name(self.name)

    def same_weights(self, other: "ModelInfo") -> bool:
        return (self.revision, self.precision) == (other.revision, other.precision)


class Model:
    def __init__(self, name: str, revision: str, tokenizer: Tokenizer, engine: Engine) -> None:
        backend = engine.backend
        self.info = ModelInfo(name, revision, backend.name, backend.adapter, engine.precision)
        self.tokenizer = tokenizer
        self.engine = engine

    def estimate_seconds(self, branches: Iterable[Branch], scored: int = 0) -> float:
        """For running these branches, with this many rows of each scored."""
        return self.engine.pace.seconds(branches, scored)


def load_model(
    options: ModelOptions, reporter: Reporter = SILENT, prompts: Iterable[Conversation] = ()
) -> Model:
    """If the model could not read one of `prompts`, that is said before its weights are loaded."""
    files = locate_model(options, reporter)
    checkpoint = Checkpoint(files.folder)
    tokenizer = Tokenizer.from_folder(files.folder)
    if tokenizer.size > checkpoint.config.vocabulary:
        raise InputError(
            f"tokenizer.json has {tokenizer.size:,} tokens, but config.json's vocab_size is "
            f"{checkpoint.config.vocabulary:,}. They belong to different models."
        )
    for prompt in prompts:
        encode_prompt(tokenizer, prompt, checkpoint.config.token_limit)
    try:
        engine = load_engine(checkpoint, options.backend, options.precision, reporter)
    except MemoryError as error:
        raise HeedmapError(
            f"{files.name} does not fit in this machine's memory. "
            f"Choose a smaller model, such as {hub.CPU_DEFAULT}."
        ) from error
    return Model(files.name, files.revision, tokenizer, engine)


def locate_model(options: ModelOptions, reporter: Reporter = SILENT) -> hub.ModelFiles:
    """Only a default is ever replaced by another model."""
    if options.name is not None:
        return hub.locate(
            options.name, reporter, lambda at: read_config(read_settings(at / "config.json"))
        )
    if uses_gpu(options.backend, reporter):
        try:
            return hub.locate(hub.GPU_DEFAULT, reporter)
        except hub.ModelUnavailable:
            reporter.notice(f"{hub.GPU_DEFAULT} cannot be fetched, so {hub.CPU_DEFAULT} runs.")
    return hub.locate(hub.CPU_DEFAULT, reporter)
