"""Post-link fix-ups, which correct faults in the modules that spirv-link writes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

from sparsewave.bundle import spirv
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.spirv import SpirvInstruction
from sparsewave.compiler.backends.spirv.grammar import Capability, Decoration, Op, StorageClass

# All that can be done with a built-in variable.
_POINTER_USERS = {
    Op.Load,
    Op.CopyObject,
    Op.Bitcast,
    *(op for op in Op if "AccessChain" in op.name),
}
_SUBJECT_AT: dict[int, int] = {Op.Name: 0, Op.Decorate: 0, Op.Variable: 1}
_FULL_INTERFACES = 0x010400
"""SPIR-V 1.4, from which a kernel lists all its global variables, and not just the built-in."""


def version_of(module: bytes) -> int:
    return int.from_bytes(module[4:8], _byte_order(module))


def with_version(module: bytes, version: int) -> bytes:
    return module[:4] + version.to_bytes(4, _byte_order(module)) + module[8:]


def _byte_order(module: bytes) -> Literal["big", "little"]:
    return "big" if module.startswith(spirv.MAGIC.to_bytes(4, "big")) else "little"


def fix_up(linked: bytes, modules: Sequence[bytes]) -> bytes:
    """Returns `linked` with its faults fixed. It was linked from `modules`, in that order."""
    try:
        whole, *parts = map(spirv.instructions_of, (linked, *modules))
    except InputError:  # Such as a big-endian module.
        return linked
    _require_kernel_or_linkage(whole)
    whole = list(_merge_built_ins(whole))
    if min(map(version_of, modules)) < _FULL_INTERFACES <= version_of(linked):
        whole = list(_list_all_variables(whole))
    fixed = _restore_files(whole, parts)
    return linked[: spirv.HEADER_BYTES] + b"".join(map(SpirvInstruction.encode, fixed))


def _require_kernel_or_linkage(linked: Sequence[SpirvInstruction]) -> None:
    """Refuses a module with no kernel and no linkage, which spirv-link allows but SPIR-V bans."""
    if not any(
        opcode == Op.EntryPoint or (opcode == Op.Capability and words[0] == Capability.Linkage)
        for opcode, words in linked
    ):
        raise InputError("the inputs have no kernel; link them with --create-library")


def _merge_built_ins(linked: Sequence[SpirvInstruction]) -> Iterator[SpirvInstruction]:
    """Keeps one variable for each built-in, since the drivers' translator refuses duplicates."""
    types = {words[1]: words[0] for opcode, words in linked if opcode == Op.Variable}
    firsts: dict[tuple[int, int], int] = {}
    duplicates = {}
    for opcode, words in linked:
        if opcode == Op.Decorate and words[1] == Decoration.BuiltIn and words[0] in types:
            first = firsts.setdefault((words[2], types[words[0]]), words[0])
            if first != words[0]:
                duplicates[words[0]] = first

    for opcode, words in linked:
        if opcode == Op.EntryPoint:
            end = _interface_start(words)
            inputs = dict.fromkeys(duplicates.get(variable, variable) for variable in words[end:])
            yield SpirvInstruction(opcode, [*words[:end], *inputs])
        elif opcode in _POINTER_USERS:
            yield SpirvInstruction(
                opcode, [*words[:2], duplicates.get(words[2], words[2]), *words[3:]]
            )
        elif opcode not in _SUBJECT_AT or words[_SUBJECT_AT[opcode]] not in duplicates:
            yield SpirvInstruction(opcode, words)


def _list_all_variables(linked: Sequence[SpirvInstruction]) -> Iterator[SpirvInstruction]:
    """Lists all global variables in each kernel's interface, as SPIR-V 1.4 demands.

    spirv-link leaves the lists of older kernels as they were. A list may hold more than is used.
    """
    variables = [
        words[1]
        for opcode, words in linked
        if opcode == Op.Variable and words[2] != StorageClass.Function
    ]
    for opcode, words in linked:
        is_kernel = opcode == Op.EntryPoint
        yield SpirvInstruction(
            opcode, [*words[: _interface_start(words)], *variables] if is_kernel else words
        )


def _interface_start(entry_point: Sequence[int]) -> int:
    """Returns where an entry point's variables start: after its model, function and name."""
    return 3 + len(spirv.text_of(entry_point[2:])) // 4


def _restore_files(
    linked: Sequence[SpirvInstruction], modules: Sequence[Sequence[SpirvInstruction]]
) -> Iterator[SpirvInstruction]:
    """Points each line at its file again, since spirv-link renumbers only the files' names.

    Blocks keep their order, so a line's block and place tell its file. Any other is dropped.
    """
    ids = {name: id for id, name in spirv.strings_of(linked).items()}
    files, blocks_before = {}, 0
    for module in modules:
        names, block = spirv.strings_of(module), 0
        for block, (opcode, words) in _in_blocks(module):
            if opcode == Op.Line and names.get(words[0]) in ids:
                files[blocks_before + block, *words[1:]] = ids[names[words[0]]]
        blocks_before += block
    for block, (opcode, words) in _in_blocks(linked):
        if opcode != Op.Line:
            yield SpirvInstruction(opcode, words)
        elif file := files.get((block, *words[1:])):
            yield SpirvInstruction(opcode, [file, *words[1:]])


def _in_blocks(module: Sequence[SpirvInstruction]) -> Iterator[tuple[int, SpirvInstruction]]:
    """Pairs each instruction with the number of blocks that have begun."""
    counts = itertools.accumulate(int(opcode == Op.Label) for opcode, _ in module)
    return zip(counts, module, strict=True)
