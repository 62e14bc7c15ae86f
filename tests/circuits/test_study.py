"""Heads and MLPs over many prompts, held to hooks in transformers."""

import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.api.calls import Caller
from heedmap.api.model import Model
from heedmap.cli.main import main
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.heads import top_heads
from tests.circuits.cases import ANSWER, CIRCUIT, LESSER_HEADS, PAIRS_FILE, RIVAL, SMALL, STUDY

CLOSE = {"atol": 2e-4}
ROWS = [{"a": a, "b": b, "answer": ANSWER, "versus": RIVAL} for a, b, _ in STUDY]
MODELS = [*((name, "cpu") for name in SMALL), ("qwen3", "numpy"), ("qwen3", "wgsl")]


@pytest.mark.slow_on_wgsl
@pytest.mark.parametrize(("name", "backend"), MODELS)
def test_every_prompts_numbers_equal_hooks(small, expected, name, backend):
    model = Model(small(name, backend), Caller(quiet=True))
    for ablation in ("zero", "mean"):
        values = model.heads(ROWS, ablation=ablation, raw=True).values
        for prefix in ("", "mlp_"):
            kinds = {
                f"{prefix}direct": f"{prefix}direct",
                f"{prefix}effect": f"{prefix}effect.{ablation}",
            }
            for kind, stored in kinds.items():
                assert_allclose(values[kind], expected(f"study.{name}", stored), **CLOSE)
    values = model.patch(ROWS, raw=True).values
    for kind in ("heads", "mlps"):
        assert_allclose(values[kind], expected(f"study.{name}", kind), **CLOSE)


@pytest.fixture
def command(small_folder, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, rows=ROWS):
        (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        status = main(
            [*line.split(), "--model", small_folder("qwen3"), "--backend", "cpu", "--raw"]
        )
        return status, *capsys.readouterr()

    return run


def test_the_commands_give_the_mean_and_the_spread(command, expected, tmp_path):
    exports = "--export a.csv --export a.svg --export a.html"
    heads = json.loads(
        command(f"why --prompts a.jsonl --heads --mean --ablate mean --json {exports}")[1]
    )
    patches = json.loads(command("compare --pairs a.jsonl --patch --json")[1])
    assert heads["count"] == patches["count"] == 3
    for found, kind in (
        (heads["direct"], "direct"),
        (heads["effect"], "effect.mean"),
        (patches["heads"], "heads"),
    ):
        values = expected("study.qwen3", kind)
        assert_allclose(found["mean"], values.mean(axis=0), **CLOSE)
        assert_allclose(found["sd"], values.std(axis=0, ddof=1), **CLOSE)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        direct = [float(row["direct"]) for row in csv.DictReader(file) if row["head"] != "mlp"]
    assert_allclose(direct, expected("study.qwen3", "direct").ravel(), **CLOSE)
    for name in ("a.svg", "a.html"):
        assert "Over 3 prompts" in (tmp_path / name).read_text(encoding="utf-8")


def test_one_pair_that_does_not_differ_has_no_spread_and_no_shares(command):
    status, out, _ = command("compare --pairs a.jsonl --patch", [ROWS[0] | {"b": ROWS[0]["a"]}])
    assert status == 0 and "hardly differ" in out and "%" not in out and "nan" not in out


@pytest.mark.parametrize(
    ("line", "rows", "cause"),
    [
        ("why ab --heads --mean", ROWS, "--prompts"),
        ("why ab --heads --ablate mean", ROWS, "--mean"),
        ("why --prompts a.jsonl --mean --save a.heed", ROWS, "--export"),
        ("why --prompts a.jsonl --mean --export a.npy", ROWS, "must end in"),
        ("why --prompts a.jsonl --mean", [], "no prompts"),
        (
            "why --prompts a.jsonl --mean",
            [ROWS[0], ROWS[1] | {"versus": ANSWER}],
            "line 2: The answer",
        ),
        ("compare --pairs a.jsonl", ROWS, "--patch"),
        ("compare --pairs a.jsonl --patch", [ROWS[0], {"a": "x"}], "line 2: A pair"),
    ],
)
def test_a_slip_is_named(command, line, rows, cause):
    status, _, said = command(line, rows)
    assert status == 2 and cause in said


def test_the_name_movers_lead_over_thirty_prompts(gpt2, expected):
    model, direct = Model(gpt2, Caller(quiet=True)), []
    for line in map(json.loads, PAIRS_FILE.read_text().splitlines()):
        run = model.run(line["a"], answer=line["answer"], start_token=True)
        run.measure(question := SplitMargin((), line["versus"]))
        direct.append(run.record.result(question).heads)
    assert_allclose(direct, expected("study.ioi", "direct"), atol=2e-3)
    assert set(top_heads(np.mean(direct, axis=0), 3)) == set(CIRCUIT["name mover"])
    assert set(top_heads(-np.mean(direct, axis=0), 2)) == set(CIRCUIT["negative name mover"])


@pytest.mark.parametrize("count", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_patching_pairs_finds_the_indirect_object_circuit(gpt2, expected, count):
    pairs = map(json.loads, PAIRS_FILE.read_text().splitlines()[:count])
    study = Model(gpt2, Caller(quiet=True)).patch(pairs, start_token=True)
    circuit = [head for heads in CIRCUIT.values() for head in heads]
    for layer, head in circuit:
        stored = expected("study.ioi", f"{layer}.{head}")[:count]
        assert_allclose(study.values["heads"][:, layer, head], stored, atol=2e-3)
    restored = study.mean("restored")
    assert set(top_heads(-restored, 2)) == set(CIRCUIT["negative name mover"])
    assert set(top_heads(restored, 11 if count == 30 else 6)) <= {*circuit, *LESSER_HEADS}
    assert set(CIRCUIT["S-inhibition"]) < set(top_heads(restored, 7))
    first, *_, last = study.prompts("restored", 10, 7)
    own = study.values["restored"][:, 10, 7]
    assert (first[1], last[1]) == (own.min(), own.max())  # It is strongest where most negative.
