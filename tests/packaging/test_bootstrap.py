"""The real script, in a scratch checkout whose pip and heedmap only note how they were called."""

import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux scripts")

# Both a shell script and Python, since a first line cannot hold a path with spaces.
STAND_IN = f"""#!/bin/sh
"exec" "{sys.executable}" "-S" "$0" "$@"
import json, os, pathlib, shutil, sys
me = pathlib.Path(sys.argv[0])
with open(me.parents[2] / "calls", "a") as calls:
    print(json.dumps([me.name, *sys.argv[1:]]), file=calls)
if "install" in sys.argv:
    print("pip's chatter", sys.stdin.read())
    shutil.copy(me, me.with_name("heedmap"))
    sys.exit(int(os.environ.get("PIP_STATUS", 0)))
if me.name == "heedmap" or "pytest" in sys.argv:
    print("read:", sys.stdin.read())
    sys.exit(int(os.environ.get("STATUS", 0)))
"""


class Checkout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for part in ("packaging", "app"):
            shutil.copytree(REPOSITORY / part, folder / part)
        (folder / "pyproject.toml").write_text("dependencies = []")
        # The system's packages have tests of their own, and must not be touched from here.
        (folder / "packaging" / "system_packages.py").write_text(
            "ensure_system_packages = ensure_venv_module = lambda *arguments: None"
        )
        python = folder / ".venv" / "bin" / "python"
        python.parent.mkdir(parents=True)
        python.write_text(STAND_IN)
        python.chmod(0o755)

    def bootstrap(self, *arguments, **variables):
        """-S hides every installed package, as on a fresh machine."""
        log = self.folder / "calls"
        log.write_text("")
        result = subprocess.run(
            [sys.executable, "-S", "packaging/bootstrap.py", *arguments],
            cwd=self.folder,
            env={"PATH": os.defpath} | variables,
            input="typed",
            capture_output=True,
            text=True,
        )
        self.calls = [json.loads(line) for line in log.read_text().splitlines()]
        self.installs = [call for call in self.calls if "install" in call]
        return result


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a checkout")


def test_the_first_start_installs_and_later_ones_only_start(checkout):
    checkout.bootstrap("run", "--version")
    assert [call[-2:] for call in checkout.installs] == [["--editable", str(checkout.folder)]]
    result = checkout.bootstrap("run", "run", "two words", "--help", STATUS="2")
    assert checkout.calls == [["heedmap", "run", "two words", "--help"]]
    assert (result.returncode, result.stderr) == (2, "")


def test_standard_input_and_output_belong_to_heedmap(checkout):
    result = checkout.bootstrap("run", "run", "--prompt-file", "-", "--json")
    assert result.stdout == "read: typed\n"
    assert "pip's chatter" not in result.stderr and "Installing" in result.stderr


def test_progress_says_what_pip_is_doing(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "packaging")
    stage_of = import_module("terminal").stage_of
    log = [
        "Obtaining file:///home/someone/heedmap",
        "Collecting numpy<3,>=2.1 (from heedmap==0.1.0)",
        "  Downloading numpy-2.3.4-cp311-cp311-manylinux_2_28_x86_64.whl.metadata (62 kB)",
        "Downloading numpy-2.3.4-cp311-cp311-manylinux_2_28_x86_64.whl (16.9 MB)",
        "Installing collected packages: numpy, heedmap",
    ]
    stages = [stage_of(log[: count + 1]) for count in range(len(log))]
    assert stages == ["working", *["finding numpy"] * 2, "fetching numpy (16.9 MB)", "unpacking"]


def test_a_failed_install_is_done_again_in_full(checkout):
    result = checkout.bootstrap("run", PIP_STATUS="1")
    assert result.returncode == 1
    assert "pip's chatter" in result.stderr and "run the same command again" in result.stderr
    assert "Traceback" not in result.stderr
    assert checkout.calls[-1] == checkout.installs[0]
    assert checkout.bootstrap("run").returncode == 0
    assert "--force-reinstall" in checkout.installs[0]


def test_new_dependencies_or_a_moved_checkout_install_again(checkout):
    checkout.bootstrap("run")
    (checkout.folder / "pyproject.toml").write_text("dependencies = ['numpy']")
    checkout.bootstrap("run")
    assert len(checkout.installs) == 1
    checkout.folder = checkout.folder.rename(checkout.folder.with_name("moved"))
    checkout.bootstrap("run")
    assert len(checkout.installs) == 1


def test_without_a_display_the_example_runs_in_the_terminal(checkout):
    result = checkout.bootstrap("run")
    call = checkout.calls[-1]
    assert (call[:2], call[-2:]) == (["heedmap", "why"], ["--export", "heedmap-example.png"])
    assert "no display" in result.stderr
    assert str(checkout.folder / "heedmap-example.png") in result.stderr
    assert "heedmap-example.png" not in checkout.bootstrap("run", STATUS="1").stderr


def test_with_a_display_the_window_opens(checkout):
    checkout.bootstrap("run", QT_QPA_PLATFORM="offscreen")
    assert checkout.calls[-1] == ["heedmap"]


def test_testing_adds_the_tools_and_models_and_passes_arguments_on(checkout):
    checkout.bootstrap("run")
    assert checkout.bootstrap("test", "-k", "words", STATUS="1").returncode == 1
    assert checkout.installs[0][-1] == f"{checkout.folder}[dev]"
    assert checkout.calls[-2][-1].endswith("fetch_test_models.py")
    assert checkout.calls[-1] == ["python", "-m", "pytest", "-k", "words"]
    checkout.bootstrap("run")
    assert checkout.installs == []


def test_an_unknown_command_gets_the_usage(checkout):
    result = checkout.bootstrap("start")
    assert (result.returncode, checkout.calls) == (2, [])
    assert "bootstrap.py run" in result.stderr
