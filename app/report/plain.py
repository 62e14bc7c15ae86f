"""Values as plain JSON data."""

from typing import Any

import msgspec
import numpy as np

from heedmap.explain.ablate import Held
from heedmap.runs.run import Prediction, Run

Json = dict[str, Any]


def as_json(value: object) -> Any:
    """Dataclasses become objects, arrays nested lists, and a gap in an array null."""

    def listed(array: np.ndarray) -> object:
        return np.where(np.isnan(array), np.array(None), array).tolist()

    return msgspec.to_builtins(value, enc_hook=listed)


def prediction_json(prediction: Prediction) -> Json:
    choice = prediction.choice
    top = zip(choice.top_ids, prediction.top_texts, choice.top_logprobs, strict=True)
    listed = [{"id": token, "text": text, "logprob": logprob} for token, text, logprob in top]
    return {"logprob": choice.logprob, "top": listed}


def held_json(run: Run, held: Held | None) -> Json:
    return {
        "kl": held and float(held.kl.sum()),
        "kl_per_token": held and held.kl.tolist(),
        "logprob_drop": held and float((run.logprobs - held.logprobs).sum()),
        "logprob_per_token": held and held.logprobs.tolist(),
    }
