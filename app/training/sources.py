"""Finding a user's text and conversations, and reading them a piece at a time."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from heedmap.errors import InputError, located
from heedmap.files import reading_file
from heedmap.progress import SILENT, Reporter
from heedmap.text.chat_files import (
    JSON_SUFFIXES,
    Dialogue,
    is_document,
    is_record,
    parse_records,
    read_dialogue,
)
from heedmap.text.files import read_text_blocks
from heedmap.text.wording import visible

_Content = Literal["text", "documents", "conversations"]
SourceKind = Literal["text", "examples"]
NEXT_DOCUMENT = ""
"""Among the pieces of a text, the place where one file or record ends and another begins."""

_PIECE = 2**14  # characters; the tokenizers library needs about 100 bytes for each
_LONGEST_LINE = 2**28
_LONGEST_TAG = 64
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can hold one, and no tokenizer can


@dataclass(frozen=True)
class Source:
    """Data that is mixed with others by `weight` or, without one, by its size.

    `read` starts afresh at each call. A "text" is its pieces joined, and is cut into windows;
    each of the "examples" is one sequence, and is a conversation or a short text.
    """

    name: str
    kind: SourceKind
    read: Callable[[], Iterable[str | Dialogue]]
    weight: float | None = None
    has_conversations: bool = False
    has_documents: bool = False  # records of text, which only an end token can keep apart


def holds_conversations(path: Path, encoding: str | None) -> bool:
    return "conversations" in _readable_files(path, encoding, SILENT).values()


def list_files(path: Path) -> list[Path]:
    """The file itself, or all files under a folder except hidden ones and those of models."""
    with reading_file(path):
        if path.is_file():
            return [path]
        if not path.is_dir():
            fault = "is not a file or a folder" if path.exists() else "does not exist"
            raise InputError(f"{path} {fault}. Give a text file, or a folder of them.")
    found = []
    for parent, folders, names in os.walk(path):
        here = Path(parent)
        folders[:] = [one for one in folders if one[0] != "." and not _is_model(here / one)]
        found += [here / name for name in names if name[0] != "." and (here / name).is_file()]
    return sorted(found, key=lambda file: file.parts)


def file_digest(path: Path) -> str:
    with reading_file(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_sources(
    paths: Sequence[Path], mix: Sequence[float], encoding: str | None, reporter: Reporter
) -> list[Source]:
    """The user's files as sources.

    With no `mix`, all text is one source, and all conversations are another.
    """
    groups = [_readable_files(path, encoding, reporter) for path in paths]
    names = [path.name for path in paths]
    if not mix:
        files = {file: content for group in groups for file, content in group.items()}
        name = names[0] if len(names) == 1 else f"{names[0]} and the rest"
        return _sources_of(name, files, None, encoding, reporter)
    return [
        source
        for name, files, weight in zip(names, groups, mix, strict=True)
        for source in _sources_of(name, files, weight, encoding, reporter)
    ]


def _sources_of(
    name: str,
    files: dict[Path, _Content],
    weight: float | None,
    encoding: str | None,
    reporter: Reporter,
) -> list[Source]:
    talks: dict[Path, _Content] = {
        file: content for file, content in files.items() if content == "conversations"
    }
    texts = {file: content for file, content in files.items() if file not in talks}
    sources = []
    for some in filter(None, (texts, talks)):
        share = None if weight is None else weight * _size(some) / _size(files)
        read = partial(_read_files, some, encoding, reporter)
        kind: SourceKind = "examples" if some is talks else "text"
        sources.append(Source(name, kind, read, share, some is talks, "documents" in some.values()))
    return sources


def _readable_files(path: Path, encoding: str | None, reporter: Reporter) -> dict[Path, _Content]:
    """A folder may hold pictures and the like. A file that was named has to be readable."""
    files, left_out = {}, []
    for file in list_files(path):
        reporter.check()
        if _SURROGATE.search(str(file)):  # The run's records could not hold it.
            raise InputError(f"The name of {visible(str(file))} is not valid UTF-8. Rename it.")
        try:
            if content := _content_of(file, encoding):
                files[file] = content
        except InputError as error:
            if file == path or file.suffix.lower() in JSON_SUFFIXES[1:]:
                raise
            left_out.append(str(error))
    if left_out:
        count = "One file is" if len(left_out) == 1 else f"{len(left_out):,} files are"
        reporter.notice(f"{count} left out. {left_out[0]}")
    if not files:
        raise InputError(f"{path} holds no text to learn from. {' '.join(left_out[:1])}".strip())
    return files


def _content_of(file: Path, encoding: str | None) -> _Content | None:
    """Going by its first record. None if it is blank."""
    blocks = partial(read_text_blocks, file, SILENT, encoding)
    opening = next((block.lstrip() for block in blocks() if block.strip()), None)
    if opening is None:
        return None
    named_json = file.suffix.lower() in JSON_SUFFIXES
    if not named_json and not opening.startswith(("{", "[")):
        return "text"
    try:
        where, first = next(parse_records(_lines(file, blocks()), str(file)), ("", None))
    except InputError:
        if named_json:
            raise
        return "text"
    if is_document(first):
        return "documents"
    if not named_json and not is_record(first):
        return "text"
    if not where:
        return None
    with located(f"{file}, {where}"):
        read_dialogue(first)
    return "conversations"


def _read_files(
    files: dict[Path, _Content], encoding: str | None, reporter: Reporter
) -> Iterator[str | Dialogue]:
    total, done = _size(files), 0

    def blocks(file: Path) -> Iterator[str]:
        read = 0
        for block in read_text_blocks(file, reporter, encoding):
            reporter.check()
            reporter.progress("Reading the text", min(done + read, total - 1), total)
            read += len(block)
            yield block

    for file, content in files.items():
        if done and content != "conversations":
            yield NEXT_DOCUMENT
        if content == "text":
            yield from _pieces(blocks(file))
        else:
            yield from _records(file, content, blocks(file))
        done += _size([file])
    reporter.progress("Reading the text", total, total)


def _pieces(blocks: Iterable[str]) -> Iterator[str]:
    """Cut just after a word where there is one, since no token reaches across that place."""
    text = ""
    for block in blocks:
        text, start = text + block, 0
        while len(text) - start > _PIECE:
            window = text[start : start + _PIECE]
            tag = max(window.rfind("<", -_LONGEST_TAG), 0)  # It may open a special token.
            length = len(window[: max(window.rfind(" "), 0)].rstrip()) or tag or _PIECE
            yield window[:length]
            start += length
        text = text[start:]
    if text:
        yield text


def _records(file: Path, content: _Content, blocks: Iterable[str]) -> Iterator[str | Dialogue]:
    for index, (where, record) in enumerate(parse_records(_lines(file, blocks), str(file))):
        with located(f"{file}, {where}"):
            if is_document(record) != (content == "documents"):
                raise InputError(
                    f"The file begins with {content}, and this record is not one. Keep records of "
                    "“text” and conversations in separate files."
                )
            item = record["text"] if content == "documents" else read_dialogue(record)
            if half := _SURROGATE.search(json.dumps(record, ensure_ascii=False)):
                raise InputError(f"It has U+{ord(half[0]):X}, which is half of a character.")
        if isinstance(item, Dialogue):
            yield item
        elif item:
            yield from [NEXT_DOCUMENT] if index else []
            yield from _pieces([item])


def _lines(file: Path, blocks: Iterable[str]) -> Iterator[str]:
    unfinished: list[str] = []
    for block in blocks:
        *lines, rest = block.split("\n")
        for line in lines:
            yield "".join([*unfinished, line])
            unfinished = []
        unfinished.append(rest)
        if sum(map(len, unfinished)) > _LONGEST_LINE:
            raise InputError(
                f"{file} has a line of more than {_LONGEST_LINE:,} characters. "
                "Put each record on a line of its own."
            )
    yield "".join(unfinished)


def _is_model(folder: Path) -> bool:
    return (folder / "model.safetensors").exists() or (folder / "training/recipe.json").exists()


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)
