"""From a program's text to its run."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sparsewave.bundle.chips import Vendor
from sparsewave.bundle.errors import InputError
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.ir.bindings import TOOLCHAIN, execution_engine, gpu, ir
from sparsewave.compiler.ir.context import located_errors, new_context
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.operations import children, find
from sparsewave.runner import runner_utils
from sparsewave.runner.binaries import Binary
from sparsewave.runner.callbacks import Callback
from sparsewave.runner.gpu_runtime import GpuRuntime
from sparsewave.runner.linking import link
from sparsewave.runner.process import Guard, exit_child, run_in_child, write_output
from sparsewave.runtime.devices import Device, open_device

ENTRY_RESULTS: dict[str, tuple[Any, str]] = {
    "void": (ctypes.c_char, ""),
    "i32": (ctypes.c_int32, "{}\n"),
    "i64": (ctypes.c_int64, "{}\n"),
    "f32": (ctypes.c_float, "{:e}\n"),
}
"""What an entry point may return, with its C type and the way it prints."""

_RUNNABLE = ("llvm.", "gpu.binary", "gpu.launch_func")


@dataclass(frozen=True, kw_only=True)
class ExecutionSettings:
    entry_point: str = "main"
    entry_result: str | None = None
    """What the entry point must return; None takes any of `ENTRY_RESULTS`."""
    shared_libraries: Sequence[str] = ()
    opt_level: int = 0
    device: str = "auto"
    chip: str | None = None


def run_program(text: str, filename: str, settings: ExecutionSettings) -> int:
    """Runs the entry point with its output on standard output, and returns the exit status."""
    return run_in_child(partial(_run, text, filename, settings))


def _run(text: str, filename: str, settings: ExecutionSettings, guard: Guard) -> None:
    with new_context() as context:
        module = parse(text, filename)
        _require_lowered(module)
        result_type, result_format = ENTRY_RESULTS[_entry_result(module, settings)]
        callbacks = GpuRuntime(_device_for(module, settings)).callbacks() | runner_utils.callbacks()
        callbacks["exit"] = Callback(exit_child, [ctypes.c_int])
        defined = link(module, callbacks, settings.shared_libraries)
        natives = {name: call.native(guard) for name, call in callbacks.items()}
        with located_errors(context):
            module.verify()
            engine = _jit(module, settings.opt_level)
        for name in natives.keys() - defined:
            engine.raw_register_runtime(name, ctypes.cast(natives[name], ctypes.c_void_p))
        result = result_type()
        _entry(engine, settings.entry_point)(ctypes.pointer(ctypes.pointer(result)))
        write_output(result_format.format(result.value))
        del engine  # Its destructors call back, so it must go before the callbacks do.


def _require_lowered(op: ir.Operation) -> None:
    for child in children(op):
        if child.name == "gpu.module":
            raise op_error(child, "is not compiled; run a pipeline with a binary-format on it")
        if not child.name.startswith(_RUNNABLE):
            raise op_error(
                child,
                "is not lowered to the LLVM dialect; run a pipeline such as "
                "sparsewave-to-amdgpu-pipeline on the program, and leave lower-host on",
            )
        _require_lowered(child)


def _entry_result(module: ir.Operation, settings: ExecutionSettings) -> str:
    name = settings.entry_point
    functions = {
        function.attributes["sym_name"].value: function
        for function in find(module, "llvm.func")
        if len(function.regions[0].blocks)
    }
    if name not in functions:
        present = ", ".join(functions) or "none"
        raise InputError(f"there is no entry point '{name}'; the program's functions: {present}")
    found = functions[name].attributes["function_type"].value
    allowed = [settings.entry_result] if settings.entry_result else list(ENTRY_RESULTS)
    for result in allowed:
        if found == ir.Type.parse(f"!llvm.func<{result} ()>"):
            return result
    raise CompileError(
        f"the entry point '{name}' must take nothing and return {' or '.join(allowed)}, "
        f"but its type is {found}",
        functions[name].location,
    )


def _device_for(module: ir.Operation, settings: ExecutionSettings) -> Device:
    """The device that the settings name. What they leave open, the program's code decides."""
    binaries = {op: _binaries_in(op) for op in find(module, "gpu.binary")}
    name, chip = settings.device, settings.chip
    if binaries and chip is None and name in ("auto", "emulator"):
        own = next(iter(binaries.values()))[0].chip
        if own.vendor is Vendor.AMD:
            chip = own.name
        elif name == "auto":
            name = "cuda"
    device = open_device(name, chip)
    for op, objects in binaries.items():
        if not any(binary.runs_on(device.target.chip) for binary in objects):
            chips = " and ".join(binary.chip.name for binary in objects)
            raise op_error(
                op, f"holds code for {chips}, but {device} is a {device.target.chip.name}"
            )
    return device


def _binaries_in(op: ir.Operation) -> list[Binary]:
    objects = map(gpu.ObjectAttr, op.attributes["objects"])
    try:
        return [Binary.read(attribute.object) for attribute in objects]
    except InputError as error:
        raise op_error(op, f"cannot be run: {error}") from None


def _jit(module: ir.Operation, opt_level: int) -> Any:
    as_module = ir.Module.create()  # The engine does not take a module as an operation.
    as_module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
    for op in children(module):
        as_module.body.append(op)
    try:
        return execution_engine.ExecutionEngine(as_module, opt_level)
    except RuntimeError as error:
        raise InputError(f"cannot compile the host code: {error}") from None


def _entry(engine: Any, name: str) -> Callable[[Any], None]:
    """It takes a table of pointers to its arguments, of which there are none, and to its result."""
    address = engine.raw_lookup(name)
    if not address:
        raise InputError("cannot link the host code")
    if TOOLCHAIN.engine_needs_initializing:
        engine.initialize()
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
