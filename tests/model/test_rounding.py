import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from heedmap.model.matrix import make_matrix
from tests.model.block_rounding import rounded

precisions = pytest.mark.parametrize("precision", ["q8", "q4"])


def kept(values, precision):
    return make_matrix(np.asarray(values), precision).to_float32()


@precisions
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_rounding_follows_the_definition(precision, dtype):
    values = np.random.default_rng(0).standard_t(3, (37, 75)).astype(dtype)
    values[3, :32] = 0
    assert_array_equal(kept(values, precision), rounded(values, precision))


def test_q8_rounds_halves_away_from_zero():
    below_half = np.nextafter(np.float32(0.5), np.float32(0))
    values = np.float32([[127, 0.5, -0.5, 2.5, -2.5, 1.49, below_half]])
    assert kept(values, "q8").tolist() == [[127, 1, -1, 3, -3, 1, 0]]


def test_q4_keeps_the_extreme_and_clips_its_opposite():
    assert kept(np.float32([[-8, 8, 7.4, 0.5, -0.5]]), "q4").tolist() == [[-8, 7, 7, 1, 0]]
    assert kept(np.float32([[8, -8, 0.5, -0.5]]), "q4").tolist() == [[8, -7, 0, -1]]


@precisions
def test_a_matrix_too_large_to_round_at_once_is_rounded_alike(precision):
    rows = np.random.default_rng(1).standard_normal((7, 64), np.float32)
    assert_array_equal(
        kept(np.tile(rows, (600, 1)), precision), np.tile(rounded(rows, precision), (600, 1))
    )


@pytest.mark.parametrize(("precision", "block_bytes"), [("q8", 34), ("q4", 18)])
def test_a_block_takes_the_bytes_of_the_definition(precision, block_bytes):
    matrix = make_matrix(np.ones((5, 96), np.float32), precision)
    assert sum(one.nbytes for one in matrix.read()) == 15 * block_bytes


@precisions
@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=40),
        elements=st.floats(-60_000, 60_000, width=32),
    )
)
def test_rounding_stays_within_its_bound(precision, values):
    """Half a step, or a whole one where q4 clips, plus what float16 loses of the scale."""
    levels, steps = {"q8": (127, 0.5), "q4": (8, 1)}[precision]
    errors = np.abs(kept(values, precision).astype(np.float64) - values)
    for start in range(0, values.shape[1], 32):
        block = slice(start, start + 32)
        step = np.abs(values[:, block]).max(axis=1, keepdims=True).astype(np.float64) / levels
        scale_error = np.maximum(step * 2**-11, 2**-25)
        assert (errors[:, block] <= steps * step * 1.001 + levels * scale_error).all()
