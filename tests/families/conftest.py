from functools import cache

import numpy as np
import pytest

from heedmap.engine.backends import load_engine
from heedmap.model.checkpoint import Checkpoint
from tests.families.models import HERE, MODELS


@pytest.fixture(params=["numpy", "cpu", "wgsl"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def expected():
    with np.load(HERE / "reference.npz") as arrays:
        return dict(arrays)


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    return cache(lambda name: MODELS[name].save(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def engine_of(folder_of):
    """Gives one of MODELS, loaded from its files, with an empty cache."""
    load = cache(lambda name, backend: load_engine(Checkpoint(folder_of(name)), backend, "full"))

    def fresh(name, backend):
        engine = load(name, backend)
        assert engine.backend.name == backend
        engine.forget()
        return engine

    return fresh
