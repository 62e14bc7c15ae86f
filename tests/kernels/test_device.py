"""What a GPU would let pass in silence must be loud, and must not spoil what comes after."""

import itertools
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import wgpu

from heedmap.engine.generation import generate
from heedmap.errors import DeviceError
from heedmap.kernels import readback
from heedmap.kernels.device import DEFAULT_LIMITS, Device, OutOfMemoryError
from heedmap.kernels.records import BufferView
from heedmap.kernels.source import WGSL_FOLDER, read_source
from heedmap.ops.batch import Batch, Branch
from tests.kernels.twins import on_device, random_ids, random_model, twin_engines


def answer(engine, length=1):
    return [step.choice.id for step in generate(engine, random_ids(length), 3)]


def test_a_buffer_without_a_copy_flag(native):
    bare = BufferView(native.handle.create_buffer(size=16, usage="STORAGE"), 0, 16)
    with pytest.raises(DeviceError, match="COPY_SRC"):
        native.read(bare)
    with pytest.raises(DeviceError, match="COPY_DST"):
        native.write(bare, np.ones(4, np.float32))
    assert native.read(native.upload(np.arange(4))).view(np.int64).tolist() == [0, 1, 2, 3]


def test_a_constant_past_the_range_of_f32(adapter):
    file = "common/summary.wgsl"
    device = Device(adapter, replacements={file: read_source(file).replace("-3e38", "-3.5e38")})
    with pytest.raises(DeviceError, match=r"compiling score_chunks\.wgsl"):
        answer(on_device(device, random_model()))


def test_a_dispatch_past_the_limits(portable):
    engine = on_device(portable, random_model())
    plan = engine.backend.plan(engine.program, Batch((Branch((0,)),), store=True))
    with pytest.raises(DeviceError, match="65535"):
        portable.submit([replace(plan.dispatches[0], grid=(65_536, 1, 1))])


def test_portable_means_the_default_limits_and_no_features(portable):
    assert not portable.handle.features
    assert {name: portable.handle.limits[name] for name in DEFAULT_LIMITS} == DEFAULT_LIMITS
    with pytest.raises(OutOfMemoryError, match="129 MiB"):
        portable.allocate(129 << 20)


@pytest.mark.parametrize(
    ("loaded", "granted"), [(False, 3), (True, 1), (True, 4)], ids=["weights", "cache", "scratch"]
)
def test_a_failed_allocation(native, loaded, granted, monkeypatch):
    engine = on_device(native, random_model()) if loaded else None
    create, left = native.handle.create_buffer, iter(range(granted))

    def create_until_full(**description):
        if next(left, None) is None:
            raise wgpu.GPUOutOfMemoryError("no room")
        return create(**description)

    with monkeypatch.context() as patch, pytest.raises(OutOfMemoryError, match="a lower precision"):
        patch.setattr(native.handle, "create_buffer", create_until_full)
        answer(engine or on_device(native, random_model()))
    wgsl, numpy = twin_engines(native, random_model())
    assert answer(wgsl) == answer(engine or wgsl) == answer(numpy)


def test_an_engine_outlives_a_job_that_did_not_fit(native, monkeypatch):
    wgsl, numpy = twin_engines(native, random_model())
    answer(wgsl)
    with monkeypatch.context() as patch, pytest.raises(OutOfMemoryError):
        patch.setattr(native, "binding_limit", 60_000)
        answer(wgsl, 200)
    assert answer(wgsl, 9) == answer(numpy, 9)


def test_direct3d_gets_no_subgroup_built_ins(adapter):
    """wgpu's translation to HLSL would lose those of `struct Lane`."""
    device = Device(replace(adapter, api="D3D12"))
    engine = on_device(device, random_model())
    plan = engine.backend.plan(engine.program, Batch((Branch((0,)),), (0,), store=True))
    assert {dispatch.kernel.constants["reduce"] for dispatch in plan.dispatches} == {"portable"}


def test_a_lost_device(adapter):
    device = Device(adapter)
    steps = generate(on_device(device, random_model()), random_ids(1), 9)
    next(steps), next(steps)
    device.handle.destroy()
    with pytest.raises(DeviceError, match="lost"):
        list(steps)
    wgsl, numpy = twin_engines(Device(adapter), random_model())
    assert answer(wgsl) == answer(numpy)


@pytest.mark.parametrize("lost", ["launches", "copies"])
@pytest.mark.parametrize("which", [1, 2])
def test_a_submit_that_fails_in_silence_gives_no_stale_result(adapter, monkeypatch, lost, which):
    """The first is never awaited, and the second reads what it should have left."""
    device = Device(adapter)
    view = device.upload(np.arange(4, dtype=np.int32))
    device.read(view)
    submit, count = readback.native.submit, itertools.count(1)

    def failing(handle, launches, copies, first):
        kept = {"launches": launches, "copies": copies}
        submit(handle, **kept | ({lost: []} if next(count) == which else {}), first=first)

    monkeypatch.setattr(readback.native, "submit", failing)
    device.submit((), [view])
    if (lost, which) != ("copies", 1):
        with pytest.raises(DeviceError, match="did not run to its end"):
            device.read(view)
    assert device.read(view).view(np.int32).tolist() == [0, 1, 2, 3]


def test_a_submit_that_never_ends_is_given_up(adapter, monkeypatch):
    monkeypatch.setattr(readback, "_SOFTWARE_PATIENCE", 0.02)
    monkeypatch.setattr(readback, "_GPU_PATIENCE", 0.02)
    pending = Device(adapter).submit(())
    monkeypatch.setattr(readback.native.libf, "wgpuDevicePoll", lambda *arguments: False)
    with pytest.raises(DeviceError, match="no result came"):
        pending()


def test_reads_that_span_several_staging_buffers(native, monkeypatch):
    monkeypatch.setattr(readback, "STAGING_BYTES", 1024)
    values = np.arange(1500, dtype=np.int32)
    view = native.upload(values)
    with native.submit((), [view.part(400, 1200), view.part(0, 2000)]).borrow() as data:
        assert data.view(np.int32).tolist() == [*range(100, 400), *range(500)]


def test_a_result_is_of_its_own_submit_whatever_follows(native):
    view = native.upload(np.full(4, 1, np.int32))
    first = native.submit((), [view])
    native.write(view, np.full(4, 2, np.int32))
    second = native.submit((), [view])
    assert (second().view(np.int32)[0], first().view(np.int32)[0]) == (2, 1)


KERNELS = sorted((*WGSL_FOLDER.glob("*.wgsl"), *WGSL_FOLDER.glob("backward/*.wgsl")))


@pytest.mark.parametrize("path", KERNELS, ids=lambda path: path.name)
def test_each_kernel_explains_itself(path):
    header = path.read_text(encoding="utf-8").partition("\n\n")[0]
    assert re.search(r"// Shapes:.*// One workgroup:.*// Why it is fast:", header, re.DOTALL)


def test_the_engine_and_the_race_import_no_qt():
    imports = "import sys, heedmap.diagnostics.race, heedmap.kernels.backend"
    code = f"{imports}; sys.exit('PySide6' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
