"""Which systems can install Heedmap, and that it runs where numba has no wheel."""

import json
import platform
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from packaging.requirements import Requirement

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("system", "machine", "python", "wanted"),
    [
        ("linux", "x86_64", "3.11", True),
        ("win32", "AMD64", "3.15", True),
        ("darwin", "arm64", "3.13", True),
        ("darwin", "x86_64", "3.13", False),
        ("linux", "x86_64", "3.16", False),
    ],
)
def test_numba_is_required_only_where_it_has_a_wheel(system, machine, python, wanted):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    here = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    needs = map(Requirement, project["dependencies"])
    names = {need.name for need in needs if not need.marker or need.marker.evaluate(here)}
    assert ("numba" in names, "llvmlite" in names) == (wanted, wanted)


def test_every_module_but_the_compiled_kernels_loads_and_runs_without_numba():
    script = """
import importlib, pkgutil, sys
sys.modules["numba"] = sys.modules["llvmlite"] = None
import heedmap
skipped = ("heedmap.cpu", "heedmap.processor", "heedmap.__main__", "heedmap.diagnostics.race.peer")
for module in pkgutil.walk_packages(heedmap.__path__, "heedmap."):
    if not module.name.startswith(skipped):
        importlib.import_module(module.name)
from heedmap.cli.main import main
sys.exit(main(["why", "Hi there", "--model=tiny", "--backend=cpu", "--max-tokens=2", "--json"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["backend"] == "numpy" and "numba" in done.stderr


@pytest.mark.parametrize(
    ("system", "machine", "version", "need"),
    [
        ("Linux", "x86_64", "2.34", None),
        ("Linux", "x86_64", "2.31", "glibc 2.34"),
        ("Linux", "aarch64", "2.36", "glibc 2.39"),
        ("Linux", "x86_64", "", "glibc 2.34"),  # musl
        ("Linux", "riscv64", "2.41", "64-bit Arm"),
        ("Darwin", "x86_64", "14.0", None),
        ("Darwin", "arm64", "13.7.1", "macOS 14"),
        ("Windows", "AMD64", "", None),
    ],
)
def test_a_system_that_is_too_old_is_told_so(monkeypatch, system, machine, version, need):
    monkeypatch.syspath_prepend(REPOSITORY / "packaging")
    minimum = import_module("minimum_system")
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: (version and "glibc", version))
    monkeypatch.setattr(platform, "mac_ver", lambda: (version, ("", "", ""), machine))
    if need is None:
        minimum.require_supported_system()
    else:
        with pytest.raises(minimum.SetupError, match=need):
            minimum.require_supported_system()
