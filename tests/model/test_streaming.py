"""Weights go from a file to a back end a few rows at a time."""

import tracemalloc

import pytest
from numpy.testing import assert_array_equal

from heedmap.engine.backends import load_engine
from heedmap.errors import InputError
from heedmap.kernels import resident
from heedmap.model import matrix
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.synthetic import SHAPES, RandomTensors
from tests.engine.passes import all_logits
from tests.engine.small_models import IDS


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink(weights, upload_bytes):
        monkeypatch.setattr(matrix, "_PIECE_WEIGHTS", weights)
        monkeypatch.setattr(matrix, "_WEIGHTS_AT_ONCE", weights // 3)
        monkeypatch.setattr(resident, "UPLOAD_BYTES", upload_bytes)

    return shrink


@pytest.mark.parametrize("backend", ["cpu", "wgsl"])
@pytest.mark.parametrize("precision", ["full", "q4"])
def test_the_size_of_the_pieces_changes_no_bit(tmp_path, small_pieces, backend, precision):
    tensors = RandomTensors(SHAPES["small-llama"])
    tensors.save(tmp_path)
    whole = all_logits(load_engine(tensors, backend, precision), IDS)
    small_pieces(1000, 5000)
    assert_array_equal(
        all_logits(load_engine(Checkpoint(tmp_path), backend, precision), IDS), whole
    )


@pytest.mark.parametrize("backend", ["cpu", "wgsl"])
def test_no_whole_matrix_is_ever_in_the_hosts_memory(tmp_path, small_pieces, backend):
    RandomTensors(SHAPES["small-llama"] | {"vocab_size": 100_000}).save(tmp_path)
    load_engine(RandomTensors(SHAPES["small-llama"]), backend, "q4")  # It may compile.
    small_pieces(20_000, 1 << 20)
    tracemalloc.start()
    engine = load_engine(Checkpoint(tmp_path), backend, "q4")
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert engine.backend.resident_bytes > 5e6 and peak - kept < 100_000 * 72 * 2 / 4


def test_a_file_that_is_cut_off_while_it_loads_is_named(tmp_path):
    RandomTensors(SHAPES["small-llama"]).save(tmp_path)
    opened, path = Checkpoint(tmp_path), tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"model\.safetensors is cut off"):
        load_engine(opened, "cpu")
