"""Download the models that the tests run, unless they are cached. Runs inside .venv."""

import sys

from rich.progress import DownloadColumn, Progress

from heedmap.errors import HeedmapError
from heedmap.model.hub import CPU_DEFAULT, is_cached, locate
from heedmap.progress import Reporter

TEST_MODELS = (CPU_DEFAULT, "openai-community/gpt2", "EleutherAI/pythia-70m")


def fetch(name: str) -> None:
    with Progress(*Progress.get_default_columns(), DownloadColumn()) as bar:
        task = bar.add_task(name, total=None)

        def show(label: str, done: int, total: int) -> None:
            bar.update(task, description=label, completed=done, total=total)

        locate(name, Reporter(progress=show))


if __name__ == "__main__":
    try:
        for model in TEST_MODELS:
            if not is_cached(model):
                fetch(model)
    except HeedmapError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
