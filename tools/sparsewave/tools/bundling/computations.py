"""Describes any computation as an application, whose buffers are the memrefs that it uses."""

from collections.abc import Mapping

from sparsewave.bundle.manifest.applications import (
    COLUMNS,
    NONZEROS,
    OFFSETS,
    ROWS,
    SQUARE,
    Application,
    Buffer,
    of_computation,
)
from sparsewave.compiler.codegen.evaluation.dataflow import Dataflow, Leaf
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.operations import captured_by
from sparsewave.compiler.transforms.launches import argument_number

_STORAGE = {"offsets": "rowOffsets", "columns": "columnIndices", "values": "values"}
STORAGE_BUFFERS = frozenset(_STORAGE.values())


def describe(op: Compute, names: Mapping[ir.Value, str]) -> tuple[Application, dict[str, ir.Value]]:
    """Returns the application, and the memref behind each of its buffers.

    An input that `names` lacks is called after its place among the function's arguments.
    """
    storage, flow = op.named_storage, Dataflow(op)
    is_csr = op.bsr_size is None and storage.keys() | {"values"} == _STORAGE.keys()
    if op.kind == "scatter":
        raise op.error("cannot be bundled: a scatter is not a kernel over the rows")
    if not is_csr:
        raise op.error("cannot be bundled: lrrt passes CSR, as offsets, columns and perhaps values")
    first_axes: dict[ir.Value, set[Leaf]] = {}
    for load in (each for each in flow.producers.values() if each.name == "memref.load"):
        memref, *indices = load.operands
        first_axes.setdefault(memref, set()).update(
            flow.leaves[at] for at in indices[:1] if at in flow.leaves
        )

    stored = {_STORAGE[name]: array.handle for name, array in storage.items()}
    outputs = {f"output{at or ''}": memref for at, memref in enumerate(flow.outputs)}
    used = (each for each in captured_by(op.handle) if isinstance(each.type, ir.MemRefType))
    inputs = sorted(
        {*used} - {*stored.values(), *outputs.values()}, key=lambda m: argument_number(m) or 0
    )
    memrefs = {**stored, **{names.get(m, f"arg{argument_number(m)}"): m for m in inputs}, **outputs}

    def buffer(name: str, memref: ir.Value) -> Buffer:
        leaves, kind = first_axes.get(memref, set()), "input"
        if name in outputs:
            leaves = {Leaf.ENTRY if op.kind == "map" else Leaf.ROW}
            kind = "inout" if memref in first_axes else "output"
        dimensions: list[str | int] = list(memref.type.shape)
        if name in stored:
            dimensions[0] = OFFSETS if name == "rowOffsets" else NONZEROS
        elif Leaf.COLUMN in leaves:
            is_square = Leaf.ROW in leaves and memref.type.is_dynamic_dim(0)
            dimensions[0] = SQUARE if is_square else COLUMNS
        elif leaves & {Leaf.ROW, Leaf.ENTRY} and (name in outputs or memref.type.is_dynamic_dim(0)):
            dimensions[0] = ROWS if Leaf.ROW in leaves else NONZEROS
        element = str(Array(memref).element).replace("index", "i64")
        return Buffer(kind, tuple(dimensions), element=element)

    return of_computation({name: buffer(name, memref) for name, memref in memrefs.items()}), memrefs
