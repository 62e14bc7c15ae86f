import sys
from importlib import import_module
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="there, the interpreter is not a link")
def test_an_environment_whose_python_is_gone_is_made_anew(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "packaging")
    environment = import_module("virtual_environment").VirtualEnvironment(tmp_path)
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    (tmp_path / ".venv" / "bin" / "python").symlink_to(tmp_path / "uninstalled")
    assert not environment.has_pip()
    environment.create()
    assert environment.has_pip()
    assert not environment.is_installed(None)
