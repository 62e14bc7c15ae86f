from functools import cache

import numpy as np
import pytest

from heedmap.runs.model import ModelOptions, load_model
from tests.circuits import cases
from tests.engine.small_models import MODELS, save_with_tokenizer


@pytest.fixture(scope="session")
def expected():
    """What the reference scripts found with hooks in transformers, by model and kind."""
    arrays = {**np.load(cases.REFERENCE)}
    arrays |= {f"study.{k}": v for k, v in np.load(cases.STUDY_REFERENCE).items()}
    return lambda name, kind: arrays[f"{name}.{kind}"]


@pytest.fixture(scope="session")
def small_folder(tmp_path_factory):
    return cache(lambda name: save_with_tokenizer(tmp_path_factory.mktemp(name), MODELS[name]))


@pytest.fixture(scope="session")
def small(small_folder):
    @cache
    def load(name, backend="numpy"):
        model = load_model(ModelOptions(small_folder(name), backend))
        assert model.info.backend == backend
        return model

    return load
