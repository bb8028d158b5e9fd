"""Rewrites the named operations as the `sparsewave.compute` that each stands for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, singledispatch
from typing import NamedTuple

from sparsewave.compiler.codegen.options import POSITION_MAPPINGS, SPMM_GROUPS, LoweringOptions
from sparsewave.compiler.codegen.primitives.groups import WaveGroup
from sparsewave.compiler.codegen.primitives.keyed_sum import adds_atomically
from sparsewave.compiler.dialect.attention import Attention
from sparsewave.compiler.dialect.checks import outputs_apart
from sparsewave.compiler.dialect.compute import Compute, Contract
from sparsewave.compiler.dialect.effects import first_with_effects
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.products import BsrSpmm, CooSpmv, Sddmm, Spmm, Spmv
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.dialect.rows import CsrRowReduce, CsrRowwiseMap
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value, constant, maximum
from sparsewave.compiler.ir.operations import create
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.rewriting import rewrite

Settings = Mapping[str, str | int | bool]
"""A traversal's name and settings."""


@dataclass(frozen=True, kw_only=True)
class GeneralizeNamedOps(LoweringOptions, Pass):
    """Rewrites each named product, reduction and map as a compute, with its options' traversal."""

    name = "generalize-sparsewave-named-ops"
    nests = True

    def run(self, module: ir.Operation) -> None:
        generalize_all(module, self)


def generalize_all(module: ir.Operation, options: LoweringOptions) -> None:
    def replace(op: Operation) -> None:
        outputs_apart(op)
        generalized(op).set_attributes(_settings(op, options))

    rewrite(module, NAMED_OPERATIONS, replace)


class _Entry(NamedTuple):
    """The arguments of a computation's term."""

    row: Value
    column: Value
    number: Value
    head: Value
    feature: Value
    value: Value


@singledispatch
def generalized(op: Operation) -> Compute:
    """Builds the computation that does the work of `op`, and leaves `op` be."""
    raise op.error("is not a named computation")


@generalized.register(Spmv)
@generalized.register(CooSpmv)
def _spmv(op: Spmv | CooSpmv) -> Compute:
    """y[i] = sum over j of A[i, j] * x[j]."""
    return _reduction(op, op.y, lambda e: _widened(e.value) * op.x.widened(e.column))


@generalized.register(Spmm)
@generalized.register(BsrSpmm)
def _spmm(op: Spmm | BsrSpmm) -> Compute:
    """C[i, :] = sum over j of A[i, j] * B[j, :]."""
    return _reduction(op, op.c, lambda e: _widened(e.value) * op.b.widened((e.column, e.feature)))


@generalized.register
def _row_reduce(op: CsrRowReduce) -> Compute:
    """out[i] = the sum or the maximum over the stored j of A[i, j]."""
    monoid = {"sum": (0, Value.__add__), "max": (-math.inf, maximum)}[op.kind]
    return _reduction(op, op.out, lambda e: _widened(e.value), *monoid)


@generalized.register
def _rowwise_map(op: CsrRowwiseMap) -> Compute:
    """out[i, j] = body(A[i, j], per_row[i]) for each stored (i, j)."""
    return _map(op, lambda e: op.per_row[e.row])


@generalized.register
def _sddmm(op: Sddmm) -> Compute:
    """out[i, j] = body(A[i, j], sum over k of lhs[i, k] * rhs[k, j]) for each stored (i, j)."""

    def product(e: _Entry) -> Value:
        zero = constant(0, types.accumulator(op.out.element))
        total = _sum(zero, lambda k: op.lhs.widened((e.row, k)) * op.rhs.widened((k, e.column)))
        return total.to(op.out.element)

    return _map(op, product)


@generalized.register
def _attention(op: Attention) -> Compute:
    """O[i, :] = sum over the stored j of softmax_j(scale * Q[i, :] . K[j, :]) * V[j, :]."""
    has_heads = op.output.handle.type.rank == 3
    compute = _compute(op, [op.offsets, op.columns], op.output, "softmax", heads=has_heads or None)
    with compute.term.define() as (row, column, _, head, feature):
        query, key = (row, *[head] * has_heads), (column, *[head] * has_heads)
        zero = op.scale.like(0)
        dot = _sum(zero, lambda k: op.query.widened((*query, k)) * op.key.widened((*key, k)))
        Yield.build(values=[dot * op.scale, op.value.widened((*key, feature))])
    return compute


NAMED_OPERATIONS: list[type[Operation]] = [k for k in generalized.registry if k is not object]


