"""Saved runs and comparisons: .heed files, as docs/file-format.md defines them."""

from pathlib import Path

from app.errors import InputError
from app.progress import SILENT, Reporter
from app.runs.comparison import Comparison
from app.runs.run import Run, require_done
from app.storage.saved.container import read_container, write_container
from app.storage.saved.decoding import decode
from app.storage.saved.encoding import encode
from app.storage.saved.tensors import to_document

SUFFIX = ".heed"


def save(subject: Run | Comparison, path: Path, reporter: Reporter = SILENT) -> None:
    """Write a .heed file.

    An earlier file at `path` stays whole unless this one is written to its end.
    """
    if isinstance(subject, Run):
        require_done(subject)
    document, version = encode(subject)
    write_container(path, *to_document(document), reporter, version)


def load(path: Path, reporter: Reporter = SILENT) -> Run | Comparison:
    """Open a .heed file. That needs no model and no network."""
    document, tensors = read_container(path, reporter)
    try:
        return decode(document, tensors, reporter)
    except (ValueError, InputError) as error:
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is inconsistent: {cause}. Save the run again.") from error
