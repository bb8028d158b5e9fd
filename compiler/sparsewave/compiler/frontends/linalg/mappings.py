"""Applies a pipeline's mapping options to the computations that leave their traversal open."""

from sparsewave.compiler.codegen.options import POSITION_MAPPINGS, LoweringOptions
from sparsewave.compiler.codegen.primitives.keyed_sum import adds_atomically
from sparsewave.compiler.codegen.traversals import traversal_of
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import CompileError

_SPMM_TRAVERSALS = {"thread-per-output": "thread-per-row", "wave-per-row-tile": "wave-per-row"}


def apply_mappings(
    options: LoweringOptions, spmv: str | None, spmm: str | None, module: ir.Operation
) -> None:
    """Gives each `auto` reduction the SpMM mapping if it has features, and otherwise SpMV's."""
    for op in Compute.find_in(module):
        if op.traversal != "auto" or op.kind == "softmax":
            continue
        if op.kind == "map":
            _set_block_size(op, options.sddmm_block_size)
        elif op.has_features(op.outputs[0]):
            _set_block_size(op, options.spmm_block_size)
            if spmm == "wave-per-row-tile":
                op.set_attributes({"tile_size": options.spmm_tile_size})
            if spmm in POSITION_MAPPINGS:
                op.set_attributes({"chunk_size": options.spmm_position_chunk_size})
            _set_traversal(op, spmm and _SPMM_TRAVERSALS.get(spmm, spmm), options)
        else:
            if spmv in POSITION_MAPPINGS:
                is_segmented = options.spmv_position_reduction == "segmented"
                chunk_size = options.spmv_position_chunk_size
                op.set_attributes({"chunk_size": chunk_size, "segmented": is_segmented})
            _set_traversal(op, spmv, options)


def _set_block_size(op: Compute, size: int) -> None:
    if op.attribute("block_size") is None:
        op.set_attributes({"block_size": size})


def _set_traversal(op: Compute, name: str | None, options: LoweringOptions) -> None:
    """Where atomic adds cannot compute `op`, the same kind of group keeps a whole row instead."""
    if name is None:
        return
    op.set_attributes({"traversal": name})
    if name in POSITION_MAPPINGS and not _can_add_atomically(op, options):
        op.set_attributes({"traversal": name.replace("-position", "-row")})


def _can_add_atomically(op: Compute, options: LoweringOptions) -> bool:
    try:
        traversal_of(op, options)
    except CompileError:
        return False
    return adds_atomically(op.outputs[0])
