"""Options that make no sense, and saved results that do not fit their run."""

import pytest

from heedmap.cli.main import main
from heedmap.progress import SILENT, Reporter
from heedmap.storage.saved import load
from heedmap.storage.saved.container import read_container, write_container


@pytest.fixture
def command(small_folder, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        model = ["--model", small_folder("qwen3"), "--backend", "numpy", "--answer", "ef"]
        status = main(line.split() + ([] if line.startswith("export") else model))
        return status, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare ab cd --versus x", "--patch"),
        ("compare ab cd --patch --versus ef", "rival that differs"),
        ("compare ab cd --view patch --export a.png", "--patch"),
        ("run ab --view patch --export a.png", "two wordings"),
        ("run ab --by-gradient --export a.png", "heedmap why"),
        ("run ab --view cell --export a.png", "--cell"),
        ("run ab --cell 1.2", "layer.head:query:key"),
        ("run ab --cell 0.0:1:2", "comes after it"),
        ("why ab --cell 0.0:9:2", "tokens 0 to 3"),
        ("why ab --heads --by-effect --by-direct --export a.png", "either"),
        ("run ab --range 0 --export a.png", "above 0"),
        ("run ab --range nan --export a.png", "above 0"),
    ],
)
def test_a_slip_is_named(command, line, cause):
    status, said = command(line)
    assert status == 2 and cause in said


def test_a_saved_run_draws_a_cell_with_no_model_and_names_what_it_lacks(command, tmp_path):
    assert command("run ab --no-steer --save a.heed")[0] == 0
    assert command("export a.heed a.svg --cell 1.2:3:1")[0] == 0
    assert "from position" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    for option in ("--by-direct", "--by-gradient", "--by-effect"):
        status, said = command(f"export a.heed a.png {option}")
        assert status == 2 and "needs a run" in said


def test_the_layers_view_measures_what_it_draws(command):
    assert command("run ab --no-steer --view layers --export a.png")[0] == 0


@pytest.mark.parametrize(
    "line", ["why ab --heads --by-gradient --no-instructions", "compare ab cd --patch --no-steer"]
)
def test_a_result_with_a_wrong_shape_is_left_out(command, tmp_path, line):
    assert command(f"{line} --save a.heed")[0] == 0
    document, tensors, _ = read_container(tmp_path / "a.heed", SILENT)
    ends = ("heads", "effect", "d_mixed", "heads.margins")
    cut = [name for name in tensors if ".results." in name and name.endswith(ends)]
    tensors |= {name: tensors[name][:1] for name in cut}
    write_container(tmp_path / "a.heed", document, tensors, SILENT)
    notices = []
    load(tmp_path / "a.heed", Reporter(notice=notices.append))
    assert len(notices) == len(cut) > 0
