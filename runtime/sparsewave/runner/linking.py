"""Gives a body to every function that a program only declares."""

import ctypes
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sparsewave.bundle.errors import InputError
from sparsewave.compiler.ir.bindings import c_runner_utils, ir
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import create, find
from sparsewave.runner.callbacks import Callback
from sparsewave.runner.process import LIBC

_REPLACED = re.compile(
    r"libmlir_(rocm_runtime|cuda_runtime|runner_utils|c_runner_utils|float16_utils)\.so.*"
)
_DEVICE_VIEWS = ("mgpuMemGetDeviceMemRef1dFloat", "mgpuMemGetDeviceMemRef1dInt32")
_RANK_1_FIELDS = ([0], [1], [2], [3, 0], [4, 0])


def link(module: ir.Operation, callbacks: Mapping[str, Callback], paths: Sequence[str]) -> set[str]:
    """Loads the libraries, and returns the names that the module defines by itself.

    Raises an error at the first use of anything that nobody defines.
    """
    for path in paths:
        if not _REPLACED.fullmatch(Path(path).name):
            _load(path)
    _load(c_runner_utils())
    defined = set()
    for symbol in find(module, "llvm.func", "llvm.mlir.global"):
        name = symbol.attributes["sym_name"].value
        if len(symbol.regions[0].blocks) or "value" in symbol.attributes:
            defined.add(name)
    for name, use in _uses(module):
        if name in defined or name.startswith("llvm."):
            continue
        if name in _DEVICE_VIEWS:
            _require_arguments(name, use, len(_RANK_1_FIELDS))
            _define_as_identity(ir.SymbolTable(module)[name].operation, use)
            defined.add(name)
        elif name in callbacks:
            _require_arguments(name, use, len(callbacks[name].parameters))
        elif not hasattr(LIBC, name):
            raise CompileError(
                f"unknown symbol '{name}'; define it, or name its library with --shared-libs",
                use.location,
            )
    return defined


def _load(path: str) -> None:
    """Into the process, where the JIT looks for symbols."""
    try:
        ctypes.CDLL(str(Path(path).resolve()) if Path(path).exists() else path, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise InputError(f"cannot load a shared library: {error}") from None


def _uses(module: ir.Operation) -> Iterator[tuple[str, ir.Operation]]:
    for name, key in (("llvm.call", "callee"), ("llvm.mlir.addressof", "global_name")):
        for use in find(module, name):
            if key in use.attributes:
                yield use.attributes[key].value, use


def _require_arguments(name: str, use: ir.Operation, count: int) -> None:
    if use.name == "llvm.call" and len(use.operands) != count:
        raise CompileError(
            f"'{name}' takes {count} arguments once lowered, but gets {len(use.operands)}; "
            "check its declaration",
            use.location,
        )


def _define_as_identity(function: ir.Operation, call: ir.Operation) -> None:
    """A registered buffer's device view is the buffer itself: see `memory`."""
    if len(call.results) != 1:
        raise CompileError("a device view must be declared to return a memref", call.location)
    body = function.regions[0].blocks.append(*(operand.type for operand in call.operands))
    with ir.InsertionPoint(body):
        view = create("llvm.mlir.undef", results=[call.result.type]).result
        for field, path in zip(body.arguments, _RANK_1_FIELDS, strict=True):
            position = ir.DenseI64ArrayAttr.get(path)
            view = create("llvm.insertvalue", [view, field], [view.type], position=position).result
        create("llvm.return", [view])
