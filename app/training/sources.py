"""Finding a user's text and conversations, and reading them a piece at a time."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from heedmap.errors import InputError
from heedmap.files import reading_file
from heedmap.progress import Reporter
from heedmap.text.conversation import Message
from heedmap.text.files import read_text_blocks

MessageList = tuple[Message, ...]
SourceKind = Literal["text", "examples"]
NEXT_FILE = ""
"""Among the pieces of a text, the place where one file ends and another begins."""

_PIECE = 2**14  # characters; the tokenizers library needs about 100 bytes for each
_LONGEST_LINE = 2**22


@dataclass(frozen=True)
class Source:
    """Data that is mixed with others by `weight` or, without one, by its size.

    `read` starts afresh at each call. A "text" is its pieces joined, and is cut into windows;
    each of the "examples" is one sequence, and is a conversation or a short text.
    """

    name: str
    kind: SourceKind
    read: Callable[[], Iterable[str | MessageList]]
    weight: float | None = None
    has_conversations: bool = False


class _ConversationLine(msgspec.Struct):
    messages: MessageList


def holds_conversations(path: Path) -> bool:
    return any(map(_is_conversations, list_files(path)))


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
        files = list(dict.fromkeys(file for group in groups for file in group))
        name = names[0] if len(names) == 1 else f"{names[0]} and the rest"
        return _sources_of(name, files, None, encoding, reporter)
    return [
        source
        for name, files, weight in zip(names, groups, mix, strict=True)
        for source in _sources_of(name, files, weight, encoding, reporter)
    ]


def _sources_of(
    name: str, files: list[Path], weight: float | None, encoding: str | None, reporter: Reporter
) -> list[Source]:
    talks = [file for file in files if _is_conversations(file)]
    texts = [file for file in files if not _is_conversations(file)]
    sources = []
    for some in filter(None, (texts, talks)):
        share = None if weight is None else weight * _size(some) / _size(files)
        read = partial(_read_files, some, encoding, reporter)
        kind: SourceKind = "examples" if some is talks else "text"
        sources.append(Source(name, kind, read, share, has_conversations=some is talks))
    return sources


def _readable_files(path: Path, encoding: str | None, reporter: Reporter) -> list[Path]:
    """A folder may hold pictures and the like. A file that was named has to be text."""
    quiet = replace(reporter, notice=lambda message: None)
    files, left_out = [], []
    for file in list_files(path):
        reporter.check()
        try:
            if any(block.strip() for block in read_text_blocks(file, quiet, encoding)):
                files.append(file)
        except InputError as error:
            if file == path or _is_conversations(file):
                raise
            left_out.append(str(error))
    if left_out:
        count = "One file is" if len(left_out) == 1 else f"{len(left_out):,} files are"
        reporter.notice(f"{count} left out. {left_out[0]}")
    if not files:
        raise InputError(f"{path} holds no text to learn from.")
    return files


def _read_files(
    files: list[Path], encoding: str | None, reporter: Reporter
) -> Iterator[str | MessageList]:
    total, done = _size(files), 0

    def blocks(file: Path) -> Iterator[str]:
        read = 0
        for block in read_text_blocks(file, reporter, encoding):
            reporter.progress("Reading the text", min(done + read, total - 1), total)
            read += len(block)
            yield block

    for file in files:
        if _is_conversations(file):
            yield from _conversations(file, blocks(file))
        else:
            if done:
                yield NEXT_FILE
            yield from _pieces(blocks(file))
        done += _size([file])
    reporter.progress("Reading the text", total, total)


def _pieces(blocks: Iterable[str]) -> Iterator[str]:
    """Cut just after a word where there is one, since no token reaches across that place."""
    text = ""
    for block in blocks:
        text, start = text + block, 0
        while len(text) - start > _PIECE:
            window = text[start : start + _PIECE]
            length = len(window[: max(window.rfind(" "), 0)].rstrip()) or _PIECE
            yield window[:length]
            start += length
        text = text[start:]
    if text:
        yield text


def _conversations(file: Path, blocks: Iterable[str]) -> Iterator[MessageList]:
    for number, line in enumerate(_lines(file, blocks), 1):
        if not line.strip():
            continue
        try:
            yield msgspec.json.decode(line, type=_ConversationLine).messages
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(
                f"{file}, line {number:,}: {error}. Each line must be like "
                '{"messages": [{"role": "user", "content": "Hi"}, '
                '{"role": "assistant", "content": "Hello"}]}.'
            ) from error


def _lines(file: Path, blocks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        *lines, rest = (rest + block).split("\n")
        yield from lines
        if len(rest) > _LONGEST_LINE:
            raise InputError(
                f"{file} has a line of more than {_LONGEST_LINE:,} characters. "
                "Put each conversation on a line of its own."
            )
    yield rest


def _is_conversations(file: Path) -> bool:
    return file.suffix.lower() == ".jsonl"


def _is_model(folder: Path) -> bool:
    return (folder / "model.safetensors").exists() or (folder / "training/recipe.json").exists()


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)
