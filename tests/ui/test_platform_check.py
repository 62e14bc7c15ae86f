import ctypes
import subprocess
import sys

import pytest

from heedmap.errors import HeedmapError
from heedmap.ui.platform_check import require_display, require_drawing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems have a display")


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def x_server(monkeypatch):
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield server
        server.terminate()


def uninstall(monkeypatch, library, *plugins):
    """Make the library fail to load, and with it the plugins that link to it."""
    load = ctypes.CDLL

    def load_unless_uninstalled(name):
        if name.endswith((library, *plugins)):
            raise OSError(f"{library}: cannot open shared object file")
        return load(name)

    monkeypatch.setattr(ctypes, "CDLL", load_unless_uninstalled)


@pytest.mark.parametrize("platform", ["", "xcb", "wayland-egl;xcb"])
def test_no_display_points_to_the_terminal(monkeypatch, platform):
    monkeypatch.setenv("QT_QPA_PLATFORM", platform)
    with pytest.raises(HeedmapError, match=r"no display.*heedmap run"):
        require_display()


@pytest.mark.parametrize("platform", ["offscreen", "xcb;offscreen"])
def test_offscreen_needs_no_display(monkeypatch, platform):
    monkeypatch.setenv("QT_QPA_PLATFORM", platform)
    require_display()
    monkeypatch.setenv("QT_QPA_PLATFORM", platform.replace("offscreen", "xcb"))
    with pytest.raises(HeedmapError, match="no display"):
        require_display()


def test_a_display_is_accepted_only_while_its_server_runs(x_server):
    require_display()
    x_server.terminate()
    x_server.wait()
    with pytest.raises(HeedmapError, match=r"cannot be opened.*heedmap run"):
        require_display()


def test_a_missing_library_is_named_with_its_package(x_server, monkeypatch):
    uninstall(monkeypatch, "libxcb-icccm.so.4", "libqxcb.so")
    with pytest.raises(HeedmapError, match=r"libxcb-icccm\.so\.4.*apt-get install libxcb-icccm4$"):
        require_display()


def test_exports_need_libraries_but_no_display(monkeypatch):
    require_drawing()
    uninstall(monkeypatch, "libEGL.so.1", "libqoffscreen.so")
    with pytest.raises(HeedmapError, match=r"apt-get install libegl1$"):
        require_drawing()


def test_wayland_needs_its_socket_and_no_x_display(monkeypatch, tmp_path):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: None)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-1")
    with pytest.raises(HeedmapError, match="no display"):
        require_display()
    (tmp_path / "wayland-1").touch()
    require_display()
