"""A batch shared among threads gives what it gives on one, and stops when it is told to."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from heedmap.engine.engine import Engine
from heedmap.errors import Cancelled, never_cancel
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import Write
from heedmap.reference import backend as numpy_backend
from heedmap.reference.threads import run_together, share_out
from tests.kernels.twins import assert_same_outputs, random_ids, random_model, random_rows

BRANCHES = tuple(
    Branch(random_ids(20 + at, at), 0, (Write("z", 1, head=at % 6),)) for at in range(12)
)
WHOLE = Batch(BRANCHES, (3, 9), random_rows(2, 72), top=2)


@pytest.mark.parametrize("resumes", [False, True])
def test_threads_change_no_number(resumes, monkeypatch):
    tensors = random_model()
    engine = Engine(tensors, numpy_backend.NumpyBackend(tensors.config))
    later = {"layers": range(1, 2), "residual": random_rows(WHOLE.rows, 72)} if resumes else {}
    batch = Batch(BRANCHES, WHOLE.targets, WHOLE.reference, top=2, **later)
    assert len(share_out(batch, 3)) == 3
    results = []
    for threads in (3, 1):
        monkeypatch.setattr(numpy_backend, "blas_threads", lambda threads=threads: threads)
        results.append(engine.run(batch, never_cancel))
    assert_same_outputs(*results)


@pytest.mark.parametrize(
    "batch",
    [
        Batch(BRANCHES[:2], (3,)),
        Batch((Branch(random_ids(300)), Branch(random_ids(20))), (3,)),
        Batch(BRANCHES, (3,), keep_residual=True),
    ],
    ids=["too small", "too uneven", "more than scores"],
)
def test_some_batches_stay_whole(batch):
    assert share_out(batch, 2) == [batch]


@pytest.mark.parametrize("stop", [Cancelled, KeyboardInterrupt])
def test_a_stop_reaches_every_thread_and_gives_blas_its_own_back(stop):
    before, stopped, parts = threadpool_info(), [], share_out(WHOLE, 3)
    all_running = threading.Barrier(len(parts))

    def run(part, check):
        all_running.wait(60)
        try:
            for _ in range(6000):
                check()
                threading.Event().wait(0.01)
        except (Cancelled, KeyboardInterrupt):
            stopped.append(part.rows)
            raise

    def check():
        raise stop

    with pytest.raises(stop):
        run_together(run, parts, check)
    assert np.sum(stopped) == WHOLE.rows
    assert threadpool_info() == before
