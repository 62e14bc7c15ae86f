import csv
import json
import tracemalloc

import numpy as np
import pytest

from heedmap.api.exports import Export
from heedmap.errors import InputError
from heedmap.explain.steering import Steer
from heedmap.report.documents import comparison_report
from heedmap.storage import data_files
from heedmap.storage.data_files import write_attention, write_steering
from tests.explain.samples import add_phrase, ask, plain_attention, steer


def table_of(subject, folder, chosen=()):
    write_steering(subject, folder / "steering.csv", chosen)
    with (folder / "steering.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_attention_holds_the_rows_of_the_reference(gravity, reference, tmp_path):
    write_attention(gravity, tmp_path / "attention.npy")
    attention = np.load(tmp_path / "attention.npy")
    assert (attention.shape, attention.dtype) == ((30, 9, 50, 50), np.float32)
    for row in reference[0]["attention_rows"]:
        wanted = np.pad(row["weights"], (0, 49 - row["row"]))
        np.testing.assert_allclose(
            attention[row["layer"], row["head"], row["row"]], wanted, 0, 0.001
        )


def test_attention_is_written_in_pieces(tiny, tmp_path, monkeypatch):
    run = ask(tiny, "one two three four " * 75, 2)
    monkeypatch.setattr(data_files, "_WEIGHTS_AT_ONCE", 5000)
    tracemalloc.start()
    write_attention(run, tmp_path / "attention.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    attention = np.load(tmp_path / "attention.npy")
    assert peak < attention[0, 0].nbytes
    np.testing.assert_allclose(attention, plain_attention(run), rtol=0, atol=1e-5)


def test_the_table_holds_the_values_of_the_reference(gravity, reference, tmp_path):
    words = sorted(reference[0]["words"], key=lambda word: -word["kl"])
    for row, word in zip(table_of(gravity, tmp_path), words, strict=True):
        assert (row["text"], int(row["start"]), row["method"]) == (
            word["text"],
            word["start"],
            "delete",
        )
        for name in ("kl", "logprob_drop", "attention"):
            assert float(row[name]) == pytest.approx(word[name], abs=0.002)
        per_token = [float(row[f"kl_token_{at}"]) for at in range(16)]
        assert sum(per_token) == pytest.approx(word["kl"], abs=0.002)


def test_the_table_for_chosen_tokens(full_run, tmp_path):
    for row in table_of(full_run, tmp_path, (0, 2)):
        chosen = float(row["kl_token_0"]) + float(row["kl_token_2"])
        assert float(row["kl"]) == pytest.approx(chosen, rel=1e-5)
    with pytest.raises(InputError, match="from 0 to 2"):
        table_of(full_run, tmp_path, (3,))


def test_the_table_of_a_comparison_has_both_wordings(full_comparison, tmp_path):
    rows = table_of(full_comparison, tmp_path)
    assert {row["text"] for row in rows if row["wording"] == "A"} >= {"🦙", "brief", "Go on"}
    of_b = {(row["text"], bool(row["kl"])) for row in rows if row["wording"] == "B"}
    assert of_b == {
        ("Stop.", True),
        ("Go on.", True),
        ("Stop", False),
        ("Go", False),
        ("on", False),
    }


def test_no_cell_becomes_a_formula(tiny, tmp_path):
    phrases = ["=SUM(A1)", "+1", "-2", "@x", "＝y", "\t=z", "'q"]
    run = steer(tiny, ask(tiny, " ".join(phrases) + ' "c",\n=d', 1))
    for text in (*phrases, '"c",\n=d'):
        run = add_phrase(tiny, run, text)
    rows = table_of(run, tmp_path)
    written = {row["text"] for row in rows if row["kind"] == "phrase"}
    assert written == {f"'{text}" for text in phrases} | {'"c",\n=d'}
    for cell in (cell for row in rows for cell in row.values()):
        if cell.startswith(tuple("=+-@＝\t")):
            assert cell[0] == "-" and float(cell) < 0


def test_steering_that_was_not_measured_has_no_table(tiny, tmp_path):
    run = ask(tiny, "Hi")
    for unmeasured in (run, run.with_result(Steer(), Steer().plan(run))):
        with pytest.raises(InputError, match="not measured"):
            write_steering(unmeasured, tmp_path / "steering.csv")
    assert not list(tmp_path.iterdir())


def test_json_is_what_the_commands_print(full_comparison, tmp_path):
    Export(full_comparison, (1,)).write(tmp_path / "run.json")
    assert json.loads((tmp_path / "run.json").read_bytes()) == comparison_report(
        full_comparison, (1,)
    )
