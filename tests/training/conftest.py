import pytest

from tests.cli.conftest import heedmap as heedmap
from tests.training.small_runs import prose


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(prose(), encoding="utf-8")
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
