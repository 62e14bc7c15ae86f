"""Fixtures for the real models. Imports are late, so kernel tests need neither hub nor Qt."""

import json
import os
import signal
from functools import cache
from pathlib import Path

import pytest

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# Compiling takes a while, so all runs of the tests share the result. Its name is its digest.
os.environ.setdefault(
    "HEEDMAP_COMPILED_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
)
# A background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"


def pytest_itemcollected(item):
    """`slow_on_wgsl` makes a test slow on that back end, but for the models that it names."""
    mark = item.get_closest_marker("slow_on_wgsl")
    given = list(item.callspec.params.values()) if mark and hasattr(item, "callspec") else []
    if "wgsl" in given and not any(name in given for name in mark.kwargs.get("but_for", ())):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """No test touches the user's own cache, settings or trained models."""
    for variable in ("HEEDMAP_CACHE_DIR", "HEEDMAP_CONFIG", "HEEDMAP_DATA_DIR"):
        os.environ[variable] = str(tmp_path_factory.mktemp("heedmap"))


@pytest.fixture(scope="session", autouse=True)
def application_first(request):
    """An export would start a Qt application with no widgets, in which no later window opens."""
    if any("qapp" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("qapp")


@pytest.fixture
def in_floats(monkeypatch):
    """Rounded weights that are loaded from here on are multiplied exactly, as Arm does it."""
    from heedmap.cpu import weights

    monkeypatch.setattr(weights, "INTEGER_PRODUCTS", False)


@pytest.fixture(scope="session")
def reference():
    """Cases computed by transformers in float32."""
    return json.loads((Path(__file__).parent / "data/reference.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def model_named():
    from heedmap.runs.model import ModelOptions, load_model

    return cache(lambda name, backend="numpy": load_model(ModelOptions(name, backend)))


@pytest.fixture(scope="session")
def smol(model_named):
    return model_named(SMOL, "cpu")


@pytest.fixture(scope="session")
def gpt2(model_named):
    return model_named(GPT2, "cpu")


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """Two layers of six heads with random weights, and SmolLM2's tokenizer and template."""
    from heedmap.model.hub import locate
    from heedmap.model.synthetic import SHAPES, RandomTensors

    folder = tmp_path_factory.mktemp("models") / "tiny"
    shape = SHAPES["small-llama"] | {"vocab_size": 49_152, "max_position_embeddings": 2048}
    RandomTensors(shape).save(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).write_bytes((locate(SMOL).folder / name).read_bytes())
    return folder


@pytest.fixture(scope="session")
def tiny(model_named, tiny_folder):
    return model_named(str(tiny_folder))


@pytest.fixture(scope="session")
def tool_user(tmp_path_factory):
    from tests.training.tool_user import train_tool_user

    return train_tool_user(tmp_path_factory.mktemp("tool_user"))
