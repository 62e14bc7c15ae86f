"""Saved runs and comparisons: .heed files, as docs/file-format.md defines them."""

from pathlib import Path

from app.errors import InputError
from app.progress import SILENT, Reporter
from app.runs.comparison import Comparison
from app.runs.run import Run, require_done
from app.storage.saved.container import read_container, write_container
from app.storage.saved.decoding import decode
from app.storage.saved.encoding import encode
from app.storage.saved.fields import Fields, Inconsistent

SUFFIX = ".heed"


def save(subject: Run | Comparison, path: Path, reporter: Reporter = SILENT) -> None:
    """An earlier file at `path` stays whole unless this one is written to its end."""
    if isinstance(subject, Run):
        require_done(subject)
    write_container(path, *encode(subject), reporter)


def load(path: Path, reporter: Reporter = SILENT) -> Run | Comparison:
    """Needs no model and no network."""
    try:
        document, tensors = read_container(path, reporter)
        return decode(Fields(document, tensors))
    except Inconsistent as error:
        raise InputError(f"{path} is inconsistent: {error}. Save the run again.") from error
