"""The commands whose output is pinned, and the small model that they run on."""

from pathlib import Path

PINS = Path(__file__).parents[1] / "data/released"
_GO = "Go to the store. Then go home, and rest."
_PAIR = ("Name a small red bird, a bird.", "Name a bird, a large blue bird!")

COMMANDS = {
    "plain": ("run", _GO),
    "system": ("run", _GO, "--system", "Be brief. Be kind.", "--phrase", "go home"),
    "raw-hidden": ("run", "The cat sat on the", "--raw", "--hide", "--for-tokens", "0,2"),
    "sentences": ("run", _GO, "--by", "sentence", "--deep", "--seed", "3"),
    "tokens": ("run", "Unbelievable 🦙 然后", "--by", "token", "--answer", " é, yes"),
    "heads": ("run", "Hi there", "--no-steer", "--heads", "--layers", "--knock-out", "1.2"),
    "what-ifs": ("run", _GO, "--without", "store", "--swap", "home", "away", "--roles"),
    "sampled": ("run", "Hi you", "--top-k", "5", "--repetition-penalty", "1.2", "--seed", "7"),
    "compare": ("compare", *_PAIR),
    "compare-hidden": ("compare", *_PAIR, "--hide", "--system", "Be brief.", "--for-tokens", "1"),
    "compare-given": ("compare", "a b a b c", "b a c b a", "--raw", "--answer", " d", "--no-steer"),
    "everything": (
        *("run", "Go 🦙. Go on.", "--system", "Be brief.", "--hide", "--deep", "--heads"),
        *("--layers", "--phrase", "Go on", "--without", "on", "--knock-out", "0.1"),
    ),
}


def arguments(name, model, folder):
    """The command, writing NAME.json and, if it measures steering, NAME.csv into the folder."""
    command = COMMANDS[name]
    suffixes = ("json",) if "--no-steer" in command else ("json", "csv")
    exports = [word for suffix in suffixes for word in ("--export", f"{folder}/{name}.{suffix}")]
    return [*command, "--model", str(model), "--backend", "numpy", "--max-tokens", "3", *exports]
