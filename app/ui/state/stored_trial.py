"""The table of Try inputs between starts: trial.json, beside settings.json."""

import json
from dataclasses import dataclass
from pathlib import Path

import msgspec

from heedmap.engine.sampling import Sampling
from heedmap.errors import HeedmapError
from heedmap.runs.model import ModelInfo
from heedmap.runs.trial import Reply, Trial, TrialCell
from heedmap.text.inputs import Input
from heedmap.ui.state.stored import write_json

FORMAT = 1
EMPTY = Trial(("", ""), ())


@dataclass(frozen=True)
class Setup:
    """What, besides its own texts, shaped every reply of a trial."""

    model: ModelInfo
    max_tokens: int
    sampling: Sampling
    raw: bool


@dataclass(frozen=True)
class StoredTrial:
    trial: Trial = EMPTY
    raw: bool = False
    setup: Setup | None = None


class _TrialFile(msgspec.Struct):
    format: int
    wordings: tuple[str, ...]
    inputs: tuple[Input, ...]
    raw: bool = False
    setup: object = None  # these two are read apart, so that a fault in them costs no text
    replies: object = ()  # [wording][input]


def read_stored_trial(path: Path) -> tuple[StoredTrial, bool]:
    """All that can be read, and whether that was all."""
    try:
        found = msgspec.convert(json.loads(path.read_bytes()), _TrialFile)
    except FileNotFoundError:
        return StoredTrial(), True
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        return StoredTrial(), False
    wordings, inputs = found.wordings or EMPTY.wordings, found.inputs
    try:
        setup = msgspec.convert(found.setup, Setup | None)
        rows = msgspec.convert(found.replies, list[list[Reply | None]])
    except (msgspec.ValidationError, HeedmapError):
        return StoredTrial(Trial(wordings, inputs), found.raw), False
    replies = {
        TrialCell(wording, given.text): reply
        for wording, row in zip(wordings, rows if setup else (), strict=False)
        for given, reply in zip(inputs, row, strict=False)
        if reply
    }
    return StoredTrial(Trial(wordings, inputs, replies), found.raw, setup), found.format == FORMAT


def store_trial(stored: StoredTrial, path: Path) -> None:
    trial = stored.trial
    rows = [[trial.reply(wording, given) for given in trial.inputs] for wording in trial.wordings]
    content = _TrialFile(FORMAT, trial.wordings, trial.inputs, stored.raw, stored.setup, rows)
    write_json(content, path)
