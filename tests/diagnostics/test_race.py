"""The race's bookkeeping and its check. No time is asserted on, and torch is not needed."""

import json
import sys
from dataclasses import replace

import psutil
import pytest

from heedmap.cli.main import main
from heedmap.diagnostics.race import (
    OURS,
    PEER,
    RaceOptions,
    peer,
    race_report,
    race_tables,
    run_race,
)
from heedmap.diagnostics.race.jobs import make_jobs
from heedmap.diagnostics.race.result import CONTESTS, Samples
from heedmap.engine.engine import Engine
from heedmap.errors import Cancelled, HeedmapError
from heedmap.progress import Reporter
from heedmap.runs.model import ModelOptions
from tests.diagnostics import mock_peer

SMALL = RaceOptions(ModelOptions(backend="numpy"), "small-llama", 2, rounded=False, edits=False)


@pytest.fixture
def use_peer(monkeypatch):
    def use(behaviour):
        monkeypatch.setattr(peer, "_SCRIPT", mock_peer.__file__)
        monkeypatch.setenv("MOCK_PEER", behaviour)
        monkeypatch.setenv("HEEDMAP_RACE_PYTHON", sys.executable)
        monkeypatch.setattr("heedmap.diagnostics.race.rounds._SETTLING_SECONDS", 0)

    return use


def test_the_standard_job(smol, gpt2):
    for model in (smol, gpt2):
        jobs = make_jobs(model.tokenizer, 7)
        assert len({job.ids for job in jobs}) == 7
        for job in jobs:
            assert len(job.ids) == 64
            assert len(set(job.removals)) == 32
            assert {len(ids) for ids in job.removals} == {63}


def test_a_race_with_a_peer_that_agrees(use_peer, monkeypatch):
    use_peer("agrees")
    texts, reused, extend = {OURS: [], PEER: []}, [], Engine.extend

    def noting(engine, *arguments, **options):
        reused.append(len(engine.cache.ids))
        return extend(engine, *arguments, **options)

    monkeypatch.setattr(Engine, "extend", noting)
    result = run_race(SMALL, on_text=lambda side, text: texts[side].append(text))
    assert reused == [0] * 4  # the warm-up, the one shown, and two repetitions
    assert len(texts[OURS]) == 32 and texts[OURS] == texts[PEER]
    assert result.agreement.holds
    assert (result.agreement.tokens, result.agreement.same_tokens) == (64, 64)
    assert result.theirs["steering_each"] == Samples("ms", (mock_peer.EACH_MS,) * 2)

    ours = {"decode": Samples("tokens/s", (30, 900, 20)), "steering": Samples("ms", (1, 250, 300))}
    result = replace(result, ours=result.ours | ours)
    ratios = {contest.key: result.ratio(contest) for contest in CONTESTS}
    assert (ratios["decode"], ratios["steering_each"], ratios["matmul"]) == (3, 8, None)
    assert race_report(result)["ratios"]["steering_batched"] == 2
    first_row = race_tables(result)[0].rows[0]
    assert first_row[1:] == ("30.0 tokens/s (20.0–900)", "10.0 tokens/s (10.0–10.0)", "3.00×")


@pytest.mark.parametrize("wrong", ["logprobs", "attention", "kl"])
def test_a_disagreement_fails_the_command(use_peer, capsys, wrong):
    use_peer(wrong)
    assert (
        main(
            [
                "race",
                "--synthetic",
                "small-llama",
                "--backend",
                "numpy",
                "--quick",
                "--repetitions",
                "1",
            ]
        )
        == 1
    )
    assert "DISAGREE" in capsys.readouterr().out


def test_without_transformers_our_figures_come_with_a_note(use_peer, capsys):
    use_peer("not installed")
    options = ["--backend", "numpy", "--repetitions", "1", "--lengths", "70", "--json"]
    assert main(["race", "--synthetic", "small-llama", *options]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["peer"], report["ratios"], report["agreement"]) == (None, {}, None)
    assert "pip install torch transformers" in report["notes"][0]
    assert {"decode", "first_token", "steering", "edit", "start"} <= set(report["ours"])
    stages = [report["ours"][f"edit_{name}"]["median"] for name in ("answer", "ranking", "checked")]
    assert stages == sorted(set(stages))  # each includes the one before
    assert set(report["rounded"]) == {"q8", "q4"}
    # 70 + 32 tokens, 2 layers, 6 queries and 2 keys of 12, and 2 value norms.
    assert report["lengths"][0]["kept_bytes"] == 102 * 2 * (8 * 12 + 2) * 4


def test_a_cancel_ends_a_busy_peer(use_peer, monkeypatch, tmp_path):
    use_peer("hangs")
    monkeypatch.setenv("MOCK_PEER_PID", str(pid := tmp_path / "pid"))

    def check():
        if pid.exists() and pid.read_text():
            raise Cancelled

    with pytest.raises(Cancelled):
        run_race(SMALL, Reporter(check=check))
    assert not psutil.pid_exists(int(pid.read_text()))


def test_a_peer_that_dies_is_quoted(use_peer):
    use_peer("dies")
    with pytest.raises(HeedmapError, match="transformers stopped: MemoryError: no room"):
        run_race(SMALL)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--synthetic", "huge"], "qwen2.5-0.5b"),
        (["--synthetic", "small-llama", "--model", "a/b"], "either"),
        (["--synthetic", "small-llama", "--lengths", "500"], "2 to 480"),
        (["--repetitions", "0"], "--repetitions"),
        (["--python", "no-such-python"], "no-such-python"),
        (["--llama-cpp", "no-such.gguf"], "no-such.gguf"),
    ],
)
def test_bad_options(capsys, options, named):
    assert main(["race", *options]) == 2
    assert named in capsys.readouterr().err
