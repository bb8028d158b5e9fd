"""A kernel request, as a function that holds its one operation."""

from sparsewave.bundle.operand import Operand
from sparsewave.bundle.request import Request, Setting
from sparsewave.compiler.dialect.operation import declarations
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.dialect.verifier import verify
from sparsewave.compiler.frontends.computation import build_compute, memory_type
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import before, find
from sparsewave.compiler.transforms.bare_pointers import NO_ALIAS

# These may be given their values, the third operand, as their output too.
_MAY_WORK_IN_PLACE = ("sddmm", "csr_rowwise_map")


def parameters_of(request: Request) -> list[Operand]:
    """Returns the function's arguments.

    A name that comes twice is one array, in its later place.
    """
    latest = {operand.name: operand for operand in reversed(request.operands)}
    return list(reversed(latest.values()))


def import_request(request: Request) -> ir.Operation:
    """Returns the verified module for `request`, in the current context.

    It is spelled out and parsed, since the region comes as text and errors then show a line.
    """
    name = f"sparsewave.{request.operation}"
    if name not in declarations():
        raise CompileError(f"there is no operation '{name}'")
    shared = request.operands[2:3] if request.operation in _MAY_WORK_IN_PLACE else ()
    parameters = ", ".join(
        f"%{_value(operand)}: {_type(operand)}"
        + ("" if operand.shape is None or operand in shared else f" {{{NO_ALIAS}}}")
        for operand in parameters_of(request)
    )
    values = ", ".join(f"%{_value(operand)}" for operand in request.operands)
    types = ", ".join(map(_type, request.operands))
    region = "" if request.body is None else f"({{\n{request.body}\n}})"
    attributes = ", ".join(f"{key} = {_attribute(v)}" for key, v in request.attributes.items())
    operation = f'"{name}"({values}) {region} {{{attributes}}} : ({types}) -> ()'
    lines = f"func.func @{request.name}({parameters}) {{", operation, "return }"
    if request.computation is None:
        return parse("\n".join(lines), "<request>")
    module = parse("\n".join(lines[::2]), "<request>")
    [end], names = find(module, "func.return"), (operand.name for operand in parameters_of(request))
    given = dict(zip(names, map(Value, end.parent.regions[0].blocks[0].arguments), strict=True))
    stored = request.operands[: -len(request.computation.operands)]
    with before(end):
        for operand in request.computation.strided:
            if len(operand.shape or ()) > (rank := request.computation.ranks[operand.name]):
                given[operand.name] = Value(Array(given[operand.name].handle).merged(rank).handle)
        storage = {operand.name: given[operand.name] for operand in stored}
        build_compute(request.computation, storage, given).set_attributes(request.attributes)
    verify(module)
    return module


def _value(operand: Operand) -> str:
    return f"operand.{operand.name}"  # Leaves every plain name to the region.


def _type(operand: Operand) -> str:
    def spelled(extent: int | None) -> str:
        return "?" if extent is None else str(extent)

    if operand.shape is None:
        return memory_type(operand.element)
    shaped = "x".join([*map(spelled, operand.shape), memory_type(operand.element)])
    if operand.strides is None:
        return f"memref<{shaped}>"
    return f"memref<{shaped}, strided<[{', '.join(map(spelled, operand.strides))}]>>"


def _attribute(setting: Setting) -> str:
    return str(ir.StringAttr.get(setting)) if isinstance(setting, str) else str(setting).lower()
