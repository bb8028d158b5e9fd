"""Plans for the dialect's classic mappings, which read CSR as it is and are chosen by name."""

import numbers

from sparsewave.bundle.chips import MAX_BLOCK_SIZE, Target
from sparsewave.bundle.elements import accumulator_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.request import Operand, Request, Setting, scalar
from sparsewave.runtime.planning.plan import Plan, Scratch, Types

DEFAULT_BLOCK_SIZE = 256
SPMV_MAPPINGS = (
    "thread-per-row",
    "wave-per-row",
    "block-per-row",
    "thread-per-position",
    "wave-per-position",
)
_DENSE_OPERANDS = {"spmv": ("x", "y"), "spmm": ("b", "c")}


def checked_block_size(block_size: object, target: Target, mapping: str) -> int:
    """The block size that the caller asked for, if `mapping` can use it."""
    if block_size is None:
        return DEFAULT_BLOCK_SIZE
    if isinstance(block_size, bool) or not isinstance(block_size, numbers.Integral):
        raise InputError(f"the block size must be an integer, not {block_size!r}")
    block_size = int(block_size)
    if not 1 <= block_size <= MAX_BLOCK_SIZE:
        raise InputError(f"the block size must be from 1 to {MAX_BLOCK_SIZE}, not {block_size}")
    if not mapping.startswith("thread-") and block_size % target.wave_size:
        raise InputError(
            f"the mapping {mapping} uses whole waves, so on {target.chip.name} the block size "
            f"must be a multiple of {target.wave_size}, not {block_size}"
        )
    return block_size


def named_product(
    operation: str, shape: tuple[int, ...], types: Types, target: Target, mapping: str, threads: int
) -> Plan:
    """`spmv` or `spmm` into the workspace, and from there to the output with alpha and beta."""
    if mapping.endswith("-position") and types.value != accumulator_of(types.value):
        raise InputError(
            f"the mapping {mapping} adds up in its output, which would round every partial sum "
            f"to {types.value}; use f32 or f64, or another mapping"
        )
    dense, output, product = (
        Operand(name, types.value, (None,) * len(shape))
        for name in (*_DENSE_OPERANDS[operation], "product")
    )
    options: dict[str, Setting] = {
        f"{operation}-mapping": mapping,
        f"{operation}-block-size": threads,
    }
    multiply = Request(operation, (*csr_operands(types), dense, product), target, options=options)
    return Plan(
        schedule=mapping,
        reasons=(f"it was asked for by name; blocks have {threads} threads",),
        steps=(multiply, scaling(product, output, target)),
        workspace={product.name: Scratch(types.value, shape)},
    )


def csr_operands(types: Types) -> tuple[Operand, ...]:
    return (
        Operand("offsets", types.index),
        Operand("columns", types.index),
        Operand("values", types.value),
    )


def scaling(source: Operand, destination: Operand, target: Target) -> Request:
    """`destination = alpha * source + beta * destination`."""
    alpha, beta = (scalar(name, accumulator_of(source.element)) for name in ("alpha", "beta"))
    return Request("axpby", (alpha, source, beta, destination), target)
