"""Run the main job, `why` and the induction lesson from an install outside the checkout.

    python packaging/check_install.py wheel     build a wheel, and install it afresh
    python packaging/check_install.py git       install the last commit with pip
    python packaging/check_install.py bundle    use what packaging/bundle.py built

For Linux, after `bootstrap.py test`, which brings Xvfb, xdotool and the model.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[1]
CASE = json.loads((CHECKOUT / "tests/data/reference.json").read_text(encoding="utf-8"))[0]
PATIENCE_SECONDS = 180


def install(kind: str) -> Path:
    if kind == "bundle":
        shutil.copytree(CHECKOUT / "dist" / "heedmap", "bundle", symlinks=True)
        return Path("bundle/heedmap").absolute()
    run(sys.executable, "-m", "venv", "env")
    pip = ["env/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    source = f"git+{CHECKOUT.as_uri()}"
    if kind == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", "wheels", CHECKOUT)
        source = str(next(Path("wheels").glob("*.whl")))
    run(*pip, "install", "--no-compile", source)
    return Path("env/bin/heedmap").absolute()


def check_commands(heedmap: Path) -> None:
    """On the compiled CPU kernels, which this install must first compile."""
    usual = "--backend", "cpu", "--json"
    asked = CASE["prompt"], "--model", CASE["model"], "--max-tokens", str(CASE["max_tokens"])
    report = json.loads(run(heedmap, "run", *asked, *usual))
    require(report["backend"] == "cpu", "The CPU kernels were not compiled.")
    require(report["answer"] == CASE["answer"], f"The answer is {report['answer']!r}.")
    for word, known in zip(report["steering"]["words"], CASE["words"], strict=True):
        close = abs(word["kl"] - known["kl"]) <= 0.002 + 0.01 * known["kl"]
        require(close, f"Steering by {word['text']} is {word['kl']}, and not {known['kl']}.")

    story = "Please tell a sad story about Mia.", "--model", "tiny", "--answer", "One rainy"
    words = json.loads(run(heedmap, "why", *story, "--for-tokens", "1", *usual))["why"]["words"]
    cause = max(words, key=lambda word: word["score"])
    require((cause["text"], cause["verdict"]) == ("sad", "strong"), f"why found {cause}.")

    lesson = json.loads(run(heedmap, "train", "--lesson", "induction", "--out", "lesson", *usual))
    require(lesson["induction_score"] > 0.5, f"No induction head formed: {lesson}")
    span = "kqzmdwkqz", "--model", "lesson", "--max-tokens", "2", "--no-steer"
    answer = json.loads(run(heedmap, "run", *span, *usual))["answer"]
    require(answer == "md", f"The lesson's model answers {answer!r}.")

    Path("empty.gguf").write_bytes(b"GGUF\3" + bytes(19))
    refusal = subprocess.run([heedmap, "run", "Hi", "--model", "empty.gguf"], capture_output=True)
    require(b"from GGUF" in refusal.stderr, f"GGUF files cannot be read: {refusal.stderr!r}")


def check_window(heedmap: Path) -> None:
    """The window answers and explains, and is asked to save until a word has been rerun."""
    Path("settings.json").write_text(json.dumps({"format": 1, "max_tokens": CASE["max_tokens"]}))
    options = ["--prompt", CASE["prompt"], "--model", CASE["model"]]
    with started([heedmap, *options]) as window:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (report := saved_by_window(heedmap)):
            if window.poll() is not None or time.monotonic() > deadline:
                sys.exit("The window did not finish its run.")
        focus("^Heedmap$", 10)
        run("xdotool", "key", "ctrl+q")
        if window.wait(30):
            sys.exit("The window did not exit cleanly.")
    require(report["answer"] == CASE["answer"], f"The window answered {report['answer']!r}.")


def saved_by_window(heedmap: Path) -> dict[str, Any] | None:
    path = Path("run.heed").absolute()
    path.unlink(missing_ok=True)
    if focus("^Heedmap$", 2):
        run("xdotool", "key", "ctrl+s")
    if not focus("^Save as", 2):
        return None
    run("xdotool", "key", "ctrl+a", "type", path)
    run("xdotool", "key", "Return")
    time.sleep(1.5)
    if not path.exists():
        return None
    run(heedmap, "export", path, "run.json")
    report: dict[str, Any] = json.loads(Path("run.json").read_text(encoding="utf-8"))
    words = report.get("why", {}).get("words", [])
    return report if any(word["verdict"] for word in words) else None


def focus(title: str, seconds: float) -> bool:
    command = ["xdotool", "search", "--onlyvisible", "--name", title, "windowfocus", "--sync"]
    deadline = time.monotonic() + seconds
    while subprocess.call(command, stderr=subprocess.DEVNULL):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


@contextmanager
def started(command: list[str | Path], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def run(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def require(holds: bool, fault: str) -> None:
    if not holds:
        sys.exit(fault)


def main(kind: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in ("PYTHONPATH", "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
            os.environ.pop(name, None)
        os.environ["HEEDMAP_CACHE_DIR"] = str(Path(folder, "cache"))
        heedmap = install(kind)
        check_commands(heedmap)
        run(heedmap, "doctor", "--backend", "wgsl", "--precision", "full")  # needs every kernel
        server: list[str | Path] = [
            "Xvfb",
            "-displayfd",
            "1",
            "-screen",
            "0",
            "1440x900x24",
            "-noreset",
        ]
        with started(server, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as screen:
            assert screen.stdout
            os.environ |= {"DISPLAY": f":{int(screen.stdout.readline())}", "HEEDMAP_CONFIG": folder}
            check_window(heedmap)
        del os.environ["DISPLAY"]
        run(heedmap, "export", "run.heed", "run.pdf")
        os.chdir(CHECKOUT)
    print(f"The {kind} install runs the main job, why, the lesson, the window and an export.")


if __name__ == "__main__":
    if sys.argv[1:] not in (["wheel"], ["git"], ["bundle"]):
        sys.exit(__doc__)
    main(sys.argv[1])
