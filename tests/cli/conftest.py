import json
from typing import NamedTuple

import pytest

from heedmap.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))


@pytest.fixture
def heedmap(capsys, monkeypatch):
    """The command, in this process."""
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def call(*arguments):
        return Result(main(list(map(str, arguments))), *capsys.readouterr())

    return call


@pytest.fixture
def on_tiny(heedmap, tiny_folder):
    """A command on the tiny model, with three answer tokens unless it says otherwise."""
    usual = {"--model": tiny_folder, "--backend": "numpy", "--max-tokens": 3}

    def call(command, *arguments):
        unsaid = (part for pair in usual.items() if pair[0] not in arguments for part in pair)
        return heedmap(command, *unsaid, *arguments)

    return call
