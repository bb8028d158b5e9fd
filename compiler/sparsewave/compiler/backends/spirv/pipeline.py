"""`sparsewave-spirv-pipeline`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from sparsewave.bundle.chips import PORTABLE_CHIP, Vendor
from sparsewave.compiler.backends.llvm.sizes import lower_wave_queries
from sparsewave.compiler.backends.pipeline import TO_LOOPS, Backend
from sparsewave.compiler.backends.spirv.shuffles import index_shuffles, shuffle_through_memory
from sparsewave.compiler.backends.spirv.writer import Writer
from sparsewave.compiler.backends.stage import DeviceStage
from sparsewave.compiler.ir.bindings import gpu, ir
from sparsewave.compiler.ir.operations import before, create
from sparsewave.compiler.ir.passes import Step

ADDRESS_BITS = {"spirv64-unknown-unknown": 64, "spirv32-unknown-unknown": 32}

# A `gpu.binary` needs a target. The module itself lists all that it asks of a device.
_TARGET = "#spirv.target_env<#spirv.vce<v1.0, [Kernel], []>, api=OpenCL, #spirv.resource_limits<>>"
_BINARY = 3  # MLIR's number for that format of an object.


@dataclass(frozen=True, kw_only=True)
class SpirvPipeline(Backend):
    """Compiles outlined kernels to SPIR-V for OpenCL. Host code stays as it is."""

    name: ClassVar[str] = "sparsewave-spirv-pipeline"
    vendor: ClassVar[Vendor] = Vendor.KHRONOS
    formats: ClassVar[tuple[str, ...]] = ("none", "bin")

    chip: str = PORTABLE_CHIP
    """spirv, which shuffles through workgroup memory, or spirv-subgroups."""
    triple: str = "spirv64-unknown-unknown"
    """Or spirv32-unknown-unknown, where pointers and `index` have 32 bits."""
    binary_format: str = "bin"
    """bin, or none to keep the operations that it is written from."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("triple", self.triple, list(ADDRESS_BITS))

    def lower(self) -> Sequence[Step]:
        wave_size = self.target.wave_size
        steps: list[Step] = [
            f"gpu.module({TO_LOOPS}, canonicalize)",
            DeviceStage(partial(lower_wave_queries, wave_size=wave_size)),
            DeviceStage(partial(index_shuffles, wave_size)),
        ]
        if not self.target.chip.has_shuffles:
            steps += [
                "gpu.module(scf-for-to-while)",
                DeviceStage(partial(shuffle_through_memory, wave_size)),
            ]
        # The device's compiler does the optimizing. These only make the module smaller.
        tidying = "canonicalize, cse, " if self.opt_level else ""
        return [*steps, f"gpu.module({tidying}arith-expand, convert-scf-to-cf)"]

    def serialize(self) -> Sequence[Step]:
        return [] if self.binary_format == "none" else [DeviceStage(self._write_spirv)]

    def _write_spirv(self, module: ir.Operation) -> None:
        writer = Writer(
            ADDRESS_BITS[self.triple],
            self.target.wave_size,
            self.kernel_bare_ptr_calling_convention,
            self.line_information,
        )
        compiled = gpu.ObjectAttr.get(ir.Attribute.parse(_TARGET), _BINARY, writer.write(module))
        with before(module):
            name, objects = module.attributes["sym_name"], ir.ArrayAttr.get([compiled])
            handler = ir.Attribute.parse("#gpu.select_object")
            create("gpu.binary", sym_name=name, objects=objects, offloadingHandler=handler)
        module.erase()
