"""Which operations touch memory, and which are dead. The bindings cannot ask MLIR either."""

from sparsewave.compiler.dialect.operation import declarations
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import find, walk

_EFFECT_FREE_DIALECTS = {"arith", "complex", "index", "math", "tensor", "ub"}
# Those with a region are as free of effects as what they hold.
_EFFECT_FREE_OPERATIONS = {
    "affine": "apply for if max min yield",
    "builtin": "unrealized_conversion_cast",
    "gpu": "block_dim block_id global_id grid_dim lane_id thread_id",
    "memref": "cast dim get_global rank reinterpret_cast subview",
    "scf": "condition execute_region for if index_switch while yield",
    "sparsewave": "position_collapse position_for position_reorder position_space position_split "
    "yield",
    "vector": "bitcast broadcast extract fma from_elements insert reduction shuffle splat",
}


def first_with_effects(root: ir.Operation) -> ir.Operation | None:
    """Returns an operation under `root` that may read or write memory, if there is one."""
    return next((op for op in walk(root, _may_have_effects) if op != root), None)


def erase_dead_operations(root: ir.Operation) -> bool:
    """Erases the dialect's pure operations that nothing uses, and says whether there were any."""
    pure = [name for name, declaration in declarations().items() if declaration.pure]
    erased = False
    for op in reversed(find(root, *pure)):
        if not any(True for result in op.results for _ in result.uses):
            op.erase()
            erased = True
    return erased


def _may_have_effects(name: str) -> bool:
    dialect, _, operation = name.partition(".")
    listed = _EFFECT_FREE_OPERATIONS.get(dialect, "").split()
    return dialect not in _EFFECT_FREE_DIALECTS and operation not in listed
