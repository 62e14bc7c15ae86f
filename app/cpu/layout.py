"""The sizes and codes on which the kernels and their host agree."""

from heedmap.model.config import TOKEN_LIMIT, DeltaNet
from heedmap.model.matrix import BLOCK
from heedmap.processor import host_target

LANES = host_target().lanes
"""Floats in a vector, and so the outputs that lie abreast in a panel of weights."""

INTEGER_PRODUCTS = host_target().triple.startswith("x86_64")
"""Whether one instruction multiplies and adds pairs of 16-bit integers, at twice a float's rate."""

SCALE_BLOCK = BLOCK  # inputs that share a scale in a rounded format
STRETCH = 4 * SCALE_BLOCK  # inputs that share a scale in a product of integers
GROUP = 8  # inputs of a float format that are unpacked together
CACHE_LINE = 64
AHEAD = 4096  # bytes between the weights that are read and those that are asked of memory
TILE_ROWS = 6  # rows whose sums stay in registers
BLOCK_ROWS = 32 * TILE_ROWS  # most rows of a product in one task
BLOCK_INPUTS = 768  # of a panel that are unpacked at a time, to stay in the second-level cache
BLOCK_QUERIES = 4 * TILE_ROWS  # most rows of attention in one task
ROUNDED_ROWS = 4  # in one task that rounds them to integers
TASK_ROWS = 16  # in one task of a kernel that goes row by row
BLOCK_POSITIONS = 8 * TILE_ROWS  # that whole sequences' attention meets at a time
BLOCK_TERMS = 128  # rows of a batch that a weight's gradient sums at a time
TASK_COLUMNS = 32  # of a table's gradient in one task
SAVED_EVERY, TAPS = DeltaNet.SAVED_EVERY, DeltaNet.TAPS
TASK_NUMBERS = 8192  # in one task of a kernel that goes number by number

F32, F16, BF16, Q8, Q4, Q4_K, Q5_K, Q6_K = range(8)
STORE, ADD, SWIGLU, GEGLU, GELU, GELU_EXACT = range(6)  # what a product does with its sums
ACTIVATIONS = {"swiglu": SWIGLU, "geglu": GEGLU, "gelu": GELU, "gelu_exact": GELU_EXACT}

# A step of a plan is this many 8-byte words: its kernel's address, its tasks, its arguments.
# The last word is its first task, since a long step is cut into several.
STEP_WORDS = 24
# A step's two counters have a cache line to themselves.
COUNTER_WORDS = 8

SCRATCH_FLOATS = max(
    LANES * (2 * BLOCK_ROWS + BLOCK_INPUTS + LANES),  # sums, and unpacked weights
    BLOCK_QUERIES * (TOKEN_LIMIT + 3 * LANES),  # sums, and scores
)
"""What each thread needs for any one task."""


def slots_scratch(head_dim: int) -> int:
    """What each thread needs in kernels/attend_slots.py: queries and sums, beside the scores."""
    return SCRATCH_FLOATS + (2 * BLOCK_QUERIES + 1) * (head_dim + LANES)


def attention_scratch(head_dim: int) -> int:
    """What each thread needs in kernels/attend_backward.py, which grows with a head."""
    return LANES * (LANES + 2 * BLOCK_POSITIONS + 4 * (head_dim + 8))
