"""The window in its own process under Xvfb, with real pointer and key events from xdotool."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Xvfb and xdotool are Linux's")


@pytest.fixture(scope="module")
def display():
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1440x900x24", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield f":{int(server.stdout.readline())}"
        server.terminate()


class Desktop:
    def __init__(self, display, folder, model):
        self.state_file, self.settings = folder / "state.json", folder / "settings.json"
        self.model, self.process = model, None
        self.environment = os.environ | {
            "DISPLAY": display,
            "QT_QPA_PLATFORM": "xcb",
            "HEEDMAP_CONFIG": str(folder),
        }

    def launch(self, *arguments):
        self.state_file.unlink(missing_ok=True)
        script = Path(__file__).with_name("reporting_window.py")
        command = [sys.executable, script, self.state_file, "--model", self.model, *arguments]
        self.process = subprocess.Popen(
            command, env=self.environment, stderr=subprocess.PIPE, text=True
        )

    def xdotool(self, *arguments):
        subprocess.run(
            ["xdotool", *map(str, arguments)], env=self.environment, check=True, timeout=60
        )

    def until(self, condition):
        deadline, state = time.monotonic() + 90, None
        while time.monotonic() < deadline and self.process.poll() is None:
            state = json.loads(self.state_file.read_text()) if self.state_file.exists() else None
            if state and condition(state):
                return state
            time.sleep(0.05)
        self.process.kill()
        pytest.fail(f"The window stayed at {state}. {self.process.stderr.read()}")

    def drag(self, start, end):
        self.xdotool("mousemove", *map(round, start), "sleep", 0.1, "mousedown", 1)
        for step in range(1, 9):
            at = (round(a + (b - a) * step / 8) for a, b in zip(start, end, strict=True))
            self.xdotool("mousemove", *at, "sleep", 0.06)
        self.xdotool("sleep", 0.2, "mouseup", 1)

    def retype(self, state, text):
        self.xdotool("search", "--onlyvisible", "--name", "^Heedmap$", "windowfocus", "--sync")
        self.xdotool("mousemove", *state["editor"], "click", 1, "key", "ctrl+a", "type", text)


@pytest.fixture
def desktop(display, tmp_path, tiny_folder):
    desktop = Desktop(display, tmp_path, tiny_folder)
    desktop.settings.write_text(json.dumps({"format": 1, "max_tokens": 8}))
    yield desktop
    desktop.process.kill()
    desktop.process.communicate()


def test_drag_a_card_onto_another_and_then_the_divider(desktop):
    first, second = "Explain gravity simply.", "Explain gravity rigorously."
    desktop.launch("--prompt", first)
    desktop.retype(desktop.until(lambda state: state["cards"] and state["idle"]), second)
    desktop.xdotool("key", "Return")
    desktop.until(lambda state: second in state["cards"] and state["idle"])
    desktop.xdotool("key", "ctrl+d")
    maps, history = desktop.until(lambda state: state["wipe"] and state["idle"])["tabs"]
    desktop.xdotool("mousemove", *history, "click", 1)
    cards = desktop.until(lambda state: state["listed"])["cards"]

    desktop.drag(cards[second], cards[first])
    desktop.xdotool("mousemove", *maps, "click", 1)
    state = desktop.until(lambda state: state["compared"] == [first, second] and state["idle"])
    assert state["wipe"] < 0.5

    (left, top), (right, bottom) = state["plot"]
    middle = (top + bottom) // 2
    desktop.drag(*((left + (right - left) * share, middle) for share in (state["wipe"], 0.8)))
    desktop.until(lambda state: state["wipe"] == pytest.approx(0.8, abs=0.02))

    desktop.xdotool("key", "ctrl+q")
    assert desktop.process.wait(30) == 0 and "Traceback" not in desktop.process.stderr.read()


def test_a_draft_survives_a_kill_and_ctrl_c_exits_cleanly(desktop):
    desktop.launch("--prompt", "Hello there.")
    desktop.retype(desktop.until(lambda state: state["cards"]), "Not yet saved by hand")
    desktop.until(lambda _: "by hand" in desktop.settings.read_text())
    desktop.process.kill()
    desktop.process.communicate()

    desktop.settings.write_text(
        json.dumps(json.loads(desktop.settings.read_text()) | {"max_tokens": 2000})
    )
    desktop.launch()
    desktop.until(lambda state: state["cards"] and not state["idle"])
    desktop.process.send_signal(signal.SIGINT)
    assert desktop.process.wait(30) == 130 and "Traceback" not in desktop.process.stderr.read()
    assert (
        json.loads(desktop.settings.read_text())["draft"]["messages"][0]["content"]
        == "Not yet saved by hand"
    )
