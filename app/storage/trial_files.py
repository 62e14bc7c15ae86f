"""A table of tests as a file: saved with its answers to be opened again, or exported."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from heedmap.errors import HeedmapError, InputError
from heedmap.files import atomic_write, reading_file
from heedmap.storage.data_files import write_csv
from heedmap.trial.checks import Reply
from heedmap.trial.inputs import Input
from heedmap.trial.repair import find_repair
from heedmap.trial.rules import rate_rules
from heedmap.trial.shorten import find_shorter
from heedmap.trial.steps import Work, answer_table, replies_used
from heedmap.trial.suite import Suite
from heedmap.trial.trial import DEFAULT_REQUEST, Replies, Setup, Trial

FORMAT = 2
_LARGEST_BYTES = 2**29


@dataclass(frozen=True)
class SavedTable:
    suite: Suite
    raw: bool = False
    setup: Setup | None = None  # of the replies
    replies: Replies = field(default_factory=dict)
    damaged: bool = False  # the replies could not be read


class _TableFile(msgspec.Struct):
    format: int
    wordings: tuple[str, ...]
    inputs: tuple[Input, ...]
    checks: tuple[str, ...] = ()
    rule_checks: dict[str, str] = {}
    raw: bool = False
    setup: object = None  # these two are read apart, so that a fault in them costs no text
    replies: object = {}  # by wording, or edited form of one, and then by row


def save_table(table: SavedTable, path: Path, private: bool = False) -> None:
    """Only the replies that the table's wordings and inputs lead to are kept."""
    suite, replies = table.suite, dict[str, dict[str, Reply]]()
    if table.setup and table.replies:
        trial = Trial(suite, table.setup.request, table.replies)
        for work in _all_work(trial):
            for wording, row, reply in replies_used(trial, work):
                replies.setdefault(wording, {})[str(row)] = reply
    texts = suite.wordings, suite.inputs, suite.checks, dict(suite.rule_checks)
    content = _TableFile(FORMAT, *texts, table.raw, table.setup, replies)
    with atomic_write(path, private=private) as scratch:
        scratch.write_text(json.dumps(msgspec.to_builtins(content)), "ascii")


def open_table(path: Path) -> SavedTable:
    with reading_file(path):
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"{path} is over {_LARGEST_BYTES >> 20} MiB, the limit for a table.")
        data = path.read_bytes()
    try:
        # Python's own JSON keeps the lone surrogates that a paste can hold.
        fields = msgspec.convert(json.loads(data), dict[str, Any])
        if (version := msgspec.convert(fields.get("format"), int)) > FORMAT:
            raise InputError(f"{path} is from a newer Heedmap. Update Heedmap to open it.")
        found = msgspec.convert(_from_format_1(fields) if version == 1 else fields, _TableFile)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a table that Test or `try --save` wrote."
        ) from error
    suite = Suite(found.wordings, found.inputs, found.checks, found.rule_checks)
    try:
        setup = msgspec.convert(found.setup, Setup | None)
        rows = msgspec.convert(found.replies, dict[str, dict[int, Reply]], str_keys=True)
        trial = Trial(suite, setup.request if setup else DEFAULT_REQUEST)
        replies = {
            trial.prompt(wording, row): reply
            for wording, own in rows.items()
            for row, reply in own.items()
        }
    except (ValueError, IndexError, HeedmapError):
        return SavedTable(suite, found.raw, damaged=True)
    return SavedTable(suite, found.raw, setup, replies if setup else {})


def write_answers(trial: Trial, path: Path) -> None:
    write_csv(_rows(trial), path)


def _all_work(trial: Trial) -> Iterator[Work[object]]:
    yield answer_table(trial)
    for column in trial.columns.values():
        yield from (job(column) for job in (rate_rules, find_repair, find_shorter))


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Its inputs had one column, and its replies were listed by wording and row."""
    inputs = msgspec.convert(fields.get("inputs"), list[dict[str, str]])
    fields["inputs"] = [Input.of(each.get("text", ""), each.get("expect", "")) for each in inputs]
    if isinstance(setup := fields.get("setup"), dict):
        frame = {"messages": DEFAULT_REQUEST.conversation.messages, "raw": setup.get("raw")}
        fields["setup"] = setup | {"request": setup | {"conversation": frame}}
    wordings, rows = fields.get("wordings"), fields.get("replies", [])
    if isinstance(wordings, list) and isinstance(rows, list):
        fields["replies"] = {
            str(wording): {row: reply for row, reply in enumerate(own) if reply}
            if isinstance(own, list)
            else own
            for wording, own in zip(wordings, rows, strict=False)
        }
    return fields


def _rows(trial: Trial) -> Iterator[list[object]]:
    """As on screen: a row for each input. A cell that is not answered yet is empty."""
    suite = trial.suite
    numbered = list(enumerate(suite.wordings, 1))
    headings = (text for n, each in numbered for text in (f"answer {n}: {each}", f"passed {n}"))
    yield [*suite.names, "expect", *headings, *(f"failed {n}" for n, _ in numbered)]
    for row, given in enumerate(suite.inputs):
        cells = [trial.columns[wording].cell(row) for wording in suite.wordings]
        line: list[object] = [*map(dict(given.values).get, suite.names), given.expect]
        for cell in cells:
            text = cell and (cell.reply.shown if cell.reply.error else cell.reply.answer)
            line += [text, cell and cell.passed]
        yield [*line, *(cell and cell.reason for cell in cells)]
