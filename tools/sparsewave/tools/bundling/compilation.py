"""Compiles each operation of a workload alone, in a function with the kernel's signature."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formulas import evaluate
from sparsewave.bundle.kernel import Kernel
from sparsewave.bundle.manifest.applications import AUTO, COMPUTE, FUSED_ATTENTION, ROWS, Stage
from sparsewave.bundle.manifest.contents import BundledKernel, Contents, Signature
from sparsewave.bundle.manifest.verifier import MAX_WORK_ITEMS
from sparsewave.bundle.manifest.writer import symbol_objection
from sparsewave.compiler.backends.amdgpu.spills import warn_of_spills
from sparsewave.compiler.backends.outlining import ALWAYS_PASSED
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.traversals.adaptive import Adaptive
from sparsewave.compiler.codegen.traversals.auto import Auto
from sparsewave.compiler.dialect.attention import Attention
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.dialect.operation import view
from sparsewave.compiler.frontends.torch.passes import ImportTorch
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.functions import function
from sparsewave.compiler.ir.builder.launch import KERNEL_NAME
from sparsewave.compiler.ir.builder.values import constant
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import children, walk
from sparsewave.compiler.pipelines.compilation import compile_function
from sparsewave.compiler.pipelines.manager import run
from sparsewave.compiler.transforms.bare_pointers import NO_ALIAS
from sparsewave.compiler.transforms.generalize import generalize_all
from sparsewave.compiler.transforms.launches import set_argument_attributes, symbol_of
from sparsewave.tools.bundling.computations import STORAGE_BUFFERS
from sparsewave.tools.bundling.fusion import scale_of
from sparsewave.tools.bundling.recognition import CONSTANT, Recognized, operands_of, recognize
from sparsewave.tools.bundling.settings import Settings
from sparsewave.tools.bundling.tensors import import_linalg

_HOST = "host function"  # No kernel may have a space in its name.

BuildStage = Callable[[Stage, Mapping[str, Array]], ir.Operation]
"""Builds a stage's operation over the buffers of those names."""


def compile_bundle(module: ir.Operation, operation: str, settings: Settings) -> Contents:
    run([ImportTorch()], module)
    from_linalg = import_linalg(module)
    workload = recognize(module, operation)
    if symbol_of(workload.function) in from_linalg:
        settings = replace(settings, mapping=settings.mapping or AUTO)
    signature = workload.signature
    bodies: list[BuildStage] = [partial(_copy, op, workload.buffers) for op in workload.operations]
    if settings.fused:
        if not signature.application.is_attention:
            name = signature.application.name
            raise InputError(f"--fused is for attention, and {name} is one kernel already")
        signature = replace(signature, application=FUSED_ATTENTION)
        bodies = [partial(_fused_attention, scale_of(workload))]
    settings = settings.for_signature(signature)

    kernels = []
    for stage, body in zip(signature.application.stages, bodies, strict=True):
        if signature.application.is_attention:
            symbol, path = stage.name, f"kernels/{stage.name}.hsaco"
        else:
            symbol, path = _symbol(workload), "kernels.hsaco"
        kernels.append(_bundled(signature, stage, body, symbol, path, settings))
    return Contents(signature, tuple(kernels))


def _symbol(workload: Recognized) -> str:
    [op] = workload.operations
    symbol = view(op).kernel_name or f"{symbol_of(workload.function)}_kernel"
    if objection := symbol_objection(symbol):
        raise op_error(
            op, f"cannot have the kernel {symbol!r}: {objection}; set another with {KERNEL_NAME}"
        )
    return symbol


