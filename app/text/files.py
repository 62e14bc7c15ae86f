"""Reading a user's text file or standard input, however an editor or a shell saved it."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import chardet

from heedmap import recovery
from heedmap.errors import InputError
from heedmap.files import reading_file
from heedmap.progress import SILENT, Reporter

LARGEST_BYTES = 2**20
# Given a free choice, chardet misreads most short texts in Windows-1252.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "ascii")
_UNMARKED = ("Windows-1252", "utf-16-le", "utf-16-be")  # no mark proves them, so they get a notice
_SAMPLE = re.compile(r"[ -~]{0,20}[^\x00-\x9f][^\x00-\x1f]{0,40}")  # would show a wrong guess
_WAY_OUT = "save it as plain text in UTF-8 (--encoding reads others)."


def read_prompt_file(path: str, reporter: Reporter = SILENT, encoding: str | None = None) -> str:
    """The text without its final line end."""
    return read_text_file(path, reporter, encoding).removesuffix("\n")


def read_text_file(
    path: str | Path,
    reporter: Reporter = SILENT,
    encoding: str | None = None,
    largest_bytes: int = LARGEST_BYTES,
) -> str:
    """The text with no byte-order mark, and with LF between lines. "-" is standard input."""
    name = "Standard input" if path == "-" else str(path)
    if path == "-" and sys.stdin is None:
        raise InputError("Standard input is closed. Give the text in a file.")

    def read() -> str:
        with (
            reading_file(name),
            nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file,
        ):
            data = file.read(largest_bytes + 1)
        if len(data) > largest_bytes:
            raise InputError(f"{name} has over {largest_bytes:,} bytes, the limit.")
        return "".join(_decode(io.BytesIO(data), name, reporter, encoding))

    if path != "-" and os.path.isfile(path):  # noqa: PTH113 (Path's raises for an overlong name)
        return read()
    return recovery.read_once(f"text of {path}", read)


def read_text_blocks(path: Path, reporter: Reporter, encoding: str | None) -> Iterator[str]:
    """As `read_text_file`, for a file of any size. Its first MiB decides its encoding."""
    with reading_file(path), path.open("rb") as file:
        yield from _decode(file, str(path), reporter, encoding)


def _decode(file: BinaryIO, name: str, reporter: Reporter, encoding: str | None) -> Iterator[str]:
    codec = encoding or _detect(file.read(LARGEST_BYTES))
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, codec)
    except (LookupError, ValueError) as error:
        raise InputError(f"“{encoding}” is not an encoding, such as cp1251 or gbk.") from error
    try:
        for index, block in enumerate(iter(lambda: text.read(LARGEST_BYTES), "")):
            if "\0" in block:
                raise InputError(f"{name} is not a text file: {_WAY_OUT}")
            if index == 0 and not encoding and codec in _UNMARKED:
                shown = _SAMPLE.search(block) or [block[:60].strip()]
                reporter.notice(f"{name} was read as {codec}: “{shown[0]}”. If wrong, {_WAY_OUT}")
            yield block if index else block.lstrip("\ufeff")
    except UnicodeError as error:
        at = file.tell() - len(getattr(error, "object", "")) + getattr(error, "start", 0) + 1
        raise InputError(f"{name} is not valid {codec} at byte {at:,}: {_WAY_OUT}") from error
    finally:
        text.close()


def _detect(start: bytes) -> str:
    found = chardet.detect(start, include_encodings=_ENCODINGS, max_bytes=len(start) + 1)
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")  # which ASCII is a part of
