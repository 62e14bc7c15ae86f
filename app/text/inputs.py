"""Reading the inputs that wordings are tried on: one a line, or a spreadsheet's table."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter
from heedmap.text.files import read_text_file
from heedmap.text.wording import label, quoted

_LARGEST_BYTES = 2**24
_TABLES = (".csv", ".tsv")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\0"  # no text file holds one
_HEADINGS = {"input": "input", "inputs": "input", "expect": "expect", "expected": "expect"}
_TITLE_LINES = 20  # the most that may stand above a table's headings
_QUOTING = "Put a cell that holds it in double quotes, and double each quote inside."


@dataclass(frozen=True)
class Input:
    text: str
    expect: str = ""  # empty: any answer will do

    def passes(self, answer: str) -> bool | None:
        """Whether the answer contains the expected text, whatever the letter case."""
        expected = _folded(self.expect)
        return expected in _folded(answer) if expected else None


class _InputRow(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]


class _InputHeader(NamedTuple):
    line_index: int  # among the text's lines
    delimiter: str
    names: list[str]


def read_inputs(
    path: str | Path, reporter: Reporter = SILENT, encoding: str | None = None
) -> tuple[Input, ...]:
    """A table with a column `input`, or else one input a line. "-" is standard input."""
    name, suffix = "Standard input" if path == "-" else str(path), Path(path).suffix.lower()
    if suffix in _WORKBOOKS:
        raise InputError(f"{name} is a workbook. Save its sheet as CSV, and give that file.")
    lines = _lines(read_text_file(path, reporter, encoding, _LARGEST_BYTES))
    header = _find_header(lines, is_table=suffix in _TABLES)
    inputs = _under(header, lines, name, reporter) if header else _one_a_line(lines)
    if not inputs:
        raise InputError(f"{name} holds no inputs. Give one a line, or a column `input`.")
    if suffix in _TABLES and not header:
        raise InputError(
            f"{name} has no column `input`: it starts with {quoted(inputs[0].text, 60)}. "
            "Put `input` above the inputs, and `expect` above any expected texts."
        )
    return inputs


def pasted_inputs(text: str, reporter: Reporter = SILENT) -> tuple[Input, ...]:
    """The inputs in pasted text.

    Lines, or a spreadsheet's cells. With no headings, a second column is what to expect.
    """
    name, lines = "The pasted text", _lines(text)
    if header := _find_header(lines, is_table=False):
        return _under(header, lines, name, reporter)
    try:
        rows = list(_rows(lines, 0, "\t", name))
    except InputError:
        rows = []
    if not any("\n" in row.cells[0] or len(row.cells) > 1 for row in rows):
        # No spreadsheet wrote this, so its quotes are part of the text.
        filled = ((number, line) for number, line in enumerate(lines, 1) if _trimmed(line))
        rows = [_InputRow(number, list(map(_trimmed, line.split("\t")))) for number, line in filled]
    if any(cell for row in rows for cell in row.cells[2:]):
        reporter.notice("Only two columns were taken: the inputs, and what to expect.")
    return _kept(((row.line, Input(*row.cells[:2])) for row in rows), reporter)


def _lines(text: str) -> list[str]:
    """Without the fence that a chat program puts around all of them."""
    lines = re.split(r"\r\n?|\n", text.rstrip("\r\n"))
    fenced = len(lines) > 1 and re.fullmatch(r"```\w*", lines[0]) and lines[-1] == "```"
    return ["", *lines[1:-1]] if fenced else lines


def _one_a_line(lines: Iterable[str]) -> tuple[Input, ...]:
    return tuple(Input(text) for text in map(_trimmed, lines) if text)


def _find_header(lines: list[str], is_table: bool) -> _InputHeader | None:
    """Text that is not known to be a table may have a title only above both headings."""
    filled = ((index, line) for index, line in enumerate(lines) if _trimmed(line))
    for count, (index, line) in enumerate(islice(filled, _TITLE_LINES)):
        for delimiter in (_NO_DELIMITER, *_DELIMITERS):
            with suppress(InputError, StopIteration):
                names = _headings(next(_rows([line], 0, delimiter, "")).cells)
                if "input" in names and (is_table or not count or "expect" in names):
                    alone = delimiter not in line
                    return _InputHeader(index, _NO_DELIMITER if alone else delimiter, names)
    return None


def _headings(cells: Iterable[str]) -> list[str]:
    return [_HEADINGS.get(cell.casefold(), cell) for cell in cells]


def _under(
    header: _InputHeader, lines: list[str], name: str, reporter: Reporter
) -> tuple[Input, ...]:
    names = header.names
    for heading in ("input", "expect"):
        if names.count(heading) > 1:
            raise InputError(f"{name} has two columns `{heading}`. Rename or remove one.")
    if unread := [other for other in names if other not in ("input", "expect", "")]:
        listed = ", ".join(quoted(other, 24) for other in unread[:6])
        reporter.notice(f"Only the columns `input` and `expect` are read, and not {listed}.")
    if title := next(
        filter(None, (line.strip(_DELIMITERS) for line in lines[: header.line_index])), ""
    ):
        reporter.notice(f"What stands above the headings is left out: {quoted(title)}")

    def read(row: _InputRow) -> Input:
        if any(row.cells[len(names) :]):
            raise InputError(
                f"{name}, line {row.line}: there are more cells than headings, so a "
                f"“{label(header.delimiter)}” may be part of the text. {_QUOTING}"
            )
        cells = dict(zip(names, row.cells, strict=False))
        return Input(cells.get("input", ""), cells.get("expect", ""))

    rows = _rows(lines, header.line_index + 1, header.delimiter, name)
    # Tables that were joined repeat their headings.
    body = (row for row in rows if len(names) == 1 or _headings(row.cells) != names)
    return _kept(((row.line, read(row)) for row in body), reporter)


def _kept(numbered: Iterable[tuple[int, Input]], reporter: Reporter) -> tuple[Input, ...]:
    found = list(numbered)
    if empty := [line for line, each in found if not each.text]:
        more = f", with {len(empty) - 1:,} more like it" if len(empty) > 1 else ""
        reporter.notice(f"Line {empty[0]} has no input, so it is left out{more}.")
    return tuple(each for _, each in found if each.text)


def _rows(lines: list[str], first: int, delimiter: str, name: str) -> Iterator[_InputRow]:
    """From that index on, each row that has something in it."""
    text = io.StringIO("\n".join(lines[first:]))
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first + 1
    try:
        for cells in reader:
            if any(trimmed := list(map(_trimmed, cells))):
                yield _InputRow(line, trimmed)
            line = first + reader.line_num + 1
    except csv.Error as error:
        fault = f"a double quote is out of place. {_QUOTING}"
        if "limit" in str(error):
            fault = "a cell is too long for a model to read, or lacks its closing double quote."
        raise InputError(f"{name}, line {line}: {fault}") from error


def _trimmed(text: str) -> str:
    return text.strip().strip("\u200b\ufeff").strip()


def _folded(text: str) -> str:
    """Also alike however an accent, a wide letter or a space was typed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
