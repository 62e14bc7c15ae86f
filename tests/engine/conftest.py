from functools import cache

import pytest

from heedmap.engine.backends import load_engine
from heedmap.model.checkpoint import Checkpoint
from tests.engine.small_models import MODELS


@pytest.fixture(params=["numpy", "cpu", "wgsl"])
def backend(request):
    """With no adapter, a WGSL test fails; it does not skip."""
    return request.param


@pytest.fixture(scope="session")
def small_engine(tmp_path_factory):
    """Gives one of MODELS, loaded from its files, with an empty cache."""

    @cache
    def load(name, backend, precision):
        folder = MODELS[name].save(tmp_path_factory.mktemp(name))
        return load_engine(Checkpoint(folder), backend, precision)

    def fresh(name, backend, precision="full"):
        engine = load(name, backend, precision)
        assert engine.backend.name == backend
        engine.forget()
        return engine

    return fresh
