"""What holds of the source as a whole."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import sparsewave

MODULES = {
    ".".join(path.relative_to(Path(root).parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): ast.parse(path.read_text())
    for root in sparsewave.__path__
    for path in Path(root).rglob("*.py")
}


def imports_of(tree):
    """Yields imports inside functions too, which would otherwise hide a cycle."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_module_imports_itself_through_others():
    graph = {name: MODULES.keys() & imports_of(tree) for name, tree in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100


def test_no_two_public_classes_have_one_name():
    classes = (
        node for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    names = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []
