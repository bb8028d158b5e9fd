"""What a kernel can hold, and the error for an operation that has to stay on the host."""

from sparsewave.bundle.elements import FLOATS
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import walk

_TYPES = (*FLOATS, "i1", "i8", "i16", "i32", "i64", "index")
_STRUCTURAL = {"linalg": "index yield", "sparse_tensor": "binary reduce unary yield"}
KERNEL_MATH = (
    "absf absi ceil copysign ctlz ctpop cttz exp exp2 expm1 floor fma log log10 log1p "
    "log2 powf round roundeven rsqrt sqrt tanh trunc"
)
"""The operations of `math` that the back ends build without a device library."""


class Unsupported(Exception):
    """An operation cannot become a kernel. The message says why, to follow the word "because"."""


def require_kernel_type(type: ir.Type) -> None:
    if str(type) not in _TYPES:
        raise Unsupported(f"kernels do not take elements of {type}")


def require_kernel_body(op: ir.Operation) -> None:
    for inner in walk(op)[:-1]:
        dialect, _, name = inner.name.partition(".")
        is_arithmetic = dialect == "arith" and name != "remf" and len(inner.results) == 1
        listed = KERNEL_MATH if dialect == "math" else _STRUCTURAL.get(dialect, "")
        if not is_arithmetic and name not in listed.split():
            raise Unsupported(f"kernels cannot run the '{inner.name}' in its body")
        for value in (*inner.operands, *inner.results):
            require_kernel_type(value.type)
