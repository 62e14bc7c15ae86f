"""Compiling the CPU kernels once, keeping their code, and compiling them for other processors."""

import json
import os
import platform
import shutil
import subprocess
import sys
import threading

import pytest

from heedmap.cpu import library
from heedmap.cpu.library import MachineCode, cached_code_path, machine_code
from heedmap.errors import Cancelled, CannotCompile
from heedmap.processor import Processor
from heedmap.progress import Reporter

CODE = MachineCode(b"machine code " * 20, {"kernel": {"rows": "int"}})

# It prints the doctor's verdict on the AVX2 kernels, and keeps the assembly for another processor.
OTHER_PROCESSORS = """
import pathlib, sys
from heedmap.cli.main import main
from heedmap.cpu import layout
from heedmap.processor import Processor, host_target

folder, name = sys.argv[1:]
other = host_target()
if name == "arm":
    layout.INTEGER_PRODUCTS = False  # as on that processor
    other = Processor("aarch64-unknown-linux-gnu", "generic", "+neon")
from heedmap.cpu import compiler

def keeping_assembly(module, target, optimise=compiler.optimise):
    assembly = other.machine().emit_assembly(optimise(module, other))
    pathlib.Path(folder, "kernels.s").write_text(assembly)
    return optimise(module, target)

compiler.optimise = keeping_assembly
sys.exit(main(["doctor", "--backend", "cpu", "--json"]))
"""


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """An empty cache, and a quick stand-in for the compiler that counts its calls."""
    calls = []
    monkeypatch.setenv("HEEDMAP_COMPILED_DIR", str(tmp_path / "compiled"))
    monkeypatch.setattr(library, "_compile", lambda reporter: calls.append(1) or CODE)
    return calls


def start():
    notices = []
    assert machine_code(Reporter(notice=notices.append)) == CODE
    return " ".join(notices)


def test_only_the_first_start_compiles_and_it_says_so(compilations):
    assert "Compiling the CPU kernels" in start()
    assert (start(), len(compilations)) == ("", 1)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:100], lambda data: data.replace(b"ine", b"one")]
)
def test_damaged_code_is_never_run(compilations, damage):
    start()
    cached_code_path().write_bytes(damage(cached_code_path().read_bytes()))
    assert "Compiling" in start()
    assert (start(), len(compilations)) == ("", 2)


def test_a_cache_that_cannot_be_written_is_named(compilations, tmp_path):
    (tmp_path / "compiled").write_text("a file in the folder's place")
    assert f"{tmp_path / 'compiled'} cannot be written" in start()


def test_a_second_start_waits_for_the_first_and_can_be_cancelled(compilations):
    waiting, found = threading.Event(), []

    def cancel():
        raise Cancelled

    second = threading.Thread(
        target=lambda: found.append(machine_code(Reporter(check=waiting.set)))
    )
    with library._turn_to_compile(cached_code_path(), Reporter()):
        with pytest.raises(Cancelled):
            machine_code(Reporter(check=cancel))
        second.start()
        assert waiting.wait(30)
        library._keep(CODE, cached_code_path(), Reporter())
    second.join()
    assert (found, compilations) == ([CODE], [])


def test_an_edited_kernel_or_another_processor_has_code_of_its_own(monkeypatch, tmp_path):
    names = {cached_code_path()}
    shutil.copy(library._HERE.parent / "processor.py", tmp_path)
    monkeypatch.setattr(library, "_HERE", shutil.copytree(library._HERE, tmp_path / "copy"))
    assert cached_code_path() in names
    (tmp_path / "copy/kernels/functions.py").write_text("# edited")
    names.add(cached_code_path())
    monkeypatch.setattr(library, "host_target", lambda: Processor("aarch64", "generic"))
    assert len(names | {cached_code_path()}) == 3


def test_a_processor_without_vectors_is_refused(monkeypatch):
    monkeypatch.setattr(library, "_loaded", [])
    monkeypatch.setattr(library, "host_target", lambda: Processor("x86_64", "nehalem", "+sse4.2"))
    with pytest.raises(CannotCompile, match="AVX2"):
        library.load_library()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it runs AVX2 code")
@pytest.mark.slow
@pytest.mark.parametrize("name", ["avx2", "arm"])
def test_the_kernels_run_with_avx2_and_compile_for_arm(tmp_path, name):
    environment = os.environ | {"HEEDMAP_PORTABLE": "1", "HEEDMAP_COMPILED_DIR": str(tmp_path)}
    environment["NUMBA_DISABLE_JIT"] = "1"  # as left by someone who debugs another program
    command = [sys.executable, "-c", OTHER_PROCESSORS, str(tmp_path), name]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert {twin["ok"] for twin in json.loads(result.stdout)["cpu_twin"]} == {True}
    assembly = (tmp_path / "kernels.s").read_text()
    wanted = ("fmla", ".4s") if name == "arm" else ("vfmadd", "vpmaddwd", "ymm")
    assert all(word in assembly for word in wanted) and "zmm" not in assembly
    # A kernel that can raise links to numba, and then crashes a start that loads it from the cache.
    assert "numba_do_raise" not in assembly


def test_compiling_ignores_numbas_variables_and_leaves_them_in_place(monkeypatch):
    import numba

    from heedmap.cpu import compiler

    with monkeypatch.context() as patch:
        patch.setenv("NUMBA_DISABLE_JIT", "1")
        patch.setattr(compiler, "_compile_files", lambda _: numba.config.DISABLE_JIT)
        assert not compiler.compile_kernels(print)
        assert os.environ["NUMBA_DISABLE_JIT"] == "1" and numba.config.DISABLE_JIT
    numba.config.reload_config()
