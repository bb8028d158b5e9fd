"""Questions about scalar and vector types."""

from sparsewave.bundle.elements import accumulator_of
from sparsewave.compiler.ir.bindings import ir


def named(name: str) -> ir.Type:
    return ir.Type.parse(name)


def index() -> ir.Type:
    return ir.IndexType.get()


def integer(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def signless(type: ir.Type) -> ir.Type:
    return integer(type.width) if isinstance(type, ir.IntegerType) else type


def is_vector(type: ir.Type) -> bool:
    return isinstance(type, ir.VectorType)


def element(type: ir.Type) -> ir.Type:
    return type.element_type if is_vector(type) else type


def shaped_like(model: ir.Type, scalar: ir.Type) -> ir.Type:
    """Returns `scalar`, or a vector of it if `model` is a vector."""
    return ir.VectorType.get(model.shape, scalar) if is_vector(model) else scalar


def is_float(type: ir.Type) -> bool:
    return isinstance(element(type), ir.FloatType)


def is_index(type: ir.Type) -> bool:
    return isinstance(element(type), ir.IndexType)


def bits(type: ir.Type) -> int:
    """Returns the width of an element; `index` counts as 64."""
    return 64 if is_index(type) else int(element(type).width)


def accumulator(type: ir.Type) -> ir.Type:
    """Returns the type in which sums of `type` are kept."""
    return named(accumulator_of(str(type)))
