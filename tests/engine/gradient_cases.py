"""The cases whose gradients PyTorch computed, and the short form in which those are stored."""

import zlib
from functools import cache
from pathlib import Path

import numpy as np

from tests.engine.small_models import IDS

STORED = Path(__file__).with_name("gradient_reference.npz")

PROMPT, ANSWER = IDS[:61], IDS[61:]
MARGINS = {"tokens": ((0, 3, 7), None), "rival": ((4,), 17)}  # indexes into ANSWER, and a rival
HEADS_OFF = frozenset({(0, 1), (1, 2)})
SITES = ("resid_pre", "z", "mlp_out")
HEAD = (1, 1)  # whose attention weights' gradient is stored

STEPS = 10
OPTIMISER = {"beta1": 0.9, "beta2": 0.98, "epsilon": 1e-5, "weight_decay": 0.1, "clip": 3.0}


def rate_at(step):
    return 2e-3 * (step + 1) / STEPS


def batches_at(step):
    """Two batches of different shapes, each as ids, targets and mask."""
    generator = np.random.default_rng(step)
    for shape in ((3, 37), (2, 12)):
        tokens = generator.integers(331, size=(shape[0], shape[1] + 1))
        yield tokens[:, :-1], tokens[:, 1:], generator.random(shape) < 0.8


def digest(values):
    """24 numbers, each a sum of all the values with random signs, over √(their count)."""
    flat = np.asarray(values, np.float64).ravel()
    return (_signs(len(flat)) @ flat / len(flat) ** 0.5).astype(np.float32)


def digest_all(tensors):
    return np.stack([digest(tensors[name]) for name in sorted(tensors)])


@cache
def _signs(count):
    generator = np.random.default_rng(zlib.crc32(str(count).encode()))
    return generator.integers(2, size=(24, count), dtype=np.int8) * 2 - 1


@cache
def stored():
    with np.load(STORED) as arrays:
        return dict(arrays)


def stored_models():
    return sorted({name.split(".")[0] for name in stored()})
