"""`sparsewave-amdgpu-pipeline`."""

import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from sparsewave.bundle.chips import MAX_BLOCK_SIZE, Vendor
from sparsewave.bundle.llvm_tools import ABI_VERSION
from sparsewave.compiler.backends.amdgpu.atomics import (
    acquire_late,
    expand_float_adds,
    set_scopes,
    spell_out_releases,
)
from sparsewave.compiler.backends.amdgpu.caches import drop_nontemporal_loads
from sparsewave.compiler.backends.amdgpu.dpp import lower_dpp
from sparsewave.compiler.backends.amdgpu.lanes import (
    active_lanes,
    is_rdna,
    lower_shuffles,
    read_lane,
)
from sparsewave.compiler.backends.amdgpu.levels import optimise_if_needed
from sparsewave.compiler.backends.amdgpu.linking import (
    find_lld,
    protect_symbols,
    write_code_objects,
    write_with_alu_waits,
)
from sparsewave.compiler.backends.amdgpu.loops import hide_carried_conditions
from sparsewave.compiler.backends.amdgpu.matrices import lower_matrix_products
from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.kernels import (
    hoist_array_copies,
    kernels_in,
    make_allocations_private,
)
from sparsewave.compiler.backends.llvm.pipeline import LlvmPipeline, spelled
from sparsewave.compiler.backends.llvm.sizes import AXES
from sparsewave.compiler.backends.stage import ModuleStage
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.passes import Step

# Where HSA's dispatch packet has the block's size (three u16) and the grid's threads (three u32).
_PACKET_BLOCK, _PACKET_GRID = 4, 12
_MODES = ("sramecc", "xnack")
_RDNA_4 = 12


