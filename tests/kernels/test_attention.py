"""embed, rotate_store, attend_step and attend_batch."""

import numpy as np
import pytest

from heedmap.errors import never_cancel
from heedmap.kernels.device import Device
from heedmap.model.config import LayerAttention, Rope
from heedmap.ops.batch import LAST_CHOICE, Batch, Branch
from heedmap.reference.forward import NumpyOps
from tests.kernels.one_operation import Bench, both, config_of
from tests.kernels.twins import assert_close, random_ids, random_rows, read_rows

HEADS = {
    "14 on 2": config_of("small-qwen2"),
    "wider than a tile": config_of("small-qwen3"),
    "no groups": config_of("small-gpt2"),
    "256 wide, a part rotated, in a window": config_of(
        "small-qwen3",
        heads=2,
        kv_heads=1,
        head_dim=256,
        attention=(LayerAttention(1), LayerAttention(0.05, 45, Rope(100, 20))),
    ),
}


def head_norms(bench):
    config = bench.state.config
    if not config.head_norms:
        return both(None)
    return tuple(zip(*(bench.norm(config.head_dim, seed=s) for s in (1, 2)), strict=True))


@pytest.mark.parametrize("precision", ["full", "q8", "q4"])
def test_embed_from_a_table_in_slabs(adapter, precision):
    device = Device(adapter)
    tokens = (0, 1023, 1024, 2500, LAST_CHOICE, 7)
    bench = Bench(device, config_of("small-gpt2", width=276), Batch((Branch(tokens, 5),)))
    device.binding_limit = 1200 * {"full": 4 * 288, "q8": 288, "q4": 144}[precision]
    device.write(bench.state.choices, np.array([2049], np.int32))
    bench.numpy_state.choices[0] = 2049
    bench.numpy = NumpyOps(bench.numpy_state, bench.batch, never_cancel)  # It reads the choice.
    tables = [bench.linear(random_rows(rows, 276), precision) for rows in (2501, 11)]
    assert_close(*bench.run("embed", *tables), tolerance=1e-6)
    assert len(tables[0][0].slabs) == 3


@pytest.mark.parametrize("config", HEADS.values(), ids=HEADS)
def test_rotate_and_store(device, config):
    rows = 33
    bench = Bench(device, config, Batch((Branch((0,) * rows, 470),), store=True))
    bench.fill_cache(1, 470)
    before = device.read(bench.state.cache[1]).view(np.float32).reshape(512, -1)
    qkv = bench.rows(random_rows(rows, config.qkv_width))
    got, expected = bench.run("rotate_store", qkv, both(1), head_norms(bench))
    assert_close(got, expected, tolerance=1e-5)
    # The cache gains exactly these rows: none of the padding, and nothing is overwritten.
    before[470 : 470 + rows] = got[:, config.query_width :]
    np.testing.assert_array_equal(
        device.read(bench.state.cache[1]).view(np.float32), before.ravel()
    )


@pytest.mark.parametrize("config", HEADS.values(), ids=HEADS)
@pytest.mark.parametrize(
    ("seen", "size"), [(1, 3), (2, 3), (256, 3), (257, 3), (509, 3), (509, 20)]
)
def test_attend_step(device, config, seen, size):
    bench = Bench(device, config, Batch((Branch((0,), seen - 1),), store=True))
    bench.fill_cache(1, seen - 1)
    cache = device.read(bench.state.cache[1]).view(np.float32).reshape(-1, 2 * config.key_width)
    qkv = random_rows(1, config.qkv_width)
    qkv[:, : config.query_width] *= size
    qkv = bench.rows(qkv)
    for ops, rows, norms in zip((bench.wgsl, bench.numpy), qkv, head_norms(bench), strict=True):
        ops.rotate_store(rows, 1, norms)
    assert_close(*bench.run("attend", qkv, both(1)))
    assert bench.files == ["attend_step.wgsl", "merge_spans.wgsl"][: 1 + (seen > 256)]

    weights = device.read(bench.wgsl.attention).view(np.float32)[: 2 * config.heads * seen]
    assert_close(weights.reshape(2, -1, seen)[1], bench.numpy.outputs().attention[0], 1e-5)
    rotated = read_rows(device, bench.wgsl.kept_qkv[0])
    assert_close(rotated, qkv[1], 1e-5)
    cache[seen - 1] = rotated[0, config.query_width :]
    np.testing.assert_array_equal(device.read(bench.state.cache[1]).view(np.float32), cache.ravel())


@pytest.mark.parametrize("config", HEADS.values(), ids=HEADS)
@pytest.mark.parametrize("size", [1, 30], ids=["soft", "past the range of exp"])
@pytest.mark.parametrize("hides", [False, True], ids=["all read", "some hidden"])
def test_attend_batch(native, config, size, hides):
    def hidden(length):
        """The first and last rows, and more than a whole tile of them."""
        return frozenset(row for row in (0, *range(3, 68), 127, 128, length - 1) if row < length)

    lengths_and_shared = [(1, 0), (31, 67), (1, 33), (2, 1), (70, 0), (3, 32), (131, 66)]
    branches = tuple(
        Branch(
            random_ids(length),
            shared,
            hidden=hidden(length) if hides else frozenset(),
        )
        for length, shared in lengths_and_shared
    )
    bench = Bench(native, config, Batch(branches))
    bench.fill_cache(1, 67)
    qkv = random_rows(bench.batch.rows, config.qkv_width)
    qkv[:, : config.query_width] *= size
    assert_close(*bench.run("attend", bench.rows(qkv), both(1)))
