"""A trial's answers for other programs: as JSON, and as a spreadsheet's table."""

import json
from pathlib import Path
from typing import Any

from heedmap.files import atomic_write
from heedmap.runs.trial import Trial
from heedmap.storage.data_files import write_csv
from heedmap.text.inputs import Input


def trial_report(trial: Trial) -> dict[str, Any]:
    def result(wording: str, given: Input) -> dict[str, object]:
        reply = trial.reply(wording, given)
        assert reply, "a report is made of a finished trial"
        found = {"answer": reply.answer, "passed": trial.passed(wording, given)}
        return found | ({"error": reply.error} if reply.error else {})

    return {
        "format": 1,
        "wordings": list(trial.wordings),
        "inputs": [given.text for given in trial.inputs],
        "expect": [given.expect or None for given in trial.inputs],
        "results": [[result(each, given) for given in trial.inputs] for each in trial.wordings],
        "passed": [trial.pass_count(wording).passed for wording in trial.wordings],
    }


def write_trial(trial: Trial, path: Path) -> None:
    """Write the answers as JSON if the name ends in .json, and otherwise as CSV."""
    if path.suffix.lower() == ".json":
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(trial_report(trial)) + "\n", encoding="utf-8")
    else:
        write_csv(_rows(trial), path)


def _rows(trial: Trial) -> list[list[object]]:
    """As on screen: a row for each input. A cell that is not answered yet is empty."""
    header: list[object] = ["input", "expect"]
    for number, wording in enumerate(trial.wordings, 1):
        header += [f"answer {number}: {wording}", f"passed {number}"]
    rows = [header]
    for given in trial.inputs:
        rows.append([given.text, given.expect])
        for wording in trial.wordings:
            reply = trial.reply(wording, given)
            text = reply and (reply.shown if reply.error else reply.answer)
            rows[-1] += [text, trial.passed(wording, given)]
    return rows
