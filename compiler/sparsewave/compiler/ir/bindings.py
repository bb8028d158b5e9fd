"""The only module that imports MLIR, from whichever of the two packages is installed."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Toolchain:
    """How the packages that supply MLIR's Python API differ."""

    package: str
    llvm_version: int


_TOOLCHAINS = (
    Toolchain(package="mlir", llvm_version=19),
    Toolchain(package="flydsl._mlir", llvm_version=24),
)


def _installed_toolchain() -> Toolchain:
    for toolchain in _TOOLCHAINS:
        if importlib.util.find_spec(toolchain.package.partition(".")[0]):
            return toolchain
    raise ModuleNotFoundError("MLIR's Python bindings are not installed", name="mlir")


TOOLCHAIN = _installed_toolchain()
ir: Any = importlib.import_module(f"{TOOLCHAIN.package}.ir")
passmanager: Any = importlib.import_module(f"{TOOLCHAIN.package}.passmanager")
