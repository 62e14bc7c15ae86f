"""Training runs that take a fraction of a second, and their data."""

import json
import random
from contextlib import closing

from heedmap.progress import SILENT, Reporter
from heedmap.training.loop import Training
from heedmap.training.recipe import make_recipe

SMALL = {"layers": 1, "width": 16, "heads": 2, "context": 12, "batch": 3, "steps": 6}
WORDS = ["the", "cat", "sat", "on", "a", "mat,", "café", "and", "dog", "ran.\n"]


def prose(words=400, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def conversation_lines(*conversations):
    """Each is its turns' texts, beginning with the user's."""
    roles = ["user", "assistant"] * 9
    lines = (
        {
            "messages": [
                {"role": role, "content": text} for role, text in zip(roles, turns, strict=False)
            ]
        }
        for turns in conversations
    )
    return "".join(json.dumps(line) + "\n" for line in lines)


def start(folder, *texts, backend="numpy", reporter=SILENT, **settings):
    """With a base or a lesson, only `settings` are given."""
    given = {} if settings.keys() & {"base", "lesson"} else SMALL
    recipe = make_recipe(given | settings | {"texts": tuple(map(str, texts))})
    return Training.start(folder, recipe, backend, reporter)


def finish(training, until=None):
    """Run it to its end, or save it at that step."""
    with closing(training):
        for status in training.run():
            if status.step == until:
                training.save()
                break
    return training


def resume(folder, backend="numpy", notices=None):
    reporter = SILENT if notices is None else Reporter(notice=notices.append)
    return finish(Training.resume(folder, backend, reporter))


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
