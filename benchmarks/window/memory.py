"""The window's memory: its peak on a long prompt, and its growth over many edits. Linux only."""

import gc
import itertools
import random
from argparse import Namespace
from pathlib import Path

from heedmap.attention.maps import Target
from heedmap.text.conversation import Conversation
from tools.stage import Stage

_EDITS, _EDITS_A_READING = 200, 40


def peak(args: Namespace) -> None:
    """While answering, filling the atlas, opening heads, and answering again after an edit."""
    with Stage(name=args.model, backend=args.backend) as stage:
        stage.state.worker.load()
        stage.settle()
        resident = resident_megabytes()
        for tokens in sorted(args.tokens or (1024, 2048, 4096)):
            stage.ask("Hello.", steer=False, max_tokens=16)  # lets go of the run before
            Path("/proc/self/clear_refs").write_text("5")  # restarts Linux's count of the peak
            stage.ask(text := stage.long_prompt(tokens))
            for layer, head in itertools.product(range(0, 24, 4), (None, 0, 4, 8)):
                stage.selection.pin(target=Target(layer, head))
                stage.settle()
            stage.ask(f"{text} Be brief.")
            above, run = resident_megabytes("VmHWM") - resident, stage.workspace.main.run
            assert run
            print(f"{run.model.short_name}, {len(run.tokens):,} tokens: {above:,.0f} MB more")


def many_edits(args: Namespace) -> None:
    """Edits at random moments of the work that the one before began."""
    chance, readings, stale = random.Random(0), [], []
    with Stage(name=args.model, backend=args.backend) as stage:
        pane = stage.workspace.main

        def watch() -> None:
            if pane.run and not pane.stale:
                stale.append(pane.run.request.conversation.text != pane.conversation.text)

        pane.changed.connect(watch)
        for edit in range(1, _EDITS + 1):
            text = f"Tell story {edit} about a {chance.choice(['red', 'big', 'old'])} hen."
            stage.workspace.edit(pane, Conversation.of(text))
            stage.wait(chance.choice([10, 80, 200, 500]))
            if edit % _EDITS_A_READING == 0:
                stage.settle()
                gc.collect()
                readings.append(f"{resident_megabytes():.0f}")
    print(f"{_EDITS} edits: {sum(stale)} stale among {len(stale):,} updates of the answer")
    print(f"Resident after every {_EDITS_A_READING}: {', '.join(readings)} MB")


def resident_megabytes(name: str = "VmRSS") -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(name)).split()[1]) / 1e6
