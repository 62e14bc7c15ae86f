"""A deliberately broken kernel is found where it first does harm."""

import pytest

from heedmap.engine.backward_twin import compare_training
from heedmap.engine.operation_check import until_mismatch
from heedmap.engine.twin import Twin
from heedmap.errors import never_cancel
from heedmap.kernels.adapters import list_adapters
from heedmap.kernels.backend import WgslBackend
from heedmap.kernels.device import Device
from heedmap.model.synthetic import RandomTensors
from tests.engine.machines import faulty_source
from tests.engine.small_models import LLAMA


@pytest.mark.parametrize(
    ("fault", "job", "layer", "operation"),
    [
        ("head off", "batch of branches", 1, "z"),
        ("hiding", "batch of branches", 0, "attend"),
        ("patch", "batch of patches", 0, "mlp_out"),
        ("choice", "step after it", None, "the returned residual"),
        ("slope", "backward pass", 1, "d_middle"),
        ("values", "backward pass", 1, "d_qkv"),
    ],
)
def test_a_fault_that_a_prompt_never_meets_is_found(fault, job, layer, operation):
    device = Device(list_adapters()[0], replacements=faulty_source(fault))
    tensors = RandomTensors(LLAMA)
    *earlier, last = Twin(tensors, WgslBackend(tensors.config, device), "full").compare(37)
    assert all(one.agrees for one in earlier)
    assert (last.agrees, last.job, last.layer, last.operation) == (False, job, layer, operation)
    if fault == "head off":
        # The second branch begins after the first one's 10 rows, and its last head of 6 is off.
        assert (last.row, last.column, last.numpy) == (10, 5 * 12, 0)


def test_a_fault_that_only_training_meets_is_found():
    device = Device(list_adapters()[0], replacements=faulty_source("decay"))
    tensors = RandomTensors(LLAMA)
    learner = WgslBackend(tensors.config, device).new_learner()
    last = until_mismatch(compare_training(tensors, learner, never_cancel))[-1]
    assert not last.agrees and last.operation.startswith("the updated")
    assert "backward/adamw.wgsl" in last.files
