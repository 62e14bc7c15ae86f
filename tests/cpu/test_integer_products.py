"""At q8 and q4, x86 multiplies in integers, with weights and rows brought to 16 bits."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heedmap.cpu import steps, weights
from heedmap.cpu.backend import CompiledBackend
from heedmap.cpu.library import load_library
from heedmap.cpu.memory import Slabs, floats
from heedmap.cpu.plan import CompiledPlan, Threads
from heedmap.cpu.weights import pack
from heedmap.engine.twin import Twin
from heedmap.errors import never_cancel
from heedmap.model.matrix import K_QUANTS, make_matrix
from heedmap.model.random_quants import random_quant
from heedmap.model.synthetic import RandomTensors
from tests.cpu.test_compiled_backend import ODD
from tests.kernels.twins import random_rows


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(weights, "INTEGER_PRODUCTS", True)


def matrix_of(format):
    if format in K_QUANTS:
        return replace(random_quant(format, 70, 512), exact=False)
    return make_matrix(random_rows(70, 203), format).in_memory()


def multiply(rows, matrix):
    plan = CompiledPlan(Threads(load_library(), 2))
    result = floats(len(rows), matrix.outputs)
    steps.project(plan, rows, pack(matrix, None, False, Slabs()), result)
    plan.run(never_cancel)
    return result


@pytest.mark.parametrize("format", ["q8", "q4", *K_QUANTS])
def test_a_product_is_close_despite_outliers_and_no_row_depends_on_another(format):
    matrix = matrix_of(format)
    rows = random_rows(203, matrix.inputs)
    rows[1, 5], rows[2, :128], rows[3] = 3000, 0, rows[3] * 1e-20
    expected, found = rows.astype(float) @ matrix.to_float32().T, multiply(rows, matrix)
    errors = (found - expected).std(axis=1) / expected.std(axis=1)
    assert np.median(errors) > 1e-5 and errors.max() < 6e-4  # q8 itself makes 5e-3
    for count in (1, 3, 6):
        assert_array_equal(multiply(rows[:count], matrix), found[:count])


@pytest.mark.parametrize("format", ["q8", "q4", *K_QUANTS])
@pytest.mark.parametrize("byte", [0, 0x80, 0xFF])
def test_the_largest_products_do_not_overflow(format, byte):
    """Equal levels under equal scales, against rows that match their signs."""
    matrix = matrix_of(format)
    values, scales = matrix.read()
    if format in K_QUANTS:
        blocks = values.reshape(70, 2, -1)
        blocks[:, :, slice(208) if format == "q6_k" else slice(4, None)] = byte or 0x7F
        blocks[:, 1] = blocks[:, 0]
    else:
        values[:], scales[:] = byte, 0.5
    rows = np.sign(matrix.to_float32()[:5])
    expected = rows.astype(float) @ matrix.to_float32().T
    assert np.abs(multiply(rows, matrix) - expected).max() <= 1e-3 * np.abs(expected).max()


def test_a_whole_model_agrees_with_numpy():
    tensors = RandomTensors(ODD)
    checks = Twin(tensors, CompiledBackend(tensors.config, load_library()), "q8").compare(70)
    assert checks[-1].agrees and max(one.error for one in checks) < 1e-2, checks[-1]


def test_a_scale_that_is_not_a_number_shows_in_its_own_output():
    matrix = matrix_of("q8")
    matrix.read().scales[7, 2] = np.nan
    finite = np.isfinite(multiply(random_rows(5, 203), matrix))
    assert not finite[:, 7].any() and np.delete(finite, 7, axis=1).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_number_that_is_not_finite_shows_in_its_own_row(bad):
    rows = random_rows(5, 203)
    rows[2, 100] = bad
    finite = np.isfinite(multiply(rows, matrix_of("q8")))
    assert not finite[2].any() and finite[[0, 1, 3, 4]].all()


def test_a_file_that_is_run_at_full_precision_is_multiplied_in_floats():
    matrix, rows = replace(matrix_of("q8"), exact=True), random_rows(9, 203)
    expected = rows.astype(float) @ matrix.to_float32().T
    assert np.abs(multiply(rows, matrix) - expected).max() < 2e-6 * expected.std()
