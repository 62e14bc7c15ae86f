"""A kernel's source for people to read, filled in for a model. It needs no adapter."""

import re

from heedmap.kernels.source import WGSL_FOLDER, Constants, Sources, read_source
from heedmap.model.config import Config
from heedmap.model.matrix import Format

_INCLUDE = re.compile(r"\{%\s*include\s+(.*?)\s*%\}")
_TAG_ALONE = re.compile(r"^ *(\{%.*%\})\n", re.MULTILINE)  # would leave an empty line
_GROUPS = {"Forward pass": "*.wgsl", "Backward pass and training": "backward/*.wgsl"}


def list_kernels() -> dict[str, list[str]]:
    """Every kernel's file, under a title for each group."""
    return {
        title: sorted(one.relative_to(WGSL_FOLDER).as_posix() for one in WGSL_FOLDER.glob(pattern))
        for title, pattern in _GROUPS.items()
    }


def kernel_source(file: str, constants: Constants) -> str:
    """The kernel, and below it each file that it includes with these constants."""
    files, parts, sources = [file], [], Sources()

    def refer_to(included: str) -> str:
        if included not in files:
            files.append(included)
        return f"// Includes {included}, shown below."

    for name in files:  # The list grows as includes are found.
        template = _INCLUDE.sub(r"{{ refer_to(\1) }}", read_source(name))
        template = _TAG_ALONE.sub(r"\1", template)
        text = sources.fill_in(template, {**constants, "refer_to": refer_to}).rstrip()
        parts.append(text if name == file else f"// {f' {name} ':─^80}\n\n{text}")
    return "\n\n".join(parts) + "\n"


def usual_constants(config: Config, format: Format = "bf16") -> Constants:
    """Values for every kernel's blanks: this model's, and where a blank varies a common one."""
    rope = config.attention[0].rope
    centred = config.norm != "rms"
    return {
        "heads": config.heads,
        "kv_heads": config.kv_heads,
        "head_dim": config.head_dim,
        "value_dim": config.head_dim,
        "head_norms": config.head_norms,
        "cap": config.attention[0].cap,
        "rotated": rope.size if rope else 0,
        "centred": centred,
        "rms_norm": not centred,
        "layer_norm": centred,
        "activation": config.activation,
        "gated": config.gated,
        "format": format,
        "epilogue": "store",
        "reduce": "portable",
        "formula": "margin",
        "parts": -(-config.head_dim // 32),
        "lanes": 32,
        "rows": 1,
        "slots": False,
        "rounds": 4,
    } | dict.fromkeys(("backward", "by_position", "gather", "learning", "merged"), False)
