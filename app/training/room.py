"""Whether a run fits in this machine's memory and on its disk, known before it begins."""

import shutil

from heedmap.engine.backends import BackendChoice, uses_gpu
from heedmap.engine.memory import installed_memory
from heedmap.engine.trainer import training_bytes
from heedmap.errors import InputError
from heedmap.model.checkpoint import read_folder_config
from heedmap.model.weights import count_weights
from heedmap.progress import Reporter
from heedmap.training.checkpoints import KEPT_CHECKPOINTS, list_checkpoints
from heedmap.training.recipe import Recipe, named
from heedmap.training.run_folder import RunFolder

_MODEL_BYTES = 4  # for each weight
_CHECKPOINT_BYTES = 3 * _MODEL_BYTES  # the weight and its two moments
_TOKEN_BYTES = 48  # the copies of a step's ids while they are drawn, padded and scored


def require_room(
    folder: RunFolder, recipe: Recipe, backend: BackendChoice, reporter: Reporter
) -> None:
    """Refuse a run that the memory or the disk cannot hold.

    Linux grants any allocation, and kills the process later without a word.
    """
    config = read_folder_config(folder.path)
    weights = count_weights(config)
    memory = _CHECKPOINT_BYTES * weights  # a checkpoint passes through memory on its way to disk
    memory += _TOKEN_BYTES * recipe.step_tokens
    if not uses_gpu(backend, reporter):
        memory += training_bytes(config, recipe.batch, recipe.context)
    if (installed := installed_memory()) and memory > installed:
        raise InputError(
            f"Training {weights:,} weights on {recipe.batch:,} × {recipe.context:,} tokens at once "
            f"needs about {memory / 1e9:,.1f} GB of memory, and this machine has "
            f"{installed / 1e9:,.1f} GB. {smaller_run()}"
        )
    if list_checkpoints(folder.state):
        return  # Much of the room is taken already, and each write checks the rest.
    # Each new file is written beside the one that it replaces.
    checkpoints = min(-(-recipe.steps // recipe.save_every), KEPT_CHECKPOINTS + 1)
    disk = weights * (_CHECKPOINT_BYTES * checkpoints + _MODEL_BYTES * (recipe.snapshots + 1))
    if disk > (free := shutil.disk_usage(folder.path).free):
        raise InputError(
            f"This run's checkpoints need {disk / 1e9:,.2f} GB, and the disk of {folder.path} has "
            f"{free / 1e9:,.2f} GB free. Make room, or choose another place."
        )


def smaller_run() -> str:
    return (
        f"Choose a smaller model, or lower {named('batch').lower()} and raise "
        f"{named('accumulate').lower()} to match."
    )
