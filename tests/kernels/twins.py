"""One model on both back ends, and the means to compare them."""

import numpy as np

from heedmap.engine.engine import Engine
from heedmap.kernels.backend import WgslBackend
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.reference.backend import NumpyBackend


def random_model(shape="small-llama", **fields):
    return RandomTensors(SHAPES[shape] | fields)


def on_device(device, tensors, precision="full"):
    return Engine(tensors, WgslBackend(tensors.config, device), precision)


def twin_engines(device, tensors, precision="full"):
    numpy = Engine(tensors, NumpyBackend(tensors.config), precision)
    return on_device(device, tensors, precision), numpy


def random_ids(count, seed=0, vocabulary=331):
    return tuple(np.random.default_rng(seed).integers(vocabulary, size=count).tolist())


def random_rows(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def poison(device, *views):
    """A kernel that skips an element, or reads one that nothing wrote, then leaves a NaN."""
    for view in views:
        device.write(view, np.full(view.size // 4, np.nan, np.float32))


def poison_scratch(space):
    poison(space.device, *space.buffers)


def read_rows(device, rows, count=None):
    count = rows.count if count is None else count
    return device.submit((), rows.first(count))().view(np.float32).reshape(count, -1)


def assert_close(got, expected, tolerance=1e-4):
    """Unlike NumPy's default, a NaN equals nothing."""
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_same_outputs(got, expected):
    for name in ("qkv", "attention", "residual", "logits"):
        if getattr(expected, name) is None:
            assert getattr(got, name) is None
        else:
            assert_close(getattr(got, name), getattr(expected, name))
    if expected.scores:
        np.testing.assert_array_equal(got.scores.top_ids, expected.scores.top_ids)
        for name in ("logprob", "kl", "log_odds", "rival_logprob", "top_logprobs"):
            assert_close(getattr(got.scores, name), getattr(expected.scores, name))