def _bundled(
    signature: Signature, stage: Stage, body: BuildStage, symbol: str, path: str, settings: Settings
) -> BundledKernel:
    """A kernel is not told the rows. If they vary, each gets whole blocks, so none is spare."""
    rows_vary = ROWS not in signature.sizes

    def compiled_for(rows: int) -> tuple[Kernel, int]:
        fixed = replace(signature, sizes={**signature.sizes, ROWS: rows})
        return _compile(fixed, stage, body, symbol, settings, rows_vary)

    compiled, height = compiled_for(rows := signature.sizes.get(ROWS, 1))
    panels = evaluate(compiled.blocks, {}) // -(-rows // height)
    if rows_vary:
        compiled, _ = compiled_for(rows := MAX_WORK_ITEMS // (panels * compiled.block_size))
    warn_of_spills(compiled.code, "bin")
    mapping, tile_size = settings.mapping_of(stage), settings.tile_size_of(stage)
    kernel = BundledKernel(signature, stage, mapping, tile_size, symbol, path, compiled.code)
    kernel = replace(kernel, rows_per_block=height, panels=panels) if mapping == AUTO else kernel
    _check_agreement(kernel, compiled, kernel.n or rows)
    return kernel


def _compile(
    signature: Signature,
    stage: Stage,
    body: BuildStage,
    symbol: str,
    settings: Settings,
    rows_vary: bool,
) -> tuple[Kernel, int]:
    """Returns the kernel, and under the mapping `auto` the rows that one of its blocks takes."""
    names = list(dict.fromkeys([*stage.arguments, *operands_of(stage)]))
    memrefs = [_memref(signature, stage, name) for name in names]
    module = ir.Module.create()
    with ir.InsertionPoint(module.body), function(_HOST, memrefs) as (host, arrays):
        op = body(stage, dict(zip(names, arrays, strict=True)))
        op.attributes[KERNEL_NAME] = ir.StringAttr.get(symbol)
    set_argument_attributes(host, [_promises(signature, stage, name) for name in names])
    options, height = settings.options_of(stage), 1
    if settings.mapping_of(stage) == AUTO:
        height = _choose_traversal(host, settings.target.wave_size if rows_vary else None)
    if rows_vary:  # Renumbering the blocks would need to know how many there are.
        options["chiplets"] = 1
    [kernel] = compile_function(module.operation, _HOST, names, settings.target, options).kernels
    return kernel, height


def _choose_traversal(host: ir.Operation, threads_for_row: int | None) -> int:
    """Gives the function's operation the traversal of `auto`, and returns its rows to a block."""
    generalize_all(host, LoweringOptions())
    [op] = Compute.find_in(host)
    traversal = Auto(block_size=MAX_BLOCK_SIZE, single_launch=True).choice(op)
    if not isinstance(traversal, Adaptive):
        raise op.error("cannot be bundled: it has no term, so it does not use the matrix")
    if threads_for_row:
        traversal = replace(traversal, block_size=threads_for_row, rows_per_block=1)
    op.set_attributes({"traversal": traversal.name, **asdict(traversal)})
    return traversal.rows_per_block


def _memref(signature: Signature, stage: Stage, name: str) -> ir.Type:
    dynamic = ir.ShapedType.get_dynamic_size()
    shape = [dynamic if extent is None else extent for extent in signature.shape(name)]
    element = types.named(signature.element(name))
    if len(shape) < 2 or (0 not in shape and name != "transposedKey"):
        return ir.MemRefType.get(shape, element)
    # Spelled out, since MLIR takes the strides of an empty matrix for dynamic.
    strides = [max(math.prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    if name == "transposedKey" and stage in FUSED_ATTENTION.stages:
        # The fused operation takes the key itself, which is the same memory read down its columns.
        shape, strides = shape[::-1], strides[::-1]
    return ir.MemRefType.get(shape, element, ir.StridedLayoutAttr.get(0, strides))


def _promises(signature: Signature, stage: Stage, name: str) -> dict[str, ir.Attribute]:
    written = signature.application.written_by(stage)
    promises = {
        ALWAYS_PASSED: name in stage.arguments,
        NO_ALIAS: not any(signature.application.may_share(name, each) for each in written),
    }
    return {promise: ir.UnitAttr.get() for promise, holds in promises.items() if holds}


def _copy(
    original: ir.Operation,
    buffers: Mapping[str, ir.Value],
    stage: Stage,
    arrays: Mapping[str, Array],
) -> ir.Operation:
    """Copies an operation onto `arrays`, with the function's constants that it may use."""
    constants = [op for op in children(original.parent) if op.name == CONSTANT]
    copies = {op.result: op.clone().operation.result for op in constants}
    copies |= {
        memref: arrays[name].handle for name, memref in [*buffers.items()][::-1] if name in arrays
    }
    copy = original.clone().operation
    for user in walk(copy):
        for at, operand in enumerate(user.operands):
            user.operands[at] = copies.get(operand, operand)
    # One argument may stand for two buffers, each of which the kernel takes.
    if stage.name == COMPUTE:
        names = [name for name in arrays if name in STORAGE_BUFFERS or name.startswith("output")]
    else:
        names = list(operands_of(stage))
    for at, name in enumerate(names):
        copy.operands[at] = arrays[name].handle
    return copy


def _fused_attention(scale: float, stage: Stage, arrays: Mapping[str, Array]) -> ir.Operation:
    offsets, columns, query, key, value, output = (arrays[name] for name in stage.arguments)
    return Attention.build(
        offsets=offsets,
        columns=columns,
        query=query,
        key=key,
        value=value,
        scale=constant(scale, types.accumulator(output.element)),
        output=output,
    ).handle


def _check_agreement(bundled: BundledKernel, compiled: Kernel, n: int) -> None:
    """Checks that a launch by the manifest is the one that the compiler's host code makes."""
    grid, blocks = bundled.grid, evaluate(compiled.blocks, {})
    spare = grid.work_items(n) - blocks * compiled.block_size
    passed = [argument.value for argument in compiled.arguments]
    if (
        not 0 <= spare < grid.multiplier
        or bundled.block_size != compiled.block_size
        or passed != [("address", name) for name in bundled.stage.arguments]
    ):
        raise InputError(
            f"the manifest cannot express the launch of {bundled.stage.name}: {blocks} blocks of "
            f"{compiled.block_size} over {passed}"
        )
