"""Gives computations a canonical form, so that equal mathematics shares a kernel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sparsewave.bundle.computation import Computation, Expression

_COMMUTATIVE = ("add", "multiply")


def canonical(passes: Sequence[Computation]) -> tuple[list[Computation], dict[str, int]]:
    """Orders commutative operands, and names the inputs in order of use: a0, a1, s0, and so on.

    Returns the computations, and for each new name the input's place. A number that is used in two
    types gets a name for each.
    """
    passes = [computation.rewritten(_ordered) for computation in passes]
    names: dict[tuple[str, str], str] = {}
    counts = Counter[str]()
    for node in (node for computation in passes for node in computation.nodes):
        if _is_input(node) and (key := (str(node.detail), node.type)) not in names:
            letter = "a" if node.operator == "load" else "s"
            names[key] = f"{letter}{counts[letter]}"
            counts[letter] += 1

    def renamed(node: Expression) -> Expression:
        return replace(node, detail=names[str(node.detail), node.type]) if _is_input(node) else node

    places = {name: int(place) for (place, _), name in names.items()}
    return [computation.rewritten(renamed) for computation in passes], places


def _is_input(node: Expression) -> bool:
    return node.operator in ("load", "scalar") and str(node.detail).isdigit()


def _ordered(node: Expression) -> Expression:
    if node.operator not in _COMMUTATIVE or node.type == "index":
        return node
    return replace(node, operands=tuple(sorted(node.operands, key=_rank)))


def _rank(node: Expression) -> tuple[str, ...]:
    """Returns a sort key that has no name in it, since names depend on the arguments' order."""
    while node.operator == "cast":
        [node] = node.operands
    return node.operator, *(operand.operator for operand in node.operands)
