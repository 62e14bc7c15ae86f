"""Making a run's tokenizer and tokens once, and seeing later that they are still the same."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.text.conversation import Message
from heedmap.text.tokenizer import Tokenizer
from heedmap.training import new_model
from heedmap.training.base_model import reopen_base
from heedmap.training.corpus import Corpus, StoredSource, open_corpus, store_source
from heedmap.training.lessons import LESSONS, count_examples
from heedmap.training.recipe import Recipe
from heedmap.training.run_folder import RunFolder, read_record, write_record
from heedmap.training.sources import Source, file_digest, file_sources, list_files
from heedmap.training.templates import PLAIN_TEMPLATE, tool_support


class DataRecord(msgspec.Struct, frozen=True, kw_only=True):
    """data.json, which is written last and so shows that the preparation is whole."""

    format: Literal[1] = 1
    sources: Annotated[tuple[StoredSource, ...], msgspec.Meta(min_length=1)]
    originals: dict[str, str]  # the SHA-256 of each of the user's files, by its path
    files: dict[str, str]  # and of each that was made from them, by its path in the folder
    base_revision: str | None
    question: str | None  # the first that a user asks, if there are conversations


@dataclass(frozen=True)
class TrainingData:
    record: DataRecord
    corpora: list[Corpus]
    binding: str


def prepare(folder: RunFolder, recipe: Recipe, reporter: Reporter, vet: Callable[[], None]) -> None:
    """Make a new run's tokenizer, and store its data as tokens.

    `vet` is called once the model's shape is known, before the slow work of tokenising.
    """
    originals = dict(_original_digests(recipe, reporter))
    sources = _sources(recipe, reporter)
    revision = None
    if recipe.base is None:
        files = new_model.small_files(recipe, sources, reporter.check)
    else:
        base = reopen_base(recipe.base, reporter)
        files, revision = base.small_files(), base.revision
    folder.write_small_files(files)
    vet()
    tokenizer = Tokenizer.from_folder(folder.path)

    def use_template(source: str) -> Tokenizer:
        files["chat_template.jinja"] = source
        folder.write_small_files(files)
        return Tokenizer.from_folder(folder.path)

    if any(source.has_conversations for source in sources) and not tokenizer.has_template:
        reporter.notice(f"{recipe.base} has no chat template, so it learns a plain one.")
        tokenizer = use_template(PLAIN_TEMPLATE)
    uses_tools = recipe.texts and any(message.is_json for message in _messages(sources))
    if uses_tools and tokenizer.template and (support := tool_support(tokenizer)):
        if recipe.base:
            reporter.notice(
                f"The chat template of {recipe.base} has no place for tools, so it learns to read "
                "and write them as JSON in its messages."
            )
        tokenizer = use_template(support + tokenizer.template.source)
    stored = tuple(
        store_source(source, folder.state / str(index), tokenizer, recipe, reporter)
        for index, source in enumerate(sources)
    )
    made = [*files, *_token_files(len(stored))]
    record = DataRecord(
        sources=stored,
        originals=originals,
        files={name: file_digest(folder.path / name) for name in made},
        base_revision=revision,
        question=_first_question(sources),
    )
    write_record(folder.data_file, record)


def open_data(folder: RunFolder, recipe: Recipe) -> TrainingData:
    record = read_record(folder.data_file, DataRecord)
    for name in {*record.files, *_token_files(len(record.sources))}:
        if file_digest(folder.path / name) != record.files.get(name):
            raise InputError(
                f"{folder.path / name} has changed since this run began, or is damaged, so the "
                f"run cannot go on. Restore it, or {start_anew(folder)}."
            )
    corpora = [
        open_corpus(folder.state / str(index), stored, recipe.context)
        for index, stored in enumerate(record.sources)
    ]
    both = file_digest(folder.recipe_file) + file_digest(folder.data_file)
    return TrainingData(record, corpora, hashlib.sha256(both.encode()).hexdigest())


def require_same_originals(
    folder: RunFolder, recipe: Recipe, record: DataRecord, reporter: Reporter
) -> None:
    """Refuse to resume if the user's texts have changed.

    Text that is gone, as on another machine, is no obstacle: its tokens are in the folder.
    """
    gone = [Path(text) for text in recipe.texts if not Path(text).exists()]
    if gone:
        reporter.notice(f"{gone[0]} is gone. The run goes on with the tokens made from it.")
    now = dict(_original_digests(recipe, reporter, gone))
    for path in sorted({*now, *record.originals}):
        if now.get(path) == record.originals.get(path) or any(map(Path(path).is_relative_to, gone)):
            continue
        change = (
            "removed" if path not in now else "changed" if path in record.originals else "added"
        )
        raise InputError(
            f"The data has changed since this run began: {path} was {change}. Undo that to go "
            f"on, or {start_anew(folder)}."
        )


def start_anew(folder: RunFolder) -> str:
    """The way out of a run that cannot go on."""
    base = f" (--from {folder.path} starts from this one's model)" if folder.holds_model else ""
    return f"start a new run in another folder{base}"


def _sources(recipe: Recipe, reporter: Reporter) -> list[Source]:
    if recipe.lesson:
        count = count_examples(recipe.steps * recipe.rows)
        return LESSONS[recipe.lesson].sources(recipe.seed, count, recipe.context)
    return file_sources(list(map(Path, recipe.texts)), recipe.mix, recipe.encoding, reporter)


def _original_digests(
    recipe: Recipe, reporter: Reporter, gone: Collection[Path] = ()
) -> Iterator[tuple[str, str]]:
    for text in map(Path, recipe.texts):
        for file in [] if text in gone else list_files(text):
            reporter.check()
            yield str(file), file_digest(file)


def _token_files(sources: int) -> list[str]:
    return [f"training/{index}.{kind}" for index in range(sources) for kind in ("tokens", "ends")]


def _messages(sources: list[Source]) -> Iterator[Message]:
    for source in sources:
        for item in source.read() if source.has_conversations else ():
            yield from () if isinstance(item, str) else item.conversation.messages


def _first_question(sources: list[Source]) -> str | None:
    return next((one.content[:200] for one in _messages(sources) if one.role == "user"), None)
