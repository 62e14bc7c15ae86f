"""Reading the inputs that wordings are tried on: lines, a spreadsheet's table, or JSON."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from heedmap.errors import InputError, located
from heedmap.progress import SILENT, Reporter
from heedmap.text.chat_files import parse_records, read_messages
from heedmap.text.conversation import Message
from heedmap.text.files import read_text_file
from heedmap.text.wording import label, quoted
from heedmap.trial.checks import join_checks, listed, parse_expected
from heedmap.trial.wordings import INPUT

MOST_INPUTS = 100_000
_LARGEST_BYTES = 2**24
_TABLES, _RECORDS = (".csv", ".tsv"), (".json", ".jsonl", ".ndjson")
_OTHER_FILES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "a workbook. Save its sheet as CSV"),
    **dict.fromkeys((".yaml", ".yml"), "YAML. Save its tests as CSV or JSON"),
}
_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\0"  # no text file holds one
_EXPECT = re.compile(r"expect|expected|expected[ _]output|ideal|__expected\d*")
_RECORD = re.compile(r'\s*\[?\s*\{[^\0]{0,2000}?"(input|vars|messages)"\s*:')
_TITLE_LINES = 20  # the most that may stand above a table's headings
_QUOTING = "Put a cell that holds it in double quotes, and double each quote inside."


@dataclass(frozen=True)
class Input:
    values: tuple[tuple[str, str], ...]  # each column's name, in lower case, and its text
    expect: str = ""  # checks for this input alone
    turns: tuple[Message, ...] = ()  # an earlier conversation that the input goes on from

    @classmethod
    def of(cls, text: str, expect: str = "") -> Self:
        return cls(((INPUT, text),), expect)

    @property
    def text(self) -> str:
        """What `{input}` stands for: that column, the only one, or else all with their names."""
        values = dict(self.values)
        if INPUT in values or len(values) == 1:
            return values.get(INPUT, self.values[0][1])
        return "\n".join(f"{name}: {text}" for name, text in self.values)

    @property
    def blank(self) -> bool:
        return not dict(self.values).get(INPUT, any(text for _, text in self.values))

    def with_value(self, name: str, text: str) -> Self:
        return replace(self, values=tuple((dict(self.values) | {name: text}).items()))


class _InputRow(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]


class _InputHeader(NamedTuple):
    line_index: int  # among the text's lines
    delimiter: str
    names: list[str]


def read_inputs(
    path: str | Path,
    reporter: Reporter = SILENT,
    encoding: str | None = None,
    wanted: Collection[str] = (),
) -> tuple[Input, ...]:
    """The inputs in a file; "-" is standard input. `wanted` are the wordings' variables."""
    name, suffix = "Standard input" if path == "-" else str(path), Path(path).suffix.lower()
    if suffix in _OTHER_FILES:
        raise InputError(f"{name} is {_OTHER_FILES[suffix]}, and give that file.")
    lines = _lines(read_text_file(path, reporter, encoding, _LARGEST_BYTES))
    if suffix in _RECORDS:
        found = _from_json("\n".join(lines), name)
    else:
        found = _from_lines(lines, name, reporter, wanted, is_table=suffix in _TABLES)
    if not (inputs := _kept(found, name, reporter)):
        raise InputError(f"{name} holds no inputs. Give one a line, or a column `input`.")
    return inputs


def pasted_inputs(
    text: str, reporter: Reporter = SILENT, wanted: Collection[str] = ()
) -> tuple[Input, ...]:
    """Lines, or a spreadsheet's cells. With no headings, a second column is what to expect."""
    name = "The pasted text"
    return _kept(_from_lines(_lines(text), name, reporter, wanted, pasted=True), name, reporter)


def input_from(record: object) -> Input:
    """A text, an object whose fields are columns, or a test of promptfoo or OpenAI's evals."""
    if isinstance(record, list):
        record = {INPUT: record}
    if not isinstance(record, Mapping):
        return Input.of(_as_text(record))
    fields = {_heading(str(key)): value for key, value in record.items()}
    checks = [_expected(value) for name, value in fields.items() if _EXPECT.fullmatch(name)]
    if isinstance(assertions := fields.pop("assert", []), list):
        checks += map(_assertion, assertions)
    else:
        raise InputError("`assert` must be a list of checks, each with a type.")
    if isinstance(variables := fields.get("vars"), Mapping):
        fields = {_heading(str(key)): value for key, value in variables.items()}
    turns: tuple[Message, ...] = ()
    asked = fields.get(INPUT)
    if "messages" in fields or (asked and isinstance(asked, list) and isinstance(asked[0], dict)):
        messages = read_messages(record if "messages" in fields else asked).messages
        if messages[-1].role != "user":
            raise InputError("The messages must end with the user's. Put an answer in `expect`.")
        fields.pop("messages", None)
        fields.pop("tools", None)
        turns, fields[INPUT] = messages[:-1], messages[-1].content
    values = tuple((name, _as_text(value)) for name, value in fields.items() if _is_variable(name))
    return Input(values, join_checks(checks), turns)


def check_count(count: int, name: str) -> None:
    if count > MOST_INPUTS:
        raise InputError(f"{name} has over {MOST_INPUTS:,} inputs, the limit. Try a part of them.")


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return _trimmed(value or "")
    return json.dumps(value, ensure_ascii=False, default=str)


def _expected(value: object) -> str:
    if isinstance(value, list) and len(value) > 1:
        return f"mentions-any:{listed(map(_as_text, value))}"
    return _as_text(next(iter(value), None) if isinstance(value, list) else value)


