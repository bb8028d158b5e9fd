"""The only module that imports MLIR, from whichever of the two packages is installed."""

import importlib
import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsewave.bundle.chips import Chip


@dataclass(frozen=True)
class Toolchain:
    """How the packages that supply MLIR's Python API differ."""

    project: str
    """The project that installs the package."""
    package: str
    llvm_version: int
    abi_versions: tuple[int, ...]
    """The AMD code object versions that it can write."""
    hardware_atomic_attributes: tuple[str, ...]
    """What lets AMD's float atomics be single instructions; without any, the kernel says so."""
    in_bounds_attribute: tuple[str, str]
    """The name and value of `inbounds` on `llvm.getelementptr`."""
    has_operand_bundles: bool
    to_buffer: str
    """The operation that gives a tensor's memref."""
    has_dpp: bool
    """Whether `amdgpu.dpp` exists."""
    has_mode_features: bool
    """Whether AMD's `xnack` and `sramecc` can be given as target features."""
    has_late_waits: bool
    """Whether it knows of RDNA 4's waits for scalar registers, and keeps CDNA's after a release."""
    loses_subregisters: bool
    """Whether its register coalescer has the fault that `amdgpu.loops` describes."""
    crashes_on_half_vectors: bool
    """Whether level 0 has the fault that `amdgpu.levels` describes."""
    engine_needs_initializing: bool
    """Whether the JIT runs global constructors only when told to."""
    has_public_function_options: bool
    """Whether the passes that change signatures spare public functions unless told otherwise."""

    def knows(self, chip: Chip) -> bool:
        return chip.least_llvm <= self.llvm_version


_TOOLCHAINS = (
    Toolchain(
        project="mlir-python-bindings",
        package="mlir",
        llvm_version=19,
        abi_versions=(500,),
        hardware_atomic_attributes=(),
        in_bounds_attribute=("inbounds", "unit"),
        has_operand_bundles=False,
        to_buffer="bufferization.to_memref",
        has_dpp=False,
        has_mode_features=True,
        has_late_waits=False,
        loses_subregisters=False,
        crashes_on_half_vectors=False,
        engine_needs_initializing=False,
        has_public_function_options=False,
    ),
    Toolchain(
        project="flydsl",
        package="flydsl._mlir",
        llvm_version=24,
        abi_versions=(500, 600),
        hardware_atomic_attributes=(
            "rocdl.no_fine_grained_memory",
            "rocdl.no_remote_memory",
            "rocdl.ignore_denormal_mode",
        ),
        in_bounds_attribute=("noWrapFlags", "3 : i32"),
        has_operand_bundles=True,
        to_buffer="bufferization.to_buffer",
        has_dpp=True,
        has_mode_features=False,
        has_late_waits=True,
        loses_subregisters=True,
        crashes_on_half_vectors=True,
        engine_needs_initializing=True,
        has_public_function_options=True,
    ),
)


def _installed_toolchain() -> Toolchain:
    """Finds the toolchain by its native libraries, since any folder named `mlir` imports."""
    for toolchain in _TOOLCHAINS:
        top, *inner = toolchain.package.split(".")
        spec = importlib.util.find_spec(top)
        roots = (spec and spec.submodule_search_locations) or ()
        if any(Path(root, *inner, "_mlir_libs").is_dir() for root in roots):
            return toolchain
    message = "MLIR's Python bindings are not installed"
    if (namesake := importlib.util.find_spec("mlir")) and namesake.origin:
        message += f", or {namesake.origin} hides them and needs another name"
    raise ModuleNotFoundError(message, name="mlir")


def _load(name: str) -> Any:
    """Imports a module of the bindings in another thread: Ctrl-C crashes them as they load."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(importlib.import_module, f"{TOOLCHAIN.package}.{name}").result()


TOOLCHAIN = _installed_toolchain()
ir: Any = _load("ir")
passmanager: Any = _load("passmanager")
arith: Any = _load("dialects.arith")
gpu: Any = _load("dialects.gpu")
execution_engine: Any = _load("execution_engine")


def c_runner_utils() -> str:
    """Returns the path of MLIR's library of `printF32`, `memrefCopy` and the like."""
    name = "libmlir_c_runner_utils.so"
    folders = (Path(ir.__file__).with_name("_mlir_libs"), Path(sys.base_prefix, "lib"))
    return next((str(folder / name) for folder in folders if (folder / name).exists()), name)
