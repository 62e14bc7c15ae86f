"""The questions that make_reference.py puts to transformers, and the tests to Heedmap."""

from pathlib import Path

REFERENCE = Path(__file__).with_name("reference.npz")
PAIRS_FILE = Path(__file__).parents[2] / "resources/indirect-object.jsonl"
SMALL = ("gpt2", "qwen3", "gemma3", "neox")  # qwen3 and gemma3 have grouped queries

# The small models read bytes. The margin is the answer's second token against the rival's.
CLEAN, CORRUPTED, ANSWER, RIVAL = "ab cd ab", "ab xyz ab", "ef", "eg"
PAIRS = [(0, 0), (1, 1), (2, 2), (3, 4), (4, 5), (5, 6), (6, 7), (7, 8), (8, 9)]
CELL = (0, 1, 7, 3)  # layer, head, query, key

IOI_CLEAN = "When Mary and John went to the store, John gave a drink to"
IOI_CORRUPTED = "When Mary and John went to the store, Mary gave a drink to"
IOI_CELL = (9, 9, 14, 2)

# Over many prompts. Each pair of the small models is (A, B, the positions that pair).
STUDY_REFERENCE = REFERENCE.with_name("study_reference.npz")
STUDY = [
    (CLEAN, CORRUPTED, PAIRS),
    *(
        (a, b, [(at, at) for at in range(len(a) + 1)])
        for a, b in (("xy ab", "xz ab"), ("hello e", "jelly e"))
    ),
]
# The heads of Wang et al. (2022): the main ones, whose patches are stored, and then the rest.
CIRCUIT = {
    "duplicate token": [(3, 0)],
    "induction": [(5, 5), (6, 9)],
    "S-inhibition": [(7, 3), (7, 9), (8, 6), (8, 10)],
    "name mover": [(9, 6), (9, 9), (10, 0)],
    "negative name mover": [(10, 7), (11, 10)],
}
LESSER_HEADS = [
    *((0, 1), (0, 10), (2, 2), (4, 11), (5, 8), (5, 9)),
    *((9, 0), (9, 7), (10, 1), (10, 2), (10, 6), (10, 10), (11, 2), (11, 9)),  # backup name movers
]
