"""Writes a `gpu.module` of `arith`, `cf`, `memref` and the like as one SPIR-V module."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sparsewave.compiler.backends.spirv import arithmetic, grammar, memory, threads
from sparsewave.compiler.backends.spirv.assembler import (
    Code,
    Instruction,
    Section,
    SpirvModule,
    SpirvType,
    SpirvValue,
)
from sparsewave.compiler.backends.spirv.grammar import (
    Capability,
    Decoration,
    ExecutionMode,
    Linkage,
    Op,
    StorageClass,
)
from sparsewave.compiler.backends.spirv.translation import (
    TRANSLATORS,
    FunctionBody,
    Parts,
    Untranslatable,
    part_types,
    translates,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import children, dominators_first, find
from sparsewave.compiler.ir.source import position_of
from sparsewave.compiler.transforms.launches import symbol_of

__all__ = ["Writer", "arithmetic", "threads"]  # Importing those two registers their translators.

_FUNCTIONS = ("gpu.func", "func.func")


@dataclass(frozen=True)
class Writer:
    address_bits: int
    wave_size: int
    bare_pointers: bool
    """Whether a kernel takes a memref as one pointer, or as all of MLIR's descriptor."""
    line_information: bool

    def write(self, device_module: ir.Operation) -> bytes:
        module = SpirvModule(self.address_bits)
        functions = [op for op in children(device_module) if op.name != "gpu.module_end"]
        symbols = {}
        for op in functions:
            if op.name not in _FUNCTIONS:
                raise op_error(op, "cannot be lowered to SPIR-V, whose modules hold functions only")
            symbols[symbol_of(op)] = module.new_id()
        has_barriers = bool(find(device_module, "gpu.barrier"))
        for op in functions:
            with _blaming(op):
                self._function(
                    op, FunctionBody(Code(module), symbols, known_block_size(op), has_barriers)
                )
        for kernel in filter(is_kernel, functions):
            self._entry_point(kernel, module, symbols[symbol_of(kernel)])
        if not module.sections[Section.ENTRY_POINTS]:
            module.capabilities.add(Capability.Linkage)
        return module.encode()

    def _function(self, op: ir.Operation, body: FunctionBody) -> None:
        module, name = body.module, symbol_of(op)
        signature, blocks = op.attributes["function_type"].value, list(op.regions[0].blocks)
        result, id = _result_type(module, signature.results), body.symbols[name]
        groups = [
            [SpirvValue(module.new_id(), type) for type in self._parameter_types(op, module, input)]
            for input in signature.inputs
        ]
        parameters = [parameter for group in groups for parameter in group]
        if blocks:
            flow = _ControlFlow(body, op.regions[0], self.line_information)
            for argument, group in itertools.zip_longest(blocks[0].arguments, groups):
                body.parts[argument] = self._received(op, body, argument.type, group)
            flow.write()
        declared: list[Instruction] = [[Op.FunctionParameter, p.type, p] for p in parameters]
        type = module.signature(result, [parameter.type for parameter in parameters])
        module.sections[Section.FUNCTIONS if blocks else Section.IMPORTED_FUNCTIONS] += [
            [Op.Function, result, id, grammar.NO_FUNCTION_CONTROL, type],
            *declared,
            *body.code.finished(),
            [Op.FunctionEnd],
        ]
        module.add(Section.NAMES, Op.Name, id, name)
        if not blocks or not (is_kernel(op) or _is_private(op)):
            linkage = Linkage.Export if blocks else Linkage.Import
            module.capabilities.add(Capability.Linkage)
            decoration = Decoration.LinkageAttributes
            module.add(Section.DECORATIONS, Op.Decorate, id, decoration, name, linkage)

    def _parameter_types(
        self, op: ir.Operation, module: SpirvModule, type: ir.Type
    ) -> list[SpirvType]:
        parts = part_types(module, type)
        if not is_kernel(op):
            return parts
        is_memref = isinstance(type, ir.MemRefType)
        if is_memref and parts[0].storage is not StorageClass.Function:
            return parts[:1] if self.bare_pointers else [parts[0], *parts]
        if len(parts) > 1 or parts[0] == module.boolean:
            raise Untranslatable(f"a kernel cannot take a {type}")
        return parts

    def _received(
        self, op: ir.Operation, body: FunctionBody, type: ir.Type, group: Parts | None
    ) -> Parts:
        """Returns the parts of an entry block's argument.

        One with no parameters is an attribution.
        """
        if group is None:
            return memory.allocate(body.code, type)
        if not (is_kernel(op) and isinstance(type, ir.MemRefType)):
            return group
        # A descriptor starts with the pointer to free, which no kernel needs.
        return memory.static_view(body.module, group[0], type) if self.bare_pointers else group[1:]

    def _entry_point(self, kernel: ir.Operation, module: SpirvModule, id: int) -> None:
        model, inputs = grammar.KERNEL_EXECUTION_MODEL, module.built_ins.values()
        module.add(Section.ENTRY_POINTS, Op.EntryPoint, model, id, symbol_of(kernel), *inputs)
        modes: list[Instruction] = [[ExecutionMode.ContractionOff]]
        if block_size := known_block_size(kernel):
            modes.append([ExecutionMode.LocalSize, *block_size])
        if find(kernel, "gpu.shuffle"):
            module.capabilities.add(Capability.SubgroupDispatch)
            modes.append([ExecutionMode.SubgroupSize, self.wave_size])
        for mode in modes:
            module.add(Section.EXECUTION_MODES, Op.ExecutionMode, id, *mode)


