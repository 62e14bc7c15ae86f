"""A prompt from a file or standard input, however an editor or a shell saved it."""

import codecs
import re
import sys
from pathlib import Path

from app.errors import InputError
from app.model.config import TOKEN_LIMIT
from app.progress import SILENT, Reporter

LARGEST_BYTES = 2**20

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
    (codecs.BOM_UTF8, "UTF-8"),
)
# Control characters other than whitespace and the escape of coloured terminal output.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def read_prompt_file(path: str, reporter: Reporter = SILENT) -> str:
    """The text without a byte-order mark or its final line end, and with LF between lines."""
    name = "Standard input" if path == "-" else path
    data = _read(path)
    if len(data) > LARGEST_BYTES:
        known = path != "-" and Path(path).is_file()
        size = f"{Path(path).stat().st_size:,}" if known else f"more than {LARGEST_BYTES:,}"
        raise InputError(
            f"{name} holds {size} bytes, far past the limit of {TOKEN_LIMIT:,} tokens. Shorten it."
        )
    text = _decode(data, name, reporter).lstrip("\ufeff")
    return re.sub(r"\r\n?", "\n", text).removesuffix("\n")


def _read(path: str) -> bytes:
    """At most one byte past the limit, so that an endless pipe is refused too."""
    try:
        if path != "-":
            with Path(path).open("rb") as file:
                return file.read(LARGEST_BYTES + 1)
        if sys.stdin is None:
            raise InputError("Standard input is closed. Give the prompt in a file.")
        return sys.stdin.buffer.read(LARGEST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the prompt file {path}: {error.strerror}.") from error


def _decode(data: bytes, name: str, reporter: Reporter) -> str:
    declared = next((codec for mark, codec in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
    encoding = declared or _guess_encoding(data)
    not_text = f"{name} is not a text file. Save the prompt as plain text in UTF-8."
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if not declared and _CONTROL.search(data.decode("latin-1")):
            raise InputError(not_text) from error
        raise InputError(
            f"{name} is not valid {encoding} at byte {error.start + 1:,}: it is cut off, or in "
            "another encoding. Save it as UTF-8."
        ) from error
    guessed = not declared and encoding != "UTF-8"
    if "\0" in text or (guessed and _CONTROL.search(text)):
        raise InputError(not_text)
    if guessed:
        reporter.notice(f"{name} is not UTF-8, so it was read as {encoding}.")
    return text


def _guess_encoding(data: bytes) -> str:
    # In UTF-16, the high byte of every space, digit and Latin letter is zero.
    even_zeros, odd_zeros = data[::2].count(0), data[1::2].count(0)
    if max(even_zeros, odd_zeros) > max(4 * min(even_zeros, odd_zeros), len(data) // 32):
        return "UTF-16LE" if odd_zeros > even_zeros else "UTF-16BE"
    readable = data.decode(errors="ignore")
    # Windows-1252 seldom spells UTF-8 by chance. A file with mostly good sequences is damaged
    # UTF-8, and reading it as anything else would garble it.
    good_sequences = sum(not character.isascii() for character in readable)
    bad_bytes = len(data) - len(readable.encode())
    return "UTF-8" if good_sequences >= bad_bytes else "Windows-1252"
