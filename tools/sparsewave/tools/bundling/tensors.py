"""Turns a function of linalg on tensors into one on the buffers that its one kernel takes."""

from sparsewave.compiler.dialect.operation import PREFIX
from sparsewave.compiler.dialect.positions import PositionParallel
from sparsewave.compiler.frontends.linalg.formats import (
    LevelLayout,
    format_of,
    has_one_index_type,
    is_sparse,
)
from sparsewave.compiler.frontends.linalg.named import (
    ConvertLinalgSddmm,
    ConvertLinalgSpmm,
    ConvertLinalgSpmv,
)
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.passes import ConvertLinalg, sparse_operations
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import (
    before,
    captured_by,
    children,
    copy_with,
    create,
    find,
    producer,
)
from sparsewave.compiler.pipelines.manager import run
from sparsewave.compiler.pipelines.tensors import to_linalg
from sparsewave.compiler.transforms.launches import argument_number, symbol_of
from sparsewave.tools.bundling.recognition import CONSTANT, NO_HOST_CODE

_POSITIONS = "sparse_tensor.positions"
_ELEMENTS = (TOOLCHAIN.to_buffer, "sparse_tensor.values")
_BUFFERS = (*_ELEMENTS, _POSITIONS, "sparse_tensor.coordinates")
_SAME_ELEMENTS = ("tensor.cast", "bufferization.alloc_tensor", "sparse_tensor.reinterpret_map")
_WITHOUT_EFFECTS = ("arith.", "math.", "linalg.", "tensor.", "bufferization.alloc", "func.return")


def import_linalg(module: ir.Operation) -> set[str]:
    """Rewrites each function that has sparse linalg, and returns their names."""
    run(to_linalg(), module)
    names = set()
    for function in filter(sparse_operations, find(module, "func.func")):
        names.add(symbol_of(function))
        if _is_plain(_only_operation(function)):  # lrrt's executors know these applications.
            for product in (ConvertLinalgSpmv(), ConvertLinalgSpmm(), ConvertLinalgSddmm()):
                product.run(function)
        ConvertLinalg(host_fallback="error").run(function)
        _replace(function, _only_kernel(function))
    return names


def _only_operation(function: ir.Operation) -> ir.Operation:
    for op in children(function):
        if not op.name.startswith(_WITHOUT_EFFECTS):
            raise op_error(op, NO_HOST_CODE)
    *fills, op = sparse_operations(function)
    try:
        matrix, *others = LoopNest(op).matrices
    except Unsupported as reason:
        raise op_error(op, f"cannot be bundled, because {reason}") from None
    if others or any(each.name != "linalg.fill" for each in fills):
        raise op_error(op, "cannot be bundled: a bundle has one operation on one sparse matrix")
    if matrix.format.layout is not LevelLayout.CSR or matrix.format.blocks.area > 1:
        raise op_error(op, "cannot be bundled: lrrt passes its matrix as CSR")
    return op


def _is_plain(op: ir.Operation) -> bool:
    """Returns whether a named product would need no host code around it."""
    is_last = all(use.owner.operation.name == "func.return" for use in op.result.uses)
    return is_last and all(map(has_one_index_type, filter(is_sparse, op.operands)))


def _only_kernel(function: ir.Operation) -> ir.Operation:
    *others, kernel = (op for op in children(function) if op.name.startswith(PREFIX))
    if others or kernel.name == PositionParallel.name:
        raise op_error(
            function,
            "cannot be bundled: it is not one kernel over the stored entries of each row; "
            "sparsewave-compile takes it",
        )
    return kernel


def _replace(function: ir.Operation, kernel: ir.Operation) -> None:
    """Each argument that the kernel reads keeps its place, which may name it in the manifest."""
    used = list(dict.fromkeys([*kernel.operands, *captured_by(kernel)]))
    constants = {v: op for v in used if (op := producer(v)) is not None and op.name == CONSTANT}
    types = [argument.type for argument in function.regions[0].blocks[0].arguments]
    output, places = _output(function, used), {}
    for value in (each for each in used if each not in constants):
        number = _place(kernel, value, value == output)
        at = places[value] = len(types) if number is None else number
        types[at : at + 1] = [_type_of(value)]

    with before(function):
        signature = ir.TypeAttr.get(ir.FunctionType.get(types, []))
        name = function.attributes["sym_name"]
        new = create("func.func", regions=1, sym_name=name, function_type=signature)
        with ir.InsertionPoint(body := new.regions[0].blocks.append(*types)):
            copies = {value: op.clone().operation.result for value, op in constants.items()}
            copy_with(kernel, copies | {value: body.arguments[at] for value, at in places.items()})
            create("func.return")
    function.erase()


def _output(function: ir.Operation, used: list[ir.Value]) -> ir.Value:
    """Returns the buffer of the function's result."""
    results = children(function)[-1].operands
    last = producer(_origin(results[0])) if len(results) == 1 else None
    if last is not None and last.name in ("linalg.copy", "sparse_tensor.load"):
        *_, tensor = last.operands
        for buffer in reversed(used):
            op = producer(buffer)
            if op is not None and op.name in _ELEMENTS and op.operands[0] == tensor:
                return buffer
    raise op_error(
        function,
        "cannot be bundled: it must return just the result of its sparse operation, "
        "in the order of the matrix's rows, after any elementwise operations that fuse with it",
    )


def _place(kernel: ir.Operation, value: ir.Value, is_output: bool) -> int | None:
    """Returns the number of the argument behind `value`, or None if it needs a new one."""
    op = producer(value)
    tensor = op.operands[0] if op is not None and op.name in _BUFFERS else value
    if is_output:
        claim = producer(tensor)
        if is_sparse(tensor) or claim is None or claim.name == "linalg.fill":
            return None
        tensor = claim.operands[0]  # The kernel starts from these values.
    number = argument_number(_origin(tensor))
    if number is None:
        source = producer(_origin(tensor))
        assert source is not None
        if source.name == "tensor.dim":
            raise op_error(kernel, "cannot be bundled: it uses a dynamic size; make that static")
        raise op_error(source, NO_HOST_CODE)
    return None if is_output or is_sparse(tensor) else number


def _origin(tensor: ir.Value) -> ir.Value:
    """Returns the tensor that `tensor` is a view or a copy of."""
    while (op := producer(tensor)) is not None:
        if op.name == "scf.execute_region":
            tensor = children(op)[-1].operands[0]
        elif op.name in _SAME_ELEMENTS and any(map(_is_tensor, op.operands)):
            tensor = op.operands[0]
        else:
            break
    return tensor


def _is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _type_of(value: ir.Value) -> ir.Type:
    """Returns the type of a kernel's operand. The offsets' size tells a bundle its rows."""
    op = producer(value)
    if op is None or op.name != _POSITIONS:
        return value.type
    [matrix] = op.operands
    format = format_of(matrix)
    assert format is not None
    if matrix.type.is_dynamic_dim(axis := int(format.is_transposed)):
        return value.type
    return ir.MemRefType.get([matrix.type.shape[axis] + 1], value.type.element_type)
