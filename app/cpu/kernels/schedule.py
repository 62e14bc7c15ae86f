"""How threads share a plan: each takes the next free tasks, until a step has none left.

No task belongs to a thread, and a step is over when its tasks are, whoever did them. So a thread
that is late, or has lost its core to another program, holds nobody up unless it is inside a task.
Helpers offer their core between steps, which makes it unlikely that they lose it inside one.

A thread takes a run of tasks at once, and shorter runs as the step nears its end. Neighbours in it
read neighbouring weights, and a counter that another core has touched is slow to reach.
"""

from typing import cast

from llvmlite import ir

from heedmap.cpu.kernels.language import Builder, Pointer, inline, instruction
from heedmap.cpu.layout import COUNTER_WORDS, STEP_WORDS

_INT = ir.IntType(64)
_PATIENCE = 200_000  # looks at a counter, about a tenth of a millisecond


@instruction
def _count_up(builder: Builder, counter: Pointer[int], amount: int) -> int:
    """Atomically. Returns the count before; what this thread wrote is visible to who reads it."""
    return cast(int, builder.atomic_rmw("add", counter, amount, "acq_rel"))


@instruction
def _look_at(builder: Builder, counter: Pointer[int]) -> int:
    return cast(int, builder.load_atomic(counter, "acquire", 8, typ=_INT))


@instruction
def _call_kernel(
    builder: Builder, address: int, task: int, scratch: Pointer[float], arguments: Pointer[int]
) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_INT, ir.FloatType().as_pointer(), _INT.as_pointer()])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [task, scratch, arguments])


@instruction
def _call(builder: Builder, address: int) -> None:
    builder.call(builder.inttoptr(address, ir.FunctionType(ir.VoidType(), []).as_pointer()), [])


@inline
def work(
    steps: Pointer[int],  # [step, STEP_WORDS]
    counters: Pointer[int],  # whether to stop; then for each step its tasks taken, and done
    first: int,
    end: int,
    scratch: Pointer[float],
    threads: int,
    helping: bool,
    offer_core: int,  # the address of the system's call for that
) -> None:
    for index in range(first, end):
        step = steps + index * STEP_WORDS
        taken = counters + (index + 1) * COUNTER_WORDS
        done, tasks = taken + 1, step[1]
        if helping and _look_at(done) < tasks:
            _call(offer_core)
        task, finished = step[STEP_WORDS - 1], 0
        while task < tasks:
            count = (tasks - task - 1) // (2 * threads) + 1
            task = _count_up(taken, count)
            for _ in range(min(count, tasks - task)):
                if _look_at(counters):
                    return
                _call_kernel(step[0], task, scratch, step + 2)
                task, finished = task + 1, finished + 1
        if finished:
            _count_up(done, finished)
        looks = 0
        while _look_at(done) < tasks:
            if _look_at(counters):
                return
            looks += 1
            if looks > _PATIENCE:
                _call(offer_core)
