"""Block and grid sizes, which upstream would ask a device library for."""

from collections.abc import Callable

from sparsewave.compiler.backends.llvm.builder import enumerator
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, constant, emit
from sparsewave.compiler.ir.operations import before, find, replace

AXES = ("x", "y", "z")


def lower_launch_sizes(module: ir.Operation, read: Callable[[bool, str], Value]) -> None:
    """A size that the kernel declares becomes a constant; `read` supplies the others."""
    for op in find(module, "gpu.block_dim", "gpu.grid_dim", "gpu.global_id"):
        dimension = op.attributes["dimension"]
        axis = enumerator(dimension, "#gpu<dim {}>", *AXES)
        of_grid = op.name == "gpu.grid_dim"
        known = _declared(op, "known_grid_size" if of_grid else "known_block_size")
        with before(op):
            value = constant(known[AXES.index(axis)]) if known else read(of_grid, axis).to_index()
            if op.name == "gpu.global_id":
                block, thread = (
                    emit(name, [], types.index(), dimension=dimension)
                    for name in ("gpu.block_id", "gpu.thread_id")
                )
                value = block * value + thread
        replace(op, [value.handle])


def _declared(op: ir.Operation, attribute: str) -> list[int]:
    while op.name not in ("gpu.func", "gpu.module"):
        op = op.parent
    return list(op.attributes[attribute]) if attribute in op.attributes else []