@dataclass(frozen=True, kw_only=True)
class AmdgpuPipeline(LlvmPipeline):
    """Compiles outlined kernels to AMD machine code."""

    name: ClassVar[str] = "sparsewave-amdgpu-pipeline"
    vendor: ClassVar[Vendor] = Vendor.AMD
    dialect: ClassVar[str] = "rocdl"
    formats: ClassVar[tuple[str, ...]] = ("none", "llvm", "isa", "bin", "fatbin")

    triple: str = "amdgcn-amd-amdhsa"
    """LLVM's name for the target."""
    binary_format: str = "bin"
    """One of none (keeps the LLVM and ROCDL dialects), llvm, isa, bin and fatbin."""
    abi_version: int = ABI_VERSION
    """The code object version: 400, 500 or 600. ROCm 6.0 and 6.1 cannot load 600."""
    rocm_path: str = ""
    """The folder that holds llvm/bin/ld.lld."""
    nontemporal_loads: bool | None = None
    """Keeps the nontemporal hint on loads; by default everywhere but on RDNA 3."""
    late_acquire: bool | None = None
    """Only the last arrival at a split row's counter acquires; by default on gfx942 and gfx950."""

    def __post_init__(self) -> None:
        super().__post_init__()
        toolchain = f"this toolchain (LLVM {TOOLCHAIN.llvm_version})"
        if not TOOLCHAIN.knows(self.target.chip):
            raise CompileError(f"{toolchain} cannot compile for {self.chip}; flydsl's LLVM can")
        self._require("triple", self.triple, ("amdgcn-amd-amdhsa", "amdgcn-amd-amdhsa-unknown"))
        self._require("abi-version", self.abi_version, (400, 500, 600))
        self._require(f"abi-version with {toolchain}", self.abi_version, TOOLCHAIN.abi_versions)
        for setting in self.chip.split(":")[1:]:  # The code is right under either setting.
            self._require("a chip's suffix", setting, [m + sign for m in _MODES for sign in "+-"])
        for feature in self.features.split(","):
            is_own_size = feature[1:] == f"wavefrontsize{self.target.wave_size}"
            if "wavefrontsize" in feature and is_own_size != feature.startswith("+"):
                raise CompileError(
                    f"feature '{feature}' contradicts {self.target}; set wavefront-size"
                )
        if self.rocm_path:
            find_lld(self.rocm_path)
        is_linked = self.binary_format in ("bin", "fatbin")
        if self.line_information and is_linked and not self._lld():
            raise CompileError(
                "the built-in linker drops line information; install a recent ld.lld"
            )

    def _lld(self) -> Path | None:
        return find_lld(self.rocm_path, self.abi_version)

    def _features(self) -> str:
        features = [f"+wavefrontsize{self.target.wave_size}"]  # LLVM ignores `wave64`.
        if not is_rdna(self.target):
            # LLVM 24 takes an inline constant to fill both halves of a packed f32 operand, and
            # the emulator only the low one. Code without these is right whichever a chip does.
            features.append("-packed-fp32-ops")
        features += (f for f in self.features.split(",") if f not in self._ignored_features())
        return ",".join(filter(None, features))

    def _ignored_features(self) -> list[str]:
        takes_modes = TOOLCHAIN.has_mode_features or self.binary_format == "none"
        return [] if takes_modes else [f for f in self.features.split(",") if f[1:] in _MODES]

    def attach_target(self) -> Step:
        return "rocdl-attach-target" + spelled(
            triple=self.triple,
            chip=self.target.chip.name,
            features=self._features(),
            abi=self.abi_version,
            O=self.opt_level,
            wave64=self.target.wave_size == 64,
        )

    def exp2(self, power: Value, flushes: bool = False) -> Value:
        return llvm.intrinsic("llvm.amdgcn.exp2" if flushes else "llvm.exp2", [power], power.type)

    def launch_size(self, of_grid: bool, axis: str) -> Value:
        packet = llvm.intrinsic("llvm.amdgcn.dispatch.ptr", [], llvm.pointer_type(llvm.CONSTANT))

        def field(start: int, size: int) -> Value:
            place = llvm.i32(start + size * AXES.index(axis))
            address = llvm.advance(packet, place, types.integer(8))
            value = llvm.load(address, types.integer(8 * size), size)
            return value.to(types.integer(32), signed=False)

        block = field(_PACKET_BLOCK, 2)
        return field(_PACKET_GRID, 4) // block if of_grid else block

    def active_lanes(self) -> Value:
        return active_lanes(self.target)

    def read_lane(self, lanes: Value, source: Value, word: Value) -> Value:
        return read_lane(word, source)

    def lower_own_operations(self, module: ir.Operation) -> None:
        lower_shuffles(module, self.target)
        lower_dpp(module, self.target)
        lower_matrix_products(module, self.target)
        if self.target.chip.late_acquire if self.late_acquire is None else self.late_acquire:
            acquire_late(module, self.index_bitwidth)
        if not self.hardware_atomics:
            expand_float_adds(module)
        if TOOLCHAIN.loses_subregisters:
            hide_carried_conditions(module)

    def convert(self) -> str:
        return "convert-gpu-to-rocdl" + spelled(
            chipset=self.target.chip.name,
            runtime="HIP",
            index_bitwidth=self.index_bitwidth,
            use_bare_ptr_memref_call_conv=self.kernel_bare_ptr_calling_convention,
        )

    def tune(self, module: ir.Operation) -> None:
        for feature in self._ignored_features():
            warnings.warn(
                f"feature '{feature}' is ignored, since LLVM {TOOLCHAIN.llvm_version} does not "
                f"take it; the code runs with {feature[1:]} on or off",
                stacklevel=1,
            )
        if self.opt_level == 0:
            optimise_if_needed(module)
        hoist_array_copies(module)
        make_allocations_private(module)
        protect_symbols(module)
        keeps_hint = self.nontemporal_loads
        if not (self.target.chip.nontemporal_loads if keeps_hint is None else keeps_hint):
            drop_nontemporal_loads(module)
        set_scopes(module, is_device_local=self.hardware_atomics)
        if not is_rdna(self.target) and not TOOLCHAIN.has_late_waits:
            spell_out_releases(module)
        for kernel in kernels_in(module):
            self._tune_kernel(kernel)

    def _tune_kernel(self, kernel: ir.Operation) -> None:
        attributes = kernel.attributes
        promises = list(attributes["passthrough"]) if "passthrough" in attributes else []
        promises.append(ir.StringAttr.get("amdgpu-no-implicitarg-ptr"))  # No hidden arguments.
        if self.hardware_atomics and not TOOLCHAIN.hardware_atomic_attributes:
            promises.append(ir.Attribute.parse('["amdgpu-unsafe-fp-atomics", "true"]'))
        attributes["passthrough"] = ir.ArrayAttr.get(promises)
        limits = ("flat_work_group_size", "max_flat_work_group_size", "reqd_work_group_size")
        if not any(f"rocdl.{limit}" in attributes for limit in limits):
            attributes[f"rocdl.{limits[0]}"] = ir.StringAttr.get(f"1,{MAX_BLOCK_SIZE}")

    def write_binaries(self) -> Step:
        chip, format = self.target.chip, self.binary_format
        if chip.generation == _RDNA_4 and not TOOLCHAIN.has_late_waits and format != "llvm":
            machine = f"-triple={self.triple}", f"-mcpu={chip.name}", f"-mattr={self._features()}"
            return ModuleStage(partial(write_with_alu_waits, format, self._lld(), machine))
        if format in ("bin", "fatbin"):
            return ModuleStage(partial(write_code_objects, format, self._lld()))
        return super().write_binaries()
