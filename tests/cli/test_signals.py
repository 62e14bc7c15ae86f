"""However a command is ended, no partial file and no process stays behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from tests.model.mock_hub import NAME, MockHub

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")
SAVED = Path(__file__).parents[1] / "data/run-v1.heed"
CONFIG = b'{"model_type":"gpt2","n_layer":1,"n_embd":4,"n_head":1,"n_positions":9,"vocab_size":9}'
# Counts the interruptions that reach the command, which waits long enough for a second one.
COUNTING = """
import signal, sys, time
from heedmap.cli import main
def count(arguments):
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    print("ready", flush=True)
    while not seen:
        time.sleep(0.01)
    time.sleep(0.5)
    print(len(seen))
main._dispatch = count
sys.exit(main.main())
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_an_export_leaves_nothing(tmp_path, name):
    script = """
import os, signal, sys
from heedmap.cli.main import main
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup hands it down ignored
os.fsync = lambda file: input("writing\\n")
sys.exit(main())
"""
    command = [sys.executable, "-c", script, "export", SAVED, tmp_path / "maps.npy"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as export:
        export.stdout.readline()
        assert list(tmp_path.iterdir())
        export.send_signal(signal.Signals[name])
        assert export.wait(60) == -signal.Signals[name]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_download_goes_on_after_a_restart(tmp_path, name):
    weights = "model.safetensors"
    hub = MockHub({"config.json": CONFIG, "tokenizer.json": b"{}", weights: bytes(3_000_000)})
    hub.stalls.add(weights)
    threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}/", "HF_HUB_CACHE": str(tmp_path)}
    environment = os.environ | own | {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    command = [sys.executable, "-m", "heedmap", "run", "Hi", "--model", NAME]
    with hub, subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as download:
        wait_for(lambda: (weights, 0) in hub.starts)
        (part,) = tmp_path.rglob("*.incomplete")
        wait_for(lambda: part.stat().st_size > 2**20)
        assert psutil.Process(download.pid).children()
        download.send_signal(signal.Signals[name])
        assert download.stdout.read() == b""  # It ends only when both processes have.
        assert download.wait(60) == -signal.Signals[name]
        hub.stalls.clear()
        subprocess.run([*command, "--backend", "numpy"], env=environment, capture_output=True)
        hub.shutdown()
    assert hub.starts[-1][1] > 2**20 and not list(tmp_path.rglob("*.incomplete"))
    assert next(tmp_path.rglob(weights)).read_bytes() == hub.files[weights]
    # An address that ends in a slash is no harm, and no telemetry is sent.
    assert all(NAME in path and "//" not in path for _, path in hub.requests)
    fields = {field.split("/")[0] for agent in hub.user_agents for field in agent.split("; ")}
    assert fields == {"unknown", "hf_hub", "python"}


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["by kill", "by the terminal"])
def test_one_interruption_reaches_the_command_once(send):
    command = [sys.executable, "-c", COUNTING, "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        send(process.pid, signal.SIGINT)
        assert process.stdout.read() == b"1\n"


def test_a_program_with_no_terminal_ends_cleanly(heedmap, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert heedmap("export", SAVED, tmp_path / "run.json").status == 0
