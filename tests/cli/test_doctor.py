import json
import subprocess
import sys

import numpy as np
import pytest

from heedmap.cli.main import main
from heedmap.cpu import layout
from heedmap.diagnostics import ladder
from heedmap.kernels.source import WGSL_FOLDER
from tests.engine.machines import use_adapters, use_gpu, use_no_numba
from tests.engine.small_models import MODELS, save_with_tokenizer


def doctor(capsys, *arguments):
    status = main(["doctor", *arguments])
    return status, capsys.readouterr().out


def report(capsys, *arguments):
    status, printed = doctor(capsys, "--json", *arguments)
    found = json.loads(printed)
    assert found["ok"] == (status == 0)
    return found


@pytest.mark.slow  # CI runs the doctor on the installed wheel
def test_every_kernel_agrees_with_its_twin(capsys, monkeypatch):
    monkeypatch.setattr(ladder, "_SUBMIT_SECONDS", 0)
    found = report(capsys, "--ladder")
    assert found["ok"] and found["adapters"][0]["name"]
    assert found["libraries"]["numpy"] == np.__version__
    assert {twin["precision"] for twin in found["twin"]} == {"full", "q8", "q4"}
    met = {file for twin in found["twin"] for file in twin["kernels"]}
    kernels = (*WGSL_FOLDER.glob("*.wgsl"), *WGSL_FOLDER.glob("backward/*.wgsl"))
    assert met == {path.relative_to(WGSL_FOLDER).as_posix() for path in kernels}
    assert [rung["correct"] for rung in found["ladder"]] == [True] * 3


def test_a_broken_kernel_is_found_at_its_operation_and_element(capsys, monkeypatch, tmp_path):
    use_gpu(monkeypatch, "one element")
    model = save_with_tokenizer(tmp_path)
    found = report(capsys, "--model", model)
    mismatch = found["twin"][0]["mismatch"]
    # The fault adds 1 to the 257th pair of numbers, in rows of 200.
    place = [mismatch[name] for name in ("job", "layer", "operation", "row", "column")]
    assert not found["ok"] and place == ["prompt", 0, "feed_up", 2, 114]
    assert mismatch["wgsl"] - mismatch["numpy"] == pytest.approx(1, abs=1e-4)

    status, printed = doctor(capsys, "--model", model)
    assert status == 1 and "DIFFER" in printed
    assert "layer 0, feed_up" in printed and "row 2, column 114" in printed


def test_a_broken_cpu_kernel_is_found_at_its_operation(capsys, monkeypatch):
    assert [twin["ok"] for twin in report(capsys, "--backend", "cpu")["cpu_twin"]].count(True) > 4
    monkeypatch.setitem(layout.ACTIVATIONS, "swiglu", layout.GEGLU)
    found = report(capsys, "--backend", "cpu")
    mismatch = found["cpu_twin"][0]["mismatch"]
    assert not found["ok"] and not found["twin"]
    assert (mismatch["layer"], mismatch["operation"]) == (0, "feed_up")
    assert mismatch["cpu"] != mismatch["numpy"]
    assert "Use --backend numpy" in " ".join(doctor(capsys, "--backend", "cpu")[1].split())


def test_a_machine_without_numba_is_healthy_until_it_is_asked_for(capsys, monkeypatch, tmp_path):
    use_adapters(monkeypatch)
    use_no_numba(monkeypatch, tmp_path)
    status, printed = doctor(capsys)
    assert status == 0 and "NumPy stands in" in printed
    found = report(capsys, "--backend", "cpu")
    assert not found["ok"] and "numba cannot load" in found["cpu_problem"]


def test_a_kernel_that_does_not_compile_is_named(capsys, monkeypatch, tmp_path):
    use_gpu(monkeypatch, "no compile")
    found = report(capsys, "--model", save_with_tokenizer(tmp_path))
    assert not found["ok"] and "while compiling" in found["twin"][0]["failure"]


def test_damaged_weights_are_not_blamed_on_the_driver(capsys, tmp_path):
    tensors = MODELS["llama"].tensors()
    tensors["model.layers.1.self_attn.o_proj.weight"][5, 0] = np.nan
    model = save_with_tokenizer(tmp_path, tensors=tensors)
    status, printed = doctor(capsys, "--model", model)
    assert status == 1 and "layer 1, project_out" in printed and "weights may be damaged" in printed
    mismatch = report(capsys, "--model", model)["twin"][0]["mismatch"]
    assert (mismatch["column"], mismatch["numpy"]) == (5, None)


def test_a_machine_with_no_adapter_is_healthy_until_one_is_asked_for(capsys, monkeypatch):
    use_adapters(monkeypatch)
    status, printed = doctor(capsys)
    assert status == 0 and "models run on the CPU" in printed and "not checked" in printed
    for asking in (["--backend", "wgsl"], ["--ladder"]):
        found = report(capsys, *asking)
        assert not found["ok"] and "No graphics adapter" in found["failure"]


def test_the_cache_lists_whole_models_alone(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    whole, half = (tmp_path / f"models--some--{name}/snapshots/0" for name in ("whole", "half"))
    save_with_tokenizer(whole)
    MODELS["llama"].save(half)
    size = (whole / "model.safetensors").stat().st_size
    found = report(capsys, "--backend", "numpy")
    assert found["cache"] == {"folder": str(tmp_path), "models": {"some/whole": size}}


def test_bad_input_exits_2(capsys, tmp_path):
    assert main(["doctor", "--model", str(tmp_path)]) == 2
    assert "no config.json" in capsys.readouterr().err
    assert main(["doctor", "--backend", "numpy", "--ladder"]) == 2


@pytest.mark.parametrize("command", ["doctor", "tax"])
def test_help_loads_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "heedmap", command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--json" in result.stdout
    assert not any(name in result.stderr for name in ("wgpu", "PySide6", "numpy"))
