import pytest

from heedmap.diagnostics import ladder
from heedmap.diagnostics.ladder import climb_ladder, ladder_table
from heedmap.engine.backends import open_device
from heedmap.errors import DeviceError
from heedmap.kernels.adapters import list_adapters
from heedmap.kernels.device import Device
from heedmap.kernels.ladder import TILED, SquareProduct
from heedmap.kernels.source import read_source
from heedmap.progress import SILENT
from tests.engine.machines import use_adapters


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(ladder, "_SUBMIT_SECONDS", 0)


def test_three_kernels_are_right_and_their_speed_is_flops_over_time(brief, monkeypatch):
    monkeypatch.setattr(SquareProduct, "seconds", lambda *_: 0.001)
    rungs = climb_ladder()
    assert [(rung.file, rung.correct) for rung in rungs] == [
        ("ladder/naive.wgsl", True),
        ("ladder/tiled.wgsl", True),
        ("matmul.wgsl", True),
    ]
    assert [rung.gflops for rung in rungs] == pytest.approx([2 * 128**3 / 1e6] * 3)
    assert ladder_table(rungs).rows[0] == ("naive", "ladder/naive.wgsl", "4.19", "1.0×", "right")
    assert list(rungs[0].report()) == ["name", "file", "gflops", "correct", "size", "adapter"]
    assert "@compute" in rungs[2].source and "{{" not in rungs[2].source


@pytest.mark.parametrize("is_software", [False, True])
def test_a_software_adapter_is_explained(is_software):
    rung = ladder.Rung("naive", "ladder/naive.wgsl", 1.0, True, 128, "adapter", is_software, "")
    assert any("upside down" in note for note in ladder_table([rung]).notes) == is_software


def test_an_element_left_unwritten_is_not_covered_by_the_rung_before(brief, monkeypatch):
    store = "product[row * size + column] = sum;"
    skipping = read_source(TILED).replace(store, f"if row + column > 0u {{ {store} }}")
    device = Device(list_adapters()[0], replacements={TILED: skipping})
    monkeypatch.setattr(ladder, "open_device", lambda: device)
    assert [row[-1] for row in ladder_table(climb_ladder()).rows] == ["right", "WRONG", "right"]


@pytest.mark.parametrize(("naive_gflops", "size"), [(0.1, 128), (20, 1024), (5000, 4096)])
def test_the_matrices_grow_with_the_adapter(monkeypatch, naive_gflops, size):
    def seconds(product, dispatches):
        return product.flops / naive_gflops / 1e9

    monkeypatch.setattr(SquareProduct, "seconds", seconds)
    assert ladder._largest_product(open_device(), SILENT).size == size


def test_it_needs_an_adapter(monkeypatch):
    use_adapters(monkeypatch)
    with pytest.raises(DeviceError, match="No graphics adapter"):
        climb_ladder()