class _ControlFlow:
    """A function's blocks. Their arguments become phis, which grow as branches reach them."""

    def __init__(self, body: FunctionBody, region: ir.Region, line_information: bool) -> None:
        self._body, self._line_information = body, line_information
        self._blocks = dominators_first(region)
        self._labels = [body.module.new_id() for _ in self._blocks]
        self._phis: list[list[Instruction]] = [[] for _ in self._blocks]
        for block, phis in zip(self._blocks[1:], self._phis[1:], strict=True):
            for argument in block.arguments:
                types = part_types(body.module, argument.type)
                body.parts[argument] = [SpirvValue(body.module.new_id(), type) for type in types]
                phis += [[Op.Phi, part.type, part] for part in body[argument]]
        body.code.begin_block(self._labels[0])

    def write(self) -> None:
        code = self._body.code
        for at, block in enumerate(self._blocks):
            if at:
                code.begin_block(self._labels[at])
                code.instructions += self._phis[at]
            previous = None
            for op in (op.operation for op in block.operations):
                place = position_of(op.location) if self._line_information else None
                if place and place != previous:
                    previous = place
                    code.do(Op.Line, code.module.string(place.file), place.line, place.column)
                with _blaming(op):
                    self._write(op)

    def _write(self, op: ir.Operation) -> None:
        body = self._body
        if op.name == "cf.br":
            self._branch(op.successors[0], list(op.operands))
        elif op.name == "cf.cond_br":
            self._branch_on(op)
        elif op.name in TRANSLATORS:
            counts = [len(part_types(body.module, result.type)) for result in op.results]
            parts = iter(TRANSLATORS[op.name](body, op) or ())
            for result, count in zip(op.results, counts, strict=True):
                body.parts[result] = [next(parts) for _ in range(count)]
        else:
            raise op_error(op, "cannot be lowered to SPIR-V")

    def _branch(self, target: ir.Block, arguments: Sequence[ir.Value]) -> None:
        code, at = self._body.code, self._blocks.index(target)
        for phi, part in zip(self._phis[at], self._body.handed_on(arguments), strict=True):
            phi += [part, code.label]
        code.do(Op.Branch, self._labels[at])

    def _branch_on(self, op: ir.Operation) -> None:
        """Translates a conditional branch. Each edge gets a block, as both may have one target."""
        code, (condition, *arguments) = self._body.code, op.operands
        edges = [code.module.new_id() for _ in op.successors]
        split = len(op.successors[0].arguments)
        code.do(Op.BranchConditional, self._body.scalar(condition), *edges)
        for edge, target, passed in zip(
            edges, op.successors, (arguments[:split], arguments[split:]), strict=True
        ):
            code.begin_block(edge)
            self._branch(target, passed)


@translates("gpu.return", "func.return")
def _return(body: FunctionBody, op: ir.Operation) -> None:
    body.code.do(Op.ReturnValue if len(op.operands) else Op.Return, *body.handed_on(op.operands))


@translates("func.call")
def _call(body: FunctionBody, op: ir.Operation) -> Parts:
    type = _result_type(body.module, [result.type for result in op.results])
    callee = body.symbols[op.attributes["callee"].value]
    return [body.code.compute(Op.FunctionCall, type, callee, *body.handed_on(op.operands))]


def _result_type(module: SpirvModule, results: Sequence[ir.Type]) -> SpirvType:
    parts = [part for result in results for part in part_types(module, result)]
    if len(parts) > 1:
        raise Untranslatable("a function returns one scalar at most")
    return parts[0] if parts else module.void


def is_kernel(function: ir.Operation) -> bool:
    return "gpu.kernel" in function.attributes or "kernel" in function.attributes


def known_block_size(function: ir.Operation) -> list[int]:
    attributes = function.attributes
    return list(attributes["known_block_size"]) if "known_block_size" in attributes else []


def _is_private(function: ir.Operation) -> bool:
    attributes = function.attributes
    return "sym_visibility" in attributes and attributes["sym_visibility"].value == "private"


@contextmanager
def _blaming(op: ir.Operation) -> Iterator[None]:
    try:
        yield
    except Untranslatable as reason:
        raise op_error(op, f"cannot be lowered to SPIR-V: {reason}") from None
