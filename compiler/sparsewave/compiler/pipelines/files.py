"""Compiles source files to the one file of a target that holds all their kernels."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from sparsewave.bundle.chips import Vendor
from sparsewave.compiler.backends.amdgpu.spills import warn_of_spills
from sparsewave.compiler.backends.locations import source_location
from sparsewave.compiler.dialect.syntax import parse, print_module
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import new_context, warn
from sparsewave.compiler.ir.diagnostics import CompileError, note, op_error
from sparsewave.compiler.ir.operations import children, find
from sparsewave.compiler.ir.source import SourceText
from sparsewave.compiler.pipelines.integrated import IntegratedPipeline
from sparsewave.compiler.pipelines.manager import run
from sparsewave.compiler.pipelines.programs import binaries_in
from sparsewave.compiler.transforms.calls import Calls
from sparsewave.compiler.transforms.launches import members, symbol_of
from sparsewave.compiler.transforms.rewriting import ancestors

STAGES = ("kernels", "lowered")
"""The forms that `keep` is shown: ahead of the back end, and ahead of serializing."""


def compile_sources(
    sources: Sequence[SourceText],
    pipeline: IntegratedPipeline,
    keep: Callable[[str, str], None] | None = None,
) -> bytes:
    """Returns the file that holds the kernels of all `sources`, without their host code.

    `keep` is given the name and the text of each of `STAGES`.
    """
    with new_context():
        modules = [parse(source.text, source.name) for source in sources]
        for source, module in zip(sources, modules, strict=True):
            functions = {symbol_of(op): op.location for op in _host_definitions(module)}
            run(pipeline.to_kernels(), module)
            if not _definitions(module):
                raise CompileError(f"{source.name} has no kernel or device function to compile")
            for name in sorted(functions.keys() - _launching_functions(module)):
                warn(f"@{name} launches no kernel, so the output leaves it out", functions[name])
            _number_kernels(module)
        _rename_private_clashes(modules)
        module = _device_code(modules)
        for stage, steps in zip(STAGES, (pipeline.lower(), pipeline.serialize()), strict=True):
            if keep:
                keep(stage, print_module(module))
            run(steps, module)
        (code,) = binaries_in(module).values()
    if pipeline.vendor is Vendor.AMD and pipeline.binary_format != "llvm":
        warn_of_spills(code, pipeline.binary_format)
    is_text = pipeline.binary_format == "isa"
    return code.rstrip(b"\0") if is_text else code


def _definitions(module: ir.Operation) -> list[ir.Operation]:
    inner = (op for device_module in find(module, "gpu.module") for op in children(device_module))
    return [op for op in inner if "sym_name" in op.attributes]


def _host_definitions(module: ir.Operation) -> list[ir.Operation]:
    return [op for op in members(module, "func.func") if not _is_declaration(op)]


def _launching_functions(module: ir.Operation) -> set[str]:
    """Returns the names of the host functions that launch a kernel, themselves or in a callee."""
    calls, names, pending = Calls(module), set(), find(module, "gpu.launch_func")
    while pending:
        for function in ancestors(pending.pop()):
            if function.name == "func.func" and symbol_of(function) not in names:
                names.add(symbol_of(function))
                pending += calls.to(function)
    return names


def _number_kernels(module: ir.Operation) -> None:
    """Numbers the kernels of each function, since outlining gives them all one name."""
    seen: Counter[str] = Counter()
    for op in _definitions(module):
        name = symbol_of(op)
        is_outlined = re.fullmatch(rf"{re.escape(name)}(_\d+)?", symbol_of(op.parent))
        if op.name == "gpu.func" and is_outlined:
            if seen[name]:
                op.attributes["sym_name"] = ir.StringAttr.get(f"{name}_{seen[name] - 1}")
            seen[name] += 1


def _rename_private_clashes(modules: Sequence[ir.Operation]) -> None:
    """Renames private definitions that clash, one at a time: a new name changes their callers."""
    while clash := _private_clash(modules):
        name, taken = symbol_of(clash), {symbol_of(op) for m in modules for op in _definitions(m)}
        candidates = (f"{name}_{number}" for number in itertools.count())
        fresh = next(candidate for candidate in candidates if candidate not in taken)
        ir.SymbolTable.replace_all_symbol_uses(name, fresh, clash.parent)
        ir.SymbolTable.set_symbol_name(clash, fresh)


def _private_clash(modules: Sequence[ir.Operation]) -> ir.Operation | None:
    """Returns a private definition that differs from another of its name, if there is one."""
    namesakes: dict[str, list[tuple[int, ir.Operation]]] = defaultdict(list)
    for number, module in enumerate(modules):
        for op in _definitions(module):
            namesakes[symbol_of(op)].append((number, op))
    for group in namesakes.values():
        private = [op for _, op in group if _is_private_definition(op)]
        if private and len(group) > 1 and len(set(itertools.starmap(_identity, group))) > 1:
            return private[0]
    return None


def _device_code(modules: Sequence[ir.Operation]) -> ir.Operation:
    """Returns a module whose one `gpu.module` holds what all of theirs do."""
    chosen: dict[str, ir.Operation] = {}
    for op in (op for module in modules for op in _definitions(module)):
        earlier = chosen.setdefault(symbol_of(op), op)
        if earlier is op or _is_declaration(op):
            continue
        if _is_declaration(earlier):
            chosen[symbol_of(op)] = op
        elif op.name == "gpu.func" or _text_of(earlier) != _text_of(op):
            first = note("it is first defined here", earlier.location)
            raise op_error(op, f"defines '{symbol_of(op)}' a second time", first)

    home = next(iter(chosen.values())).parent
    result = ir.Module.create(source_location(home))
    merged = home.clone(ip=ir.InsertionPoint(result.body)).operation
    placeholders = _definitions(merged)
    for op in chosen.values():
        op.clone(ip=ir.InsertionPoint(placeholders[0]))
    for op in placeholders:
        op.erase()
    return result.operation


def _text_of(op: ir.Operation) -> str:
    """Returns the text of `op`, with its values numbered as if it stood alone."""
    return str(op.get_asm(use_local_scope=True))


def _is_private_definition(op: ir.Operation) -> bool:
    visibility = "sym_visibility" in op.attributes and op.attributes["sym_visibility"].value
    return visibility == "private" and not _is_declaration(op)


def _identity(input_number: int, op: ir.Operation) -> tuple[str, int | None]:
    """Returns a key that is equal for interchangeable definitions. Variables never are."""
    is_variable = op.name == "memref.global" and "constant" not in op.attributes
    return _text_of(op), input_number if is_variable else None


def _is_declaration(op: ir.Operation) -> bool:
    return len(op.regions) == 1 and not len(op.regions[0].blocks)
