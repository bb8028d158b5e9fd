"""Upstream's kernel outlining, made to keep constants, names and the order of arguments."""

from collections.abc import Iterator
from contextlib import contextmanager

from sparsewave.compiler.backends.stage import ModuleStage
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.launch import KERNEL_NAME
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import (
    before,
    captured_by,
    create,
    find,
    known_integer,
    producer,
)
from sparsewave.compiler.ir.passes import Step
from sparsewave.compiler.transforms.bare_pointers import prepare_if_deferred
from sparsewave.compiler.transforms.launches import (
    argument_attributes,
    argument_number,
    launches,
    symbol_of,
)
from sparsewave.compiler.transforms.rewriting import ancestors

OUTLINING = "gpu-kernel-outlining"
ALWAYS_PASSED = "sparsewave.always_passed"
"""On a host function's argument: each of its launches takes it, used or not."""

# Outlining orders a kernel's arguments by their first use, and this operation comes first.
_SIGNATURE = "outlining.signature"
# Outlining drops a launch's attributes, so this operation carries its name into the kernel.
_NAME_TAG = "outlining.name"
_CONSTANTS = frozenset({"arith.constant", "index.constant", "ub.poison"})


def outlining() -> list[Step]:
    return [ModuleStage(_mark_signatures), OUTLINING]


@contextmanager
def around_outlining(module: ir.Operation) -> Iterator[None]:
    """Returns the steps that go around upstream's outlining pass, wherever a pipeline names it."""
    for launch in find(module, "gpu.launch"):
        if KERNEL_NAME in launch.attributes:
            with ir.InsertionPoint.at_block_begin(launch.regions[0].blocks[0]), launch.location:
                create(_NAME_TAG, kernel=launch.attributes[KERNEL_NAME])
    yield
    for signature in find(module, _SIGNATURE):
        signature.erase()
    _name_kernels(module)
    prepare_if_deferred(module)


def sinking() -> list[Step]:
    """Returns the steps that copy cheap index arithmetic into each launch."""
    return ["gpu-launch-sink-index-computations", ModuleStage(_hoist_sizes)]


def _hoist_sizes(module: ir.Operation) -> None:
    """Moves `memref.dim` out of launches: a kernel that asks for a size takes no bare pointer."""
    for launch in find(module, "gpu.launch"):
        captured = captured_by(launch)
        for size in find(launch, "memref.dim"):
            memref, axis = size.operands
            if size.parent == launch and memref in captured and known_integer(axis) is not None:
                with before(launch):
                    size.operands[1] = axis.owner.operation.clone().operation.result
                size.move_before(launch)


def _mark_signatures(module: ir.Operation) -> None:
    """Moves constants into each launch, and lists the rest of what it uses in the host's order."""
    for launch in find(module, "gpu.launch"):
        if next(op for op in ancestors(launch) if op.name == "builtin.module") != module:
            raise op_error(launch, "is in a nested module; move its function to the top one")
        body = launch.regions[0].blocks[0]
        with ir.InsertionPoint.at_block_begin(body), launch.location:
            arguments = _always_passed(launch)
            for value, uses in captured_by(launch).items():
                source = producer(value)
                if source is None or source.name not in _CONSTANTS:
                    arguments.append(value)
                    continue
                copy = source.clone().operation.result
                for user, at in uses:
                    user.operands[at] = copy
            arguments.sort(key=lambda v: (argument_number(v) is None, argument_number(v)))
            create(_SIGNATURE, list(dict.fromkeys(arguments)))


def _always_passed(launch: ir.Operation) -> list[ir.Value]:
    return [
        argument
        for function in ancestors(launch)
        if function.name == "func.func"
        for number, argument in enumerate(function.regions[0].blocks[0].arguments)
        if ALWAYS_PASSED in argument_attributes(function, number)
    ]


def _name_kernels(module: ir.Operation) -> None:
    """Gives a kernel and its module the name that its launch asked for."""
    body = module.regions[0].blocks[0]
    taken = {symbol_of(op) for op in body.operations if "sym_name" in op.attributes}
    renamed = {}
    for tag in find(module, _NAME_TAG):
        kernel, wanted = tag.parent, ir.StringAttr(tag.attributes["kernel"]).value
        tag.erase()
        if kernel.name != "gpu.func":  # The pass left this launch alone.
            continue
        old = symbol_of(kernel.parent)
        taken.discard(old)
        unique = _unique(wanted, taken)
        taken.add(unique)
        renamed[old] = [unique, wanted]
        kernel.attributes["sym_name"] = ir.StringAttr.get(wanted)
        kernel.parent.attributes["sym_name"] = ir.StringAttr.get(unique)
    for launch in launches(module):
        if names := renamed.get(launch.callee[0]):
            launch.op.attributes["kernel"] = ir.SymbolRefAttr.get(names)


def _unique(name: str, taken: set[str]) -> str:
    candidate, count = name, 0
    while candidate in taken:
        candidate, count = f"{name}_{count}", count + 1
    return candidate
