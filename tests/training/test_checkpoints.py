"""A checkpoint gives back every bit that went in, or is known to be damaged."""

import hashlib
import json
import shutil

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from safetensors.numpy import save

from heedmap.engine.trainer import TrainerState
from heedmap.training.checkpoints import (
    DamagedCheckpoint,
    SavedState,
    TrainingProgress,
    list_checkpoints,
    read_checkpoint,
    save_checkpoint,
)

TENSORS = st.dictionaries(
    st.text("ab./é", min_size=1), arrays(np.float32, array_shapes(max_dims=2)), max_size=3
)
POSITION = TrainingProgress(
    binding="data", step=2, tokens=9, drawn=(4, 1), validation_losses=((2, 0.1),)
)
ONE = {"w": np.ones((2, 3), np.float32)}
STATE = SavedState(POSITION, np.array([2, 1], np.float32), TrainerState(2, ONE, ONE, ONE))
FEW = settings(max_examples=40, deadline=None)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints") / "state"

    def write(state):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        save_checkpoint(folder, state)
        (path,) = folder.iterdir()
        return path

    return write


def under_its_own_digest(folder, data):
    path = folder / f"step-2-{hashlib.sha256(data).hexdigest()}.safetensors"
    path.write_bytes(data)
    return path


def bits(tensors):
    return {name: (one.shape, one.tobytes()) for name, one in tensors.items()}


@FEW
@given(TENSORS)
def test_every_bit_comes_back(written, tensors):
    groups = [{name: np.roll(one, by) for name, one in tensors.items()} for by in range(3)]
    state = read_checkpoint(written(SavedState(POSITION, STATE.losses, TrainerState(2, *groups))))
    found = state.trainer.weights, state.trainer.first_moments, state.trainer.second_moments
    assert list(map(bits, found)) == list(map(bits, groups))
    assert (state.position, state.losses.tolist(), state.trainer.steps) == (POSITION, [2, 1], 2)


@FEW
@given(st.integers(0, 10**6), st.integers(0, 8))
def test_any_flipped_bit_or_cut_is_noticed(written, place, bit):
    path = written(STATE)
    data = bytearray(path.read_bytes())
    if bit == 8:
        del data[place % len(data) :]
    else:
        data[place % len(data)] ^= 1 << bit
    path.write_bytes(data)
    with pytest.raises(DamagedCheckpoint, match="SHA-256"):
        read_checkpoint(path)


@FEW
@given(st.integers(0, 500), st.binary(min_size=1, max_size=4))
def test_a_changed_header_with_the_right_digest_never_crashes(written, place, patch):
    path = written(STATE)
    data = path.read_bytes()
    try:
        state = read_checkpoint(
            under_its_own_digest(path.parent, data[:place] + patch + data[place + len(patch) :])
        )
    except DamagedCheckpoint:
        return
    assert len(state.losses) == state.position.step
    assert state.trainer.weights.keys() == state.trainer.second_moments.keys()


def test_a_newer_format_is_refused(tmp_path):
    newer = json.dumps(msgspec.to_builtins(POSITION) | {"format": 2})
    path = under_its_own_digest(tmp_path, save({"losses": STATE.losses}, {"position": newer}))
    with pytest.raises(DamagedCheckpoint, match="not of format 1"):
        read_checkpoint(path)


def test_the_previous_one_is_kept_and_older_ones_go(tmp_path):
    for step in (9, 10, 11):
        position = msgspec.structs.replace(POSITION, step=step)
        save_checkpoint(tmp_path, SavedState(position, np.ones(step, np.float32), STATE.trainer))
    assert [read_checkpoint(path).position.step for path in list_checkpoints(tmp_path)] == [11, 10]
    assert len(list(tmp_path.iterdir())) == 2
