"""Reading a user's text file or standard input, however an editor or a shell saved it."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import chardet

from heedmap import recovery
from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter

LARGEST_BYTES = 2**20
# Given a free choice, chardet misreads most short texts in Windows-1252.
_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE = re.compile(r"[ -~]{0,20}[^\x00-\x9f][^\x00-\x1f]{0,40}")  # shows a wrong guess
_GUESSES = ("Windows-1252", "utf-16-le", "utf-16-be")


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
    blocks = read_text_blocks(path, reporter, encoding, largest_bytes)
    if path != "-" and os.path.isfile(path):  # noqa: PTH113 (Path's raises for an overlong name)
        return "".join(blocks)
    return recovery.read_once(f"text of {path}", lambda: "".join(blocks))


def read_text_blocks(
    path: str | Path, reporter: Reporter, encoding: str | None, largest_bytes: int = sys.maxsize
) -> Iterator[str]:
    """As `read_text_file`, a block at a time. The file's first MiB decides its encoding."""
    name = "Standard input" if path == "-" else str(path)
    way_out = "save it as plain text in UTF-8 (--encoding reads others)."
    if path == "-" and sys.stdin is None:
        raise InputError("Standard input is closed. Give the text in a file.")
    try:
        b" ".decode(encoding or "utf-8", "ignore")
    except (LookupError, ValueError) as error:
        raise InputError(f"“{encoding}” is not an encoding, such as cp1251 or gbk.") from error
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            if path != "-" and (size := Path(path).stat().st_size) > largest_bytes:
                raise InputError(f"{name} holds {size:,} bytes; the limit is {largest_bytes:,}.")
            done, decoder = 0, None
            block = file.read(LARGEST_BYTES)
            while block:
                following = file.read(LARGEST_BYTES)
                if done + len(block) + len(following) > largest_bytes:
                    raise InputError(f"{name} has over {largest_bytes:,} bytes, the limit.")
                if decoder is None:
                    codec = encoding or _detect(block)
                    decoding = codecs.getincrementaldecoder(codec)()
                    decoder = io.IncrementalNewlineDecoder(decoding, translate=True)
                text = decoder.decode(block, final=not following)
                if "\0" in text:
                    raise InputError(f"{name} is not a text file: {way_out}")
                if not done and not encoding and codec in _GUESSES:
                    shown = _SAMPLE.search(text) or [text[:60].strip()]
                    reporter.notice(
                        f"{name} was read as {codec}: “{shown[0]}”. If wrong, {way_out}"
                    )
                yield text if done else text.lstrip("\ufeff")
                block, done = following, done + len(block)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeError as error:
        at = done + getattr(error, "start", 0) + 1
        raise InputError(f"{name} is not valid {codec} at byte {at:,}: {way_out}") from error


def _detect(data: bytes) -> str:
    found = chardet.detect(data, include_encodings=_DETECTED, max_bytes=LARGEST_BYTES)["encoding"]
    # A file that starts as ASCII may go on as UTF-8. The decoder says what is wrong with the rest.
    return "utf-8" if found is None or found == "ascii" else found
