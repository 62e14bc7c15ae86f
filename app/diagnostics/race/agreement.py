"""The check that both sides computed the same thing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heedmap.arrays import Floats
from heedmap.diagnostics.race.ours import TimedAnswer
from heedmap.diagnostics.race.peer import Peer
from heedmap.diagnostics.race.result import Agreement


def compare(
    peer: Peer, answer: TimedAnswer, our_kl: Floats, their_kl: Sequence[float], scratch: Path
) -> Agreement:
    """The peer reads our answer, so that a near tie cannot send the two down different paths."""
    base, file = answer.run.base, scratch / "attention"
    read = peer.call("read", prompt=base.prompt, answer=base.answer, attention_file=str(file))
    layers, heads, _ = answer.reads[0].shape
    attention = np.fromfile(file, np.float32).reshape(layers, heads, len(base.answer), -1)
    gaps = [
        np.abs(ours - attention[:, :, token, : ours.shape[-1]]).max()
        for token, ours in enumerate(answer.reads)
    ]
    return Agreement(
        tokens=len(base.answer),
        same_tokens=int(np.equal(base.answer, read["likeliest"]).sum()),
        logprob=float(np.abs(answer.run.logprobs - read["logprobs"]).max()),
        attention=float(np.max(gaps)),
        kl=float((np.abs(our_kl - their_kl) / (0.002 + 0.01 * np.abs(their_kl))).max()),
    )


def worst(agreements: Sequence[Agreement]) -> Agreement:
    logprob, attention, kl = np.max([(a.logprob, a.attention, a.kl) for a in agreements], axis=0)
    return Agreement(
        sum(one.tokens for one in agreements),
        sum(one.same_tokens for one in agreements),
        float(logprob),
        float(attention),
        float(kl),
    )
