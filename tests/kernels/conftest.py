"""The adapter under test. Without one these tests fail: a skip would hide broken kernels."""

import pytest

from heedmap.kernels.adapters import list_adapters
from heedmap.kernels.device import Device


@pytest.fixture(scope="session")
def adapter():
    adapters = list_adapters()
    if not adapters:
        pytest.fail("No adapter. Software Vulkan will do: install mesa-vulkan-drivers.")
    return adapters[0]


@pytest.fixture(scope="session")
def native(adapter):
    """With all that the adapter offers."""
    return Device(adapter)


@pytest.fixture(scope="session")
def portable(adapter):
    """Under WebGPU's default limits, with no optional feature."""
    return Device(adapter, portable=True)


@pytest.fixture(params=["native", "portable"])
def device(request):
    return request.getfixturevalue(request.param)
