"""Whether a `Why` from a file fits its run, so that reading it cannot fail later."""

from heedmap.explain.why.result import Ablation, Why
from heedmap.runs.measurement import require, require_arrays
from heedmap.runs.run import Run


def validate_why(run: Run, why: Why) -> None:
    answer, reruns = len(run.predictions), why.reruns
    messages = run.request.conversation.messages
    require(_within(why.tokens, answer), "its tokens are not the answer's")
    require(_within(why.margin.tokens, answer + 1), "its margin's tokens are not the answer's")
    for index, word in enumerate(why.words):
        text = messages[word.message].content if 0 <= word.message < len(messages) else ""
        stands = 0 <= word.start < word.end and text[word.start : word.end] == word.text
        require(stands and 0 <= word.group <= index, "a word is not in its message")
    edits = len(reruns.edits)
    require(reruns.edits[:1] == (Ablation(),), "its first rerun must have no edit")
    for edit in reruns.edits:
        require(not edit.words or _within(edit.words, len(why.words)), "an edit names no word")
    require_arrays([edits], margins=reruns.margins)
    require_arrays([edits, answer], logprobs=reruns.logprobs, odds=reruns.log_odds)
    guesses = [edits, answer, len(run.predictions[0].choice.top_ids)]
    require_arrays(guesses, top_ids=reruns.top_ids, top_logprobs=reruns.top_logprobs)
    winners = reruns.top_ids[:, :, 0].ravel().tolist()
    require(why.spellings.keys() >= set(winners), "a winning token has no spelling")


def _within(indexes: tuple[int, ...], count: int) -> bool:
    return bool(indexes) and 0 <= min(indexes) <= max(indexes) < count