def _assertion(assertion: Any) -> str:
    if not isinstance(assertion, Mapping) or not isinstance(assertion.get("type"), str):
        raise InputError('Each check in `assert` needs a type, such as "contains".')
    value = assertion.get("value")
    text = listed(value) if isinstance(value, list) else _as_text(value)
    source = f"{assertion['type']}:{text}".removesuffix(":" if not text else "")
    if parse_expected(source)[0].text == source:
        raise InputError(f"Heedmap has no check {quoted(assertion['type'])}.")
    return source


def _from_json(text: str, name: str) -> Iterator[tuple[str, Input]]:
    for where, value in parse_records(text, name):
        tests = value.get("tests") if isinstance(value, dict) else None
        for record in tests if isinstance(tests, list) else [value]:
            with located(f"{name}, {where}"):
                found = input_from(record)
            yield f"{name}, {where}", found


def _from_lines(
    lines: list[str],
    name: str,
    reporter: Reporter,
    wanted: Collection[str],
    is_table: bool = False,
    pasted: bool = False,
) -> Iterator[tuple[str, Input]]:
    filled = [(number, line) for number, line in enumerate(lines, 1) if _trimmed(line)]
    if not is_table and _RECORD.match(text := "\n".join(lines)):
        yield from _from_json(text, name)
        return
    if header := _find_header(lines, is_table, wanted):
        yield from _under(header, lines, name, reporter)
        return
    if is_table and filled:
        raise InputError(
            f"{name} has no column `input`: it starts with {quoted(filled[0][1], 60)}. "
            "Put `input` above the inputs, and `expect` above any expected texts."
        )
    rows: list[_InputRow] = []
    if pasted or any("\t" in _trimmed(line) for _, line in filled):
        with suppress(InputError):
            rows = list(_rows(lines, 0, "\t", name))
        if not any("\n" in row.cells[0] or len(row.cells) > 1 for row in rows):
            rows = []  # No spreadsheet wrote this, so its quotes are part of the text.
    rows = rows or [
        _InputRow(number, list(map(_trimmed, _trimmed(line).split("\t"))))
        for number, line in filled
    ]
    if any(cell for row in rows for cell in row.cells[2:]):
        reporter.notice("Only two columns were taken: the inputs, and what to expect.")
    elif not pasted and any(cell for row in rows for cell in row.cells[1:]):
        reporter.notice(f"{name} has no headings, so what follows a tab is the expected text.")
    yield from ((f"{name}, line {row.line}", Input.of(*row.cells[:2])) for row in rows)


def _lines(text: str) -> list[str]:
    """Without the fence that a chat program puts around all of them."""
    lines = re.split(r"\r\n?|\n", text.rstrip("\r\n"))
    fenced = len(lines) > 1 and re.fullmatch(r"```\w*", lines[0]) and lines[-1] == "```"
    return ["", *lines[1:-1]] if fenced else lines


def _find_header(lines: list[str], is_table: bool, wanted: Collection[str]) -> _InputHeader | None:
    """Text that is not known to be a table may have a title only above two known headings."""
    filled = ((index, line) for index, line in enumerate(lines) if _trimmed(line))
    for count, (index, line) in enumerate(islice(filled, _TITLE_LINES)):
        for delimiter in (_NO_DELIMITER, *_DELIMITERS):
            with suppress(InputError, StopIteration):
                names = list(map(_heading, next(_rows([line], 0, delimiter, "")).cells))
                asks = any(name == INPUT or name in wanted for name in names)
                expects = len(names) > 1 and any(map(_EXPECT.fullmatch, names))
                if (asks and expects) or ((asks or expects) and (is_table or not count)):
                    alone = delimiter not in line
                    return _InputHeader(index, _NO_DELIMITER if alone else delimiter, names)
    return None


def _heading(cell: str) -> str:
    name = _trimmed(cell).casefold()
    return INPUT if name == "inputs" else name


def _is_variable(name: str) -> bool:
    """promptfoo's own columns, such as __description, start with two underscores."""
    return bool(name) and not name.startswith("__") and not _EXPECT.fullmatch(name)


def _under(
    header: _InputHeader, lines: list[str], name: str, reporter: Reporter
) -> Iterator[tuple[str, Input]]:
    names = header.names
    if twice := next((each for each in names if each and names.count(each) > 1), None):
        raise InputError(f"{name} has two columns `{twice}`. Rename or remove one.")
    if unread := [each for each in names if each in ("__prefix", "__suffix", "__threshold")]:
        reporter.notice(f"These columns are not read: {', '.join(unread)}.")
    above = (line.strip(_DELIMITERS) for line in lines[: header.line_index])
    if title := next(filter(None, above), ""):
        reporter.notice(f"What stands above the headings is left out: {quoted(title)}")
    for row in _rows(lines, header.line_index + 1, header.delimiter, name):
        if any(row.cells[len(names) :]):
            raise InputError(
                f"{name}, line {row.line}: there are more cells than headings, so a "
                f"“{label(header.delimiter)}” may be part of the text. {_QUOTING}"
            )
        # Tables that were joined repeat their headings.
        if len(names) == 1 or list(map(_heading, row.cells)) != names:
            cells = list(zip(names, row.cells + [""] * len(names), strict=False))
            checks = join_checks([text for each, text in cells if _EXPECT.fullmatch(each)])
            values = tuple(cell for cell in cells if _is_variable(cell[0]))
            yield f"{name}, line {row.line}", Input(values, checks)


def _kept(found: Iterable[tuple[str, Input]], name: str, reporter: Reporter) -> tuple[Input, ...]:
    inputs, empty = [], []
    for where, each in found:
        if each.blank:
            empty.append(where)
        else:
            inputs.append(each)
            check_count(len(inputs), name)
    if empty:
        more = f", with {len(empty) - 1:,} more like it" if len(empty) > 1 else ""
        reporter.notice(f"{empty[0]} has no input, so it is left out{more}.")
    return tuple(inputs)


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
