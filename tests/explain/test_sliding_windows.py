"""A layer's sliding window shows in its maps, and still does once the run is saved and opened."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.storage.data_files import write_attention
from heedmap.storage.saved import load, save
from heedmap.text.conversation import Conversation
from tests.engine.small_models import IDS, MODELS, REFERENCE_ROWS, save_with_tokenizer

TRANSFORMERS = np.load(Path(__file__).parents[1] / "engine/family_reference.npz")


@pytest.mark.parametrize(("name", "window"), [("gemma3", 11), ("mistral", 19)])
def test_the_maps_of_an_opened_run_are_those_of_transformers(tmp_path, name, window):
    model = load_model(ModelOptions(save_with_tokenizer(tmp_path, MODELS[name]), "numpy"))
    prompt = Conversation.of(model.tokenizer.token_text(IDS[0]))
    save(answer(model, Request(prompt, answer=tuple(IDS[1:]))), tmp_path / "run.heed")
    write_attention(load(tmp_path / "run.heed"), tmp_path / "maps.npy")
    rows = np.load(tmp_path / "maps.npy")[:, :, REFERENCE_ROWS].transpose(2, 0, 1, 3)
    assert_allclose(rows, TRANSFORMERS[f"{name}.attention"], atol=2e-5)
    assert np.count_nonzero(rows[-1, 0, 0]) == window
