"""Wave, block and grid sizes, which upstream would ask a device library for."""

import operator
from collections.abc import Callable
from functools import reduce

from sparsewave.compiler.backends.llvm.builder import enumerator
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, emit
from sparsewave.compiler.ir.operations import before, find, replace

AXES = ("x", "y", "z")


def thread_number() -> Value:
    """Returns the thread's linear number in its block. Neighbours in this order share a wave."""
    x, y, z = (_along("gpu.thread_id", axis) for axis in AXES)
    return (z * _along("gpu.block_dim", "y") + y) * _along("gpu.block_dim", "x") + x


def block_threads() -> Value:
    return reduce(operator.mul, (_along("gpu.block_dim", axis) for axis in AXES))


def _along(name: str, axis: str) -> Value:
    return emit(name, [], types.index(), dimension=ir.Attribute.parse(f"#gpu<dim {axis}>"))


def lower_wave_queries(module: ir.Operation, wave_size: int) -> None:
    answers: dict[str, Callable[[], Value]] = {
        "gpu.subgroup_size": lambda: constant(wave_size),
        "gpu.subgroup_id": lambda: thread_number() // wave_size,
        "gpu.num_subgroups": lambda: ceil_div(block_threads(), wave_size),
    }
    for op in find(module, *answers):
        with before(op):
            replace(op, [answers[op.name]().handle])


def lower_launch_sizes(module: ir.Operation, read: Callable[[bool, str], Value]) -> None:
    """Lowers block and grid sizes: to a constant if the kernel declares one, or with `read`."""
    for op in find(module, "gpu.block_dim", "gpu.grid_dim", "gpu.global_id"):
        axis = enumerator(op.attributes["dimension"], "#gpu<dim {}>", *AXES)
        of_grid = op.name == "gpu.grid_dim"
        known = _declared(op, "known_grid_size" if of_grid else "known_block_size")
        with before(op):
            value = constant(known[AXES.index(axis)]) if known else read(of_grid, axis).to_index()
            if op.name == "gpu.global_id":
                value = _along("gpu.block_id", axis) * value + _along("gpu.thread_id", axis)
        replace(op, [value.handle])


def _declared(op: ir.Operation, attribute: str) -> list[int]:
    while op.name not in ("gpu.func", "gpu.module"):
        op = op.parent
    return list(op.attributes[attribute]) if attribute in op.attributes else []
