"""Every version prints what the released one did: the same fields, with the same values."""

import csv
import json

import pytest

from heedmap.cli.main import main
from heedmap.runs.alignment import common_subsequence
from tests.released.cases import COMMANDS, PINS, arguments

TOLERANCE = 2e-4
OF_THE_MACHINE = ("model", "revision", "adapter", "first_token_seconds", "tokens_per_second")


def assert_holds(found, pinned, path="$"):
    """Fields may have been added, and none changed."""
    if isinstance(pinned, dict):
        assert found.keys() >= pinned.keys(), path
        for name in pinned.keys() - OF_THE_MACHINE:
            assert_holds(found[name], pinned[name], f"{path}.{name}")
    elif isinstance(pinned, list):
        assert len(found) == len(pinned), path
        for at, pair in enumerate(zip(found, pinned, strict=True)):
            assert_holds(*pair, f"{path}[{at}]")
    elif isinstance(pinned, float):
        assert found == pytest.approx(pinned, abs=TOLERANCE, rel=TOLERANCE), path
    else:
        assert (type(found), found) == (type(pinned), pinned), path


def read(path):
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [list(map(number_or_text, row)) for row in csv.reader(file)]


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_and_exports_what_it_did(name, tiny_folder, tmp_path, capsys):
    assert main([*arguments(name, tiny_folder, tmp_path), "--json"]) == 0
    assert_holds(json.loads(capsys.readouterr().out), read(PINS / f"{name}.json"))
    for path in tmp_path.iterdir():
        assert_holds(read(path), read(PINS / path.name), path.name)


@pytest.mark.parametrize("name", ["everything.json", "everything.csv"])
def test_a_released_file_with_every_measurement_opens_whole(name, tmp_path):
    assert main(["export", str(PINS / "everything-v1.heed"), str(tmp_path / name)]) == 0
    assert_holds(read(tmp_path / name), read(PINS / name))


def test_of_several_longest_subsequences_the_released_one_is_chosen():
    for a, b, pairs in read(PINS / "alignments.json"):
        assert list(map(list, common_subsequence(a, b))) == pairs
