"""Repair each prompt on its inputs, and count the failures on others, before and after.

python -m benchmarks.repair --model HuggingFaceTB/SmolLM2-360M-Instruct --precision q8
"""

import argparse
import time
import tomllib
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from heedmap.cli import options
from heedmap.runs.model import Model, load_model
from heedmap.storage.trial_files import SavedTable, open_table, save_table
from heedmap.trial.checks import parse_expected
from heedmap.trial.inputs import Input
from heedmap.trial.results import Results
from heedmap.trial.rules import find_rules
from heedmap.trial.steps import Step, carry_out
from heedmap.trial.suite import Suite
from heedmap.trial.trial import DEFAULT_REQUEST, Replies, Setup, Trial


class Figures(NamedTuple):
    unseen: int
    before: int  # failures among the unseen inputs
    after: int
    lost: int  # unseen inputs whose expected text passed before, and not after
    outcome: str


def measure(
    model: Model, name: str, case: dict[str, Any], length: int, kept: Path | None
) -> Figures:
    wording, request = case["wording"], replace(DEFAULT_REQUEST, max_tokens=length)
    given, unseen = (tuple(Input.of(*row) for row in case[part]) for part in ("inputs", "unseen"))
    setup, replies = Setup(model.info, request), Replies()
    paths = [kept / f"{name}{part}.json" for part in ("", "-unseen")] if kept else []
    for old in (open_table(path) for path in paths if path.exists()):
        replies |= old.replies if old.setup == setup else {}
    results = Results(Trial(Suite((wording,), given), request, replies), wants_fix=True)
    results.answer(model)
    assert results.fix
    repaired = results.fix.wording or wording

    # An unseen input fails if it misses its expected text, or breaks any rule that has a check.
    trial = Trial(Suite((wording,), unseen), request, replies)
    column, step = trial.columns[wording], Step("", [wording, repaired], trial.rows)
    deque(carry_out(model, trial, (each for each in [step])), 0)
    rules = [rule for rule in find_rules(column) if rule.check]

    def has_expected(text: str, row: int) -> bool:
        return not column.judge(
            trial.answered(text, row), parse_expected(unseen[row].expect)
        ).failed

    def fails(text: str, row: int) -> bool:
        broken = any(rule.judge(trial.answered(text, row)).failed for rule in rules)
        return broken or not has_expected(text, row)

    suites = results.trial.suite, Suite((wording, repaired), unseen)
    for path, suite in zip(paths, suites, strict=False):
        save_table(SavedTable(suite, False, setup, replies), path)
    before, after = (sum(fails(text, row) for row in trial.rows) for text in (wording, repaired))
    lost = sum(has_expected(wording, r) and not has_expected(repaired, r) for r in trial.rows)
    outcome = "; ".join(results.fix.edits) or results.fix.reason
    return Figures(len(unseen), before, after, lost, outcome)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the prompts to run (default: all)")
    parser.add_argument("--set", choices=("reported", "tuning"), default="reported")
    parser.add_argument("--max-tokens", type=int, default=48)
    parser.add_argument("--keep", type=Path, help="a folder for the tables, to open in the window")
    options.add_model_options(parser)
    args = parser.parse_args()
    cases = tomllib.loads(Path(__file__).with_name(f"{args.set}.toml").read_text("utf-8"))
    model, found = load_model(options.model_options(args)), []
    print("| Prompt | Unseen | Fail before | Fail after | Expected texts lost | Repair | CPU s |")
    for name in args.names or cases:
        began = time.process_time()
        found.append(figures := measure(model, name, cases[name], args.max_tokens, args.keep))
        print("", name, *figures, f"{time.process_time() - began:.0f} |", sep=" | ", flush=True)
    failing = [each for each in found if each.before]
    halved = sum(2 * each.after <= each.before for each in failing)
    worst = max(each.after - each.before for each in found)
    print(f"Halved for {halved} of {len(failing)} prompts. The worst change is {worst:+} failures.")


if __name__ == "__main__":
    main()
