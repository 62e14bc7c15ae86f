"""The examples of docs/python.md, and the example notebook."""

import doctest
from pathlib import Path

import nbclient
import nbformat

DOCS = Path(__file__).parents[2] / "docs"
SLOW_CELL = """
import time
with model._caller.reporting() as reporter:
    for done in range(3):
        reporter.progress("Waiting <b>", done, 3)
        time.sleep(0.3)
"""


def test_the_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, flags = str(DOCS / "python.md"), doctest.ELLIPSIS
    failed, tried = doctest.testfile(
        page, False, verbose=False, optionflags=flags, encoding="utf-8"
    )
    assert not failed and tried > 20


def test_the_notebook_runs_and_shows_pages_and_progress(tmp_path):
    notebook = nbformat.read(DOCS / "example.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(SLOW_CELL))
    shown = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            shown.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *rest)

    Client(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert sum(html.startswith("<iframe") for html in shown) == 3
    assert any(html.startswith("Waiting &lt;b&gt; <progress") for html in shown)
    assert "<progress" not in str([cell.get("outputs") for cell in notebook.cells])
    assert "yellow" in (tmp_path / "banana.html").read_text(encoding="utf-8")
