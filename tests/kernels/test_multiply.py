"""matvec, matmul, sum_splits and norm, with each format of weights and each epilogue."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from heedmap.kernels import multiply
from heedmap.kernels.device import Device
from heedmap.ops.batch import Batch, Branch
from tests.kernels.one_operation import Bench, config_of
from tests.kernels.twins import assert_close, random_rows

FORMATS = {
    "f32": (np.float32, "full"),
    "f16": (np.float16, "full"),
    "bf16": (bfloat16, "full"),
    "q8": (np.float32, "q8"),
    "q4": (np.float32, "q4"),
}


def bench_for(device, rows, **config):
    return Bench(device, config_of(**config), Batch((Branch((0,) * rows),), store=rows == 1))


def linear_of(bench, outputs, inputs, format="bf16", **options):
    dtype, precision = FORMATS[format]
    weights = (random_rows(outputs, inputs) / inputs**0.5).astype(dtype)
    return bench.linear(weights, precision, **options)


def project_add(bench, inputs, outputs, format="bf16"):
    rows = bench.batch.rows
    return bench.run(
        "project_add",
        bench.rows(random_rows(rows, inputs)),
        linear_of(bench, outputs, inputs, format, biased=True),
        bench.rows(random_rows(rows, outputs, seed=1)),
    )


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("inputs", "outputs"), [(4, 4), (36, 132), (2084, 12)])
def test_matvec(device, format, inputs, outputs):
    bench = bench_for(device, 1)
    assert_close(*project_add(bench, inputs, outputs, format))
    assert bench.files == ["matvec.wgsl"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(2, 4, 4), (65, 100, 196)])
def test_matmul(native, format, rows, inputs, outputs, monkeypatch):
    monkeypatch.setattr(multiply, "_choose_splits", lambda *_: 1)
    bench = bench_for(native, rows)
    assert_close(*project_add(bench, inputs, outputs, format))
    assert bench.files == ["matmul.wgsl"]


@pytest.mark.parametrize("splits", [2, 5, 13])
def test_a_sum_split_unevenly(native, splits, monkeypatch):
    monkeypatch.setattr(multiply, "_choose_splits", lambda *_: splits)
    bench = bench_for(native, 67)
    assert_close(*project_add(bench, 436, 268))
    assert bench.files == ["matmul.wgsl", "sum_splits.wgsl"]


@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize("shape", ["small-llama", "small-gpt2"], ids=["rms", "layer"])
@pytest.mark.parametrize("size", [1e-4, 1, 300])
def test_norm_and_projection(device, shape, rows, size):
    bench = bench_for(device, rows, shape=shape, width=276)
    residual = bench.rows(size * (random_rows(rows, 276) + 3))
    norm = bench.norm(276, shifted=shape == "small-gpt2")
    linear = linear_of(bench, bench.state.config.qkv_width, 276)
    assert_close(*bench.run("norm_project", residual, norm, linear))


@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize("activation", ["swiglu", "geglu", "gelu", "gelu_exact"])
@pytest.mark.parametrize("bias", [0, 200], ids=["near zero", "past the range of exp"])
def test_activation(native, activation, rows, bias):
    bench = bench_for(native, rows, activation=activation, width=36, mlp_width=100)
    gated, norm = bench.state.config.gated, bench.norm(36)
    linear = linear_of(bench, 200 if gated else 100, 36, biased=True, gated=gated)
    # The same number for every output, so the order of gate and up rows does not matter.
    for sign in (1, -1):
        linear[1].bias[:] = sign * bias
        native.write(linear[0].bias, linear[1].bias)
        bench.wgsl.dispatches.clear()
        assert_close(*bench.run("norm_activate", bench.rows(random_rows(rows, 36)), norm, linear))


@pytest.mark.parametrize("rows", [1, 130])
def test_matrices_larger_than_one_binding(adapter, rows):
    device = Device(adapter)
    bench = bench_for(device, rows, width=132, mlp_width=1100)
    device.binding_limit = 330_000
    linear = linear_of(bench, 2200, 132, biased=True, gated=True)
    residual = bench.rows(random_rows(rows, 132))
    assert_close(*bench.run("norm_activate", residual, bench.norm(132), linear))
    assert len(linear[0].slabs) == 3
    assert bench.files.count("matvec.wgsl" if rows == 1 else "matmul.wgsl") == (
        3 if rows == 1 else 9
    )
