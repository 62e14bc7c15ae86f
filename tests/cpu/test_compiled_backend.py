"""The compiled kernels past the edges of their blocks, and on more threads than cores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from heedmap.cpu import plan
from heedmap.cpu.backend import CompiledBackend
from heedmap.cpu.library import load_library
from heedmap.engine.engine import Engine
from heedmap.engine.memory import weight_bytes
from heedmap.engine.twin import Twin
from heedmap.errors import Cancelled, never_cancel
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.model.weights import count_formats
from heedmap.ops.batch import Batch, Branch
from tests.engine.passes import all_logits
from tests.engine.small_models import IDS, LLAMA

# More inputs than are unpacked at once, in no whole number of groups; heads wider than a vector.
ODD = LLAMA | {
    "hidden_size": 75,
    "intermediate_size": 803,
    "head_dim": 66,
    "max_position_embeddings": 512,
}
WINDOWED = SHAPES["small-mistral"] | {"max_position_embeddings": 512, "sliding_window": 70}


def backend_for(tensors, threads):
    return CompiledBackend(tensors.config, load_library(), threads)


@pytest.fixture(autouse=True)
def helpers_even_for_little_work(monkeypatch):
    monkeypatch.setattr(plan, "_WORK_FOR_HELPERS", 0)


@pytest.mark.parametrize(
    ("shape", "dtype", "precision"),
    [
        (ODD, np.float32, "full"),
        (ODD, np.float16, "full"),
        (ODD, "bfloat16", "full"),
        (ODD, "bfloat16", "q8"),
        (ODD, "bfloat16", "q4"),
        (WINDOWED, "bfloat16", "full"),
    ],
)
def test_every_operation_on_a_long_prompt_agrees_with_numpy(shape, dtype, precision, in_floats):
    tensors = RandomTensors(shape, dtype=np.dtype(dtype).type)
    checks = Twin(tensors, backend_for(tensors, 3), precision).compare(301)
    assert max(check.error for check in checks) < 1e-4, checks[-1]
    assert checks[-1].job == "backward pass"


def test_the_number_of_threads_changes_no_bit():
    tensors = RandomTensors(ODD)
    alone, together = (Engine(tensors, backend_for(tensors, count)) for count in (1, 5))
    assert_array_equal(all_logits(together, IDS * 3), all_logits(alone, IDS * 3))


def test_a_pass_that_is_cancelled_halfway_spoils_nothing(monkeypatch):
    tensors = RandomTensors(ODD)
    engine = Engine(tensors, backend_for(tensors, 3))
    expected, checks = all_logits(engine, IDS), []
    monkeypatch.setattr(plan, "_WORK_BETWEEN_CHECKS", 1)

    def cancel_at_the_eighth():
        checks.append(1)
        if len(checks) == 8:
            raise Cancelled

    with pytest.raises(Cancelled):
        engine.run(Batch((Branch(tuple(IDS * 3)),), targets=(1,)), cancel_at_the_eighth)
    assert_allclose(all_logits(engine, IDS), expected)


@pytest.mark.parametrize(
    "batch",
    [
        Batch((Branch((331,)),)),
        Batch((Branch((1,)),), targets=(-2,)),
        Batch((Branch((1,) * 129),)),
    ],
)
def test_an_index_out_of_range_never_reaches_a_kernel(batch):
    tensors = RandomTensors(LLAMA)
    with pytest.raises(IndexError):
        Engine(tensors, backend_for(tensors, 1)).run(batch, never_cancel)


@pytest.mark.parametrize(("precision", "bits"), [("full", 16), ("q8", 8.5), ("q4", 4.5)])
def test_weights_stay_packed(precision, bits):
    shape = {"hidden_size": 384, "intermediate_size": 512, "vocab_size": 512}
    tensors = RandomTensors(LLAMA | shape)
    numbers = sum(values.size for values in tensors.to_dict().values())
    resident = Engine(tensors, backend_for(tensors, 1), precision).backend.resident_bytes
    assert resident == pytest.approx(numbers * bits / 8, rel=0.05)
    assert resident == pytest.approx(weight_bytes(count_formats(tensors, precision)), rel=0.05)
