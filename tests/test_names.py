"""The rule that a class name has one meaning."""

import ast
from collections import Counter
from pathlib import Path


def test_no_two_classes_share_a_name():
    files = (Path(__file__).parents[1] / "app").rglob("*.py")
    nodes = (node for file in files for node in ast.parse(file.read_bytes()).body)
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert {name for name, count in names.items() if count > 1} == set()
    assert "Run" in names
