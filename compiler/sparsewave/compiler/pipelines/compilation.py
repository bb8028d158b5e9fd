"""Compiles for a runtime, which takes the place of the host code."""

import dataclasses
from collections.abc import Mapping, Sequence

from sparsewave.bundle.chips import Target
from sparsewave.bundle.kernel import Program
from sparsewave.bundle.request import Request, Setting
from sparsewave.compiler.backends.stage import ModuleStage
from sparsewave.compiler.frontends.request import import_request, parameters_of
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import children
from sparsewave.compiler.ir.options import configure, options_of
from sparsewave.compiler.pipelines.integrated import PIPELINES, IntegratedPipeline
from sparsewave.compiler.pipelines.manager import run
from sparsewave.compiler.pipelines.programs import binaries_in, read_program
from sparsewave.compiler.transforms.bare_pointers import split_memref_arguments
from sparsewave.compiler.transforms.launches import symbol_of


def compile_request(request: Request, *, assembly: bool = False) -> Program:
    """Does the work of `sparsewave.compiler.compile_request`, in this process."""
    names = [parameter.name for parameter in parameters_of(request)]
    options = _offered({"hardware-atomics": True}, request.target) | dict(request.options)
    with new_context():
        module = import_request(request)
        return compile_function(
            module, request.name, names, request.target, options, assembly=assembly
        )


def compile_function(
    module: ir.Operation,
    symbol: str,
    names: Sequence[str],
    target: Target,
    options: Mapping[str, Setting],
    *,
    assembly: bool = False,
) -> Program:
    """Compiles the kernels that a function of `module` launches. `names` name its arguments."""
    fixed: dict[str, Setting] = {
        "chip": target.chip.name,
        "wavefront-size": target.wave_size,
        "kernel-bare-ptr-calling-convention": True,
        **_offered({"lower-host": False}, target),
    }
    for name in (*fixed, "binary-format", "index-bitwidth", "triple"):
        if name in options:
            raise CompileError(f"option '{name}' cannot be set when compiling for a runtime")
    pipeline = configure(PIPELINES[target.chip.vendor], {**options, **fixed})
    run([*pipeline.to_kernels(), ModuleStage(split_memref_arguments), *pipeline.lower()], module)
    listings = _listings(pipeline, module) if assembly else {}
    run(pipeline.serialize(), module)
    for op in children(module):
        if op.name == "func.func" and symbol_of(op) == symbol:
            return read_program(op, names, target, listings)
    raise CompileError(f"the module has no function '{symbol}'")


def _offered(settings: Mapping[str, Setting], target: Target) -> dict[str, Setting]:
    """Returns the settings that the target's back end has an option for."""
    options = options_of(PIPELINES[target.chip.vendor])
    return {name: setting for name, setting in settings.items() if name in options}


def _listings(pipeline: IntegratedPipeline, lowered: ir.Operation) -> dict[str, str]:
    copy = lowered.clone(ip=False).operation
    run(dataclasses.replace(pipeline, binary_format="isa").serialize(), copy)
    return {name: text.rstrip(b"\0").decode() for name, text in binaries_in(copy).items()}
