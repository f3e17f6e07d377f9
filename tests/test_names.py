"""A class name has one meaning in the whole package."""

import ast
from collections import Counter
from pathlib import Path

import spinplan


def test_no_two_public_classes_share_a_name():
    trees = [ast.parse(path.read_text()) for path in Path(spinplan.__file__).parent.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
