"""A kernel's source for people to read. It needs no adapter."""

import re

from app.kernels.source import WGSL_FOLDER, read_source

_INCLUDE = re.compile(r"\{%-?\s*include\s+(.*?)\s*-?%\}")
_BLANKS_NOTE = "// A name in double braces is filled in when the kernel is compiled for a model."


def kernel_source(file: str) -> str:
    """The file, then all that it includes. Where a model picks one include of several, all show."""
    files = [file]
    parts = []
    for name in files:  # The list grows as includes are found.
        text = read_source(name).rstrip()
        for include in _INCLUDE.finditer(text):
            pattern = _file_pattern(include[1])
            found = sorted(p.relative_to(WGSL_FOLDER).as_posix() for p in WGSL_FOLDER.glob(pattern))
            files += [other for other in found if other not in files]
            which = f"one of {pattern}" if "*" in pattern else pattern
            text = text.replace(include[0], f"// Includes {which}, shown below.")
        parts.append(text if name == file else f"// {f' {name} ':─^80}\n\n{text}")
    if any("{{" in part for part in parts):
        parts.insert(1, _BLANKS_NOTE)
    return "\n\n".join(parts) + "\n"


def _file_pattern(expression: str) -> str:
    """`"weights/" ~ format ~ ".wgsl"` gives `weights/*.wgsl`."""
    terms = (term.strip() for term in expression.split("~"))
    return "".join(term.strip('"') if term.startswith('"') else "*" for term in terms)