def _settings(op: Operation, options: LoweringOptions) -> Settings:
    """Returns the traversal that the options choose for `op`, and its settings.

    Where atomic adds would round the sums, the same kind of group keeps a whole row instead.
    """
    mapping, block_size = _choice(op, options)
    match op:
        case _ if mapping == "auto":
            return {"traversal": mapping}
        case Spmv() if options.mapping in POSITION_MAPPINGS and adds_atomically(op.y):
            return {
                "traversal": options.mapping,
                "block_size": options.block_size,
                "chunk_size": options.spmv_position_chunk_size,
                "segmented": options.spmv_position_reduction == "segmented",
            }
        case Spmv():
            per_row = options.mapping.replace("-position", "-row")
            return {"traversal": per_row, "block_size": options.block_size}
        case CooSpmv():
            return {"traversal": "thread-per-position", "block_size": options.block_size}
        case Spmm() if options.spmm_mapping in POSITION_MAPPINGS and adds_atomically(op.c):
            check_flattens(op)
            chunks = {"chunk_size": options.spmm_position_chunk_size}
            return {
                "traversal": options.spmm_mapping,
                "block_size": options.spmm_block_size,
                **chunks,
            }
        case Spmm() if SPMM_GROUPS[options.spmm_mapping] is WaveGroup:
            tiles = {"tile_size": options.spmm_tile_size}
            return {"traversal": "wave-per-row", "block_size": options.spmm_block_size, **tiles}
        case Attention() if options.spmm_block_size % options.wave_size:
            raise op.error(
                f"takes whole waves, so spmm-block-size must be a multiple of {options.wave_size}, "
                f"not {options.spmm_block_size}"
            )
        case Attention():
            return {"traversal": "wave-per-row-panel", "block_size": options.spmm_block_size}
    return {"traversal": "thread-per-row", "block_size": block_size}


def _choice(op: Operation, options: LoweringOptions) -> tuple[str, int]:
    """Returns the mapping and the block size that the options give this kind of operation."""
    choices: dict[type[Operation], tuple[str, int]] = {
        **dict.fromkeys((Spmv, CooSpmv), (options.mapping, options.block_size)),
        **dict.fromkeys((Spmm, BsrSpmm), (options.spmm_mapping, options.spmm_block_size)),
        Sddmm: (options.sddmm_mapping, options.sddmm_block_size),
        Attention: (options.attention_mapping, options.spmm_block_size),
        CsrRowReduce: (options.row_mapping, options.row_reduction_block_size),
        CsrRowwiseMap: (options.row_mapping, options.rowwise_map_block_size),
    }
    return choices[type(op)]


def check_flattens(op: Spmm) -> None:
    if not op.c.has_identity_layout():
        raise op.error(
            f"'c' must have the identity layout to be flattened, but is {op.c.handle.type}"
        )


def _compute(
    op: Operation, storage: Sequence[Array], output: Array, kind: str, **parts: object
) -> Compute:
    parts = {"identity": [], "kernel_name": op.kernel_name, **parts}
    return Compute.build(storage=storage, outputs=[output], kind=kind, **parts)  # type: ignore[arg-type]


def _reduction(
    op: Spmv | CooSpmv | Spmm | BsrSpmm | CsrRowReduce,
    output: Array,
    term: Callable[[_Entry], Value],
    identity: float = 0,
    combine: Callable[[Value, Value], Value] = Value.__add__,
) -> Compute:
    compute = _compute(
        op,
        [op.rows if isinstance(op, CooSpmv) else op.offsets, op.columns, op.values],
        output,
        "reduce",
        identity=[constant(identity, types.accumulator(output.element))],
        arrays=["rows", "columns", "values"] if isinstance(op, CooSpmv) else None,
        bsr_size=op.block_size if isinstance(op, BsrSpmm) else None,
    )
    with compute.term.define() as arguments:
        Yield.build(values=[term(_Entry(*arguments))])
    with compute.combine.define() as (left, right):
        Yield.build(values=[combine(left, right)])
    return compute


def _map(op: Sddmm | CsrRowwiseMap, partner: Callable[[_Entry], Value]) -> Compute:
    """Puts each value, with its `partner`, through the operation's region."""
    compute = _compute(op, [op.offsets, op.columns, op.values], op.out, "map")
    with compute.term.define() as arguments:
        body = partial(op.body.inline, (entry := _Entry(*arguments)).value, partner(entry))
        statements = list(op.body.block.operations)[:-1]
        is_pure = first_with_effects(op.handle) is None and all(len(s.results) for s in statements)
        Yield.build(values=body() if is_pure else _as_one_operation(body, op.out.element))
    return compute


def _as_one_operation(body: Callable[[], list[Value]], result: ir.Type) -> list[Value]:
    """Wraps `body` in one operation with a result, since a traversal would drop its effects."""
    region = create("scf.execute_region", [], [result], regions=1)
    with ir.InsertionPoint(region.regions[0].blocks.append()):
        create("scf.yield", [value.handle for value in body()])
    return [Value(region.result)]


def _sum(initial: Value, term: Callable[[Value], Value]) -> Value:
    contraction = Contract.build(initial=initial)
    with contraction.body.define() as (index,):
        Yield.build(values=[term(index)])
    return contraction.total


def _widened(value: Value) -> Value:
    return value.to(types.accumulator(value.type))
