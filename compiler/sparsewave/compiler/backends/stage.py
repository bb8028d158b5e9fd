"""A back end's own steps, which have no name in pipeline text."""

from collections.abc import Callable
from dataclasses import dataclass

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.launches import members

Rewrite = Callable[[ir.Operation], None]


@dataclass(frozen=True)
class ModuleStage(Pass):
    """Runs a function over the module."""

    rewrite: Rewrite

    def __post_init__(self) -> None:
        function = getattr(self.rewrite, "func", self.rewrite)
        object.__setattr__(self, "name", function.__name__.strip("_").replace("_", "-"))

    def run(self, module: ir.Operation) -> None:
        self.rewrite(module)


@dataclass(frozen=True)
class DeviceStage(ModuleStage):
    """Runs a function over each `gpu.module`."""

    def run(self, module: ir.Operation) -> None:
        for device_module in members(module, "gpu.module"):
            self.rewrite(device_module)
