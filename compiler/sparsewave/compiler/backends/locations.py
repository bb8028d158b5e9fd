"""Line information that names the source. MLIR's own locations are in the translated text."""

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import by_name, children, dominators_first
from sparsewave.compiler.ir.source import position_of


def source_location(op: ir.Operation) -> ir.Location:
    place = position_of(op.location)
    return ir.Location.file(place.file, place.line, place.column) if place else op.location


def locate_in_source(device_module: ir.Operation) -> None:
    """Gives device code its source locations, by rebuilding it: the bindings cannot set one."""
    for function in children(device_module):
        if len(function.regions):
            with ir.InsertionPoint(function):
                _rebuild(function, {})
            function.erase()


def _rebuild(op: ir.Operation, copies: dict[ir.Value | ir.Block, ir.Value | ir.Block]) -> None:
    location = source_location(op)
    copy = ir.Operation.create(
        op.name,
        [result.type for result in op.results],
        [copies.get(operand, operand) for operand in op.operands],
        by_name(op.attributes),
        [copies[block] for block in op.successors],
        len(op.regions),
        loc=location,
    )
    copies.update(zip(op.results, copy.results, strict=True))
    for region, new_region in zip(op.regions, copy.regions, strict=True):
        for block in region.blocks:
            with location:
                copies[block] = new_region.blocks.append(*(a.type for a in block.arguments))
            copies.update(zip(block.arguments, copies[block].arguments, strict=True))
        for block in dominators_first(region):
            with ir.InsertionPoint(copies[block]):
                for child in block.operations:
                    _rebuild(child.operation, copies)
