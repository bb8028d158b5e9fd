"""Compiles each operation of a workload alone, in a function with the kernel's signature."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formulas import evaluate
from sparsewave.bundle.kernel import Kernel
from sparsewave.bundle.manifest.applications import FUSED_ATTENTION, Stage
from sparsewave.bundle.manifest.contents import BundledKernel, Contents, Signature
from sparsewave.bundle.manifest.writer import symbol_objection
from sparsewave.compiler.backends.amdgpu.spills import warn_of_spills
from sparsewave.compiler.backends.outlining import ALWAYS_PASSED
from sparsewave.compiler.dialect.attention import Attention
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
from sparsewave.compiler.transforms.launches import set_argument_attributes, symbol_of
from sparsewave.tools.bundling.fusion import scale_of
from sparsewave.tools.bundling.recognition import CONSTANT, Recognized, operands_of, recognize
from sparsewave.tools.bundling.settings import Settings

_HOST = "host function"  # No kernel may have a space in its name.

BuildStage = Callable[[Stage, Mapping[str, Array]], ir.Operation]
"""Builds a stage's operation over the buffers of those names."""


def compile_bundle(module: ir.Operation, operation: str, settings: Settings) -> Contents:
    run([ImportTorch()], module)
    workload = recognize(module, operation)
    signature = workload.signature
    bodies: list[BuildStage] = [partial(_copy, op) for op in workload.operations]
    if settings.fused:
        if not signature.application.is_attention:
            name = signature.application.name
            raise InputError(f"--fused is for attention, and {name} is one kernel already")
        signature = replace(signature, application=FUSED_ATTENTION)
        bodies = [partial(_fused_attention, scale_of(workload))]
    settings.check(signature.application)

    kernels = []
    for stage, body in zip(signature.application.stages, bodies, strict=True):
        if signature.application.is_attention:
            symbol, path = stage.name, f"kernels/{stage.name}.hsaco"
        else:
            symbol, path = _symbol(workload), "kernels.hsaco"
        compiled = _compile(signature, stage, body, symbol, settings)
        mapping, tile_size = settings.mapping_of(stage), settings.tile_size_of(stage)
        kernels.append(
            BundledKernel(signature, stage, mapping, tile_size, symbol, path, compiled.code)
        )
        _check_agreement(kernels[-1], compiled)
    return Contents(signature, tuple(kernels))


def _symbol(workload: Recognized) -> str:
    [op] = workload.operations
    symbol = view(op).kernel_name or f"{symbol_of(workload.function)}_kernel"
    if objection := symbol_objection(symbol):
        raise op_error(
            op, f"cannot have the kernel {symbol!r}: {objection}; set another with {KERNEL_NAME}"
        )
    return symbol


def _compile(
    signature: Signature, stage: Stage, body: BuildStage, symbol: str, settings: Settings
) -> Kernel:
    names = list(dict.fromkeys([*stage.arguments, *operands_of(stage)]))
    memrefs = [_memref(signature, stage, name) for name in names]
    module = ir.Module.create()
    with ir.InsertionPoint(module.body), function(_HOST, memrefs) as (host, arrays):
        op = body(stage, dict(zip(names, arrays, strict=True)))
        op.attributes[KERNEL_NAME] = ir.StringAttr.get(symbol)
    set_argument_attributes(host, [_promises(signature, stage, name) for name in names])
    options = settings.options_of(stage)
    [kernel] = compile_function(module.operation, _HOST, names, settings.target, options).kernels
    warn_of_spills(kernel.code, "bin")
    return kernel


def _memref(signature: Signature, stage: Stage, name: str) -> ir.Type:
    dynamic = ir.ShapedType.get_dynamic_size()
    shape = [dynamic if extent is None else extent for extent in signature.shape(name)]
    element = types.named(signature.element(name))
    if len(shape) == 1:
        return ir.MemRefType.get(shape, element)
    # Spelled out, since MLIR takes the strides of an empty matrix for dynamic.
    strides = [max(shape[1], 1), 1]
    if name == "transposedKey" and stage in FUSED_ATTENTION.stages:
        # The fused operation takes the key itself, which is the same memory read down its columns.
        shape, strides = shape[::-1], strides[::-1]
    return ir.MemRefType.get(shape, element, ir.StridedLayoutAttr.get(0, strides))


def _promises(signature: Signature, stage: Stage, name: str) -> dict[str, ir.Attribute]:
    promises = {
        ALWAYS_PASSED: name in stage.arguments,
        NO_ALIAS: not signature.application.may_share(name, stage.arguments[-1]),
    }
    return {promise: ir.UnitAttr.get() for promise, holds in promises.items() if holds}


def _copy(original: ir.Operation, stage: Stage, arrays: Mapping[str, Array]) -> ir.Operation:
    """Copies an operation onto `arrays`, with the function's constants that its region may use."""
    constants = [op for op in children(original.parent) if op.name == CONSTANT]
    copies = {op.result: op.clone().operation.result for op in constants}
    copy = original.clone().operation
    for user in walk(copy):
        for at, operand in enumerate(user.operands):
            user.operands[at] = copies.get(operand, operand)
    for at, name in enumerate(operands_of(stage)):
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


def _check_agreement(bundled: BundledKernel, compiled: Kernel) -> None:
    """Checks that a launch by the manifest is the one that the compiler's host code makes."""
    grid, blocks = bundled.grid, evaluate(compiled.blocks, {})
    spare = grid.work_items(bundled.n or 0) - blocks * compiled.block_size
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
