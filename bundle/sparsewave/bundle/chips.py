"""The chip table: the only place that knows one GPU from another."""

import enum
from dataclasses import dataclass, replace

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.matrix_units import MFMA, MMA_SYNC, WMMA_RDNA_3, WMMA_RDNA_4, MatrixUnit

KIB = 1024
MAX_BLOCK_SIZE = 1024
PORTABLE_CHIP, SUBGROUP_CHIP = "spirv", "spirv-subgroups"


class Vendor(enum.Enum):
    AMD = "AMD"
    NVIDIA = "NVIDIA"
    KHRONOS = "Khronos"
    """Khronos makes no chips, and stands for any OpenCL device that takes SPIR-V."""


@dataclass(frozen=True)
class Chip:
    """One GPU architecture. Register figures are for its own wave size."""

    name: str
    vendor: Vendor
    generation: int
    """The major number of the instruction set: 9 for CDNA, 10 to 12 for RDNA."""
    wave_sizes: tuple[int, ...]
    """The wave sizes that it supports, with its default first."""
    registers_per_lane: int
    register_granule: int
    waves_per_simd: int
    lds_bytes: int
    atomic_add: frozenset[str]
    """The float types that it adds atomically in one instruction."""
    addressable_registers: int = 256
    has_shuffles: bool = True
    """Whether it has shuffles. If not, lanes trade values through workgroup memory."""
    is_emulated: bool = False
    least_llvm: int = 19
    """The oldest version of LLVM, among those that SparseWave works with, that knows the chip."""
    compute_units: int = 64
    """A typical count for its cards, by which planners judge whether a matrix can fill one."""
    matrix_unit: MatrixUnit | None = None
    flushes_matrix_operands: bool = False
    """Whether the unit takes 16-bit subnormals as zeros. In f16 those reach up to 6e-5."""
    # These three are the defaults of the AMD pipeline's options of the same names. They follow
    # AMD's documents, not measurements, so `tunable_options` offers each one's opposite.
    nontemporal_loads: bool = True
    """Whether loads keep the nontemporal hint. On RDNA 3 it also bypasses the Infinity Cache."""
    chiplets: int = 1
    """How many dies, each with its own L2 cache, are dealt a grid's blocks in turn."""
    late_acquire: bool = False
    """Whether only the last arrival at a split row's counter invalidates the caches."""

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True)
class Target:
    """A chip and a wave size, for which a kernel is compiled."""

    chip: Chip
    wave_size: int

    @staticmethod
    def of(name: str, wave_size: int | None = None) -> "Target":
        chip = find_chip(name)
        if wave_size is not None and wave_size not in chip.wave_sizes:
            sizes = " or ".join(map(str, chip.wave_sizes))
            raise InputError(f"{chip.name} has waves of {sizes} lanes, not {wave_size}")
        return Target(chip, wave_size or chip.wave_sizes[0])

    @property
    def matrix_unit(self) -> MatrixUnit | None:
        """Returns the chip's matrix unit, if kernels can use it at this wave size."""
        unit = self.chip.matrix_unit
        return unit if unit and unit.wave_size == self.wave_size else None

    def __str__(self) -> str:
        return f"{self.chip.name} wave{self.wave_size}"


_F32 = frozenset({"f32"})
_F32_AND_F64 = frozenset({"f32", "f64"})


def _cdna(name: str, lds_bytes: int = 64 * KIB, chiplets: int = 1) -> Chip:
    chip = Chip(name, Vendor.AMD, 9, (64,), 512, 8, 8, lds_bytes, _F32_AND_F64, matrix_unit=MFMA)
    return replace(
        chip, compute_units=256, is_emulated=True, chiplets=chiplets, late_acquire=chiplets > 1
    )


def _vega(name: str) -> Chip:
    """Describes a Vega chip. The first CDNA chip counts as one, so its MFMA goes unused."""
    return Chip(name, Vendor.AMD, 9, (64,), 256, 4, 10, 64 * KIB, frozenset())


def _rdna(name: str, generation: int, registers: int, atomic_add: frozenset[str] = _F32) -> Chip:
    granule = registers // 64
    chip = Chip(
        name, Vendor.AMD, generation, (32, 64), registers, granule, 16, 64 * KIB, atomic_add
    )
    unit = {11: WMMA_RDNA_3, 12: WMMA_RDNA_4}.get(generation)
    return replace(chip, is_emulated=True, nontemporal_loads=generation != 11, matrix_unit=unit)


def _rdna_1(name: str) -> Chip:
    return Chip(name, Vendor.AMD, 10, (32, 64), 1024, 8, 20, 64 * KIB, frozenset())


def _nvidia(name: str, generation: int, waves: int) -> Chip:
    chip = Chip(name, Vendor.NVIDIA, generation, (32,), 512, 8, waves, 48 * KIB, _F32_AND_F64, 255)
    return replace(chip, compute_units=128, matrix_unit=MMA_SYNC)


def _opencl(name: str, has_shuffles: bool) -> Chip:
    """Describes an OpenCL device with the least local memory allowed, and nominal registers."""
    return Chip(
        name, Vendor.KHRONOS, 0, (32,), 512, 8, 8, 32 * KIB, frozenset(), has_shuffles=has_shuffles
    )


CHIPS = {
    chip.name: chip
    for chip in (
        *map(_vega, ("gfx900", "gfx906", "gfx908", "gfx90c")),
        replace(_cdna("gfx90a"), flushes_matrix_operands=True),
        _cdna("gfx942", chiplets=8),
        replace(_cdna("gfx950", lds_bytes=160 * KIB, chiplets=8), least_llvm=20),
        *map(_rdna_1, ("gfx1010", "gfx1011", "gfx1012")),
        *(_rdna(f"gfx103{model}", 10, 1024, atomic_add=frozenset()) for model in range(7)),
        *(_rdna(name, 11, 1536) for name in ("gfx1100", "gfx1101", "gfx1151")),
        *(_rdna(name, 11, 1024) for name in ("gfx1102", "gfx1103", "gfx1150", "gfx1152")),
        replace(_rdna("gfx1153", 11, 1024), least_llvm=20),
        *(_rdna(name, 12, 1536) for name in ("gfx1200", "gfx1201")),
        _nvidia("sm_80", 8, waves=16),
        _nvidia("sm_86", 8, waves=12),
        _nvidia("sm_89", 8, waves=12),
        _nvidia("sm_90", 9, waves=16),
        _opencl(PORTABLE_CHIP, has_shuffles=False),
        _opencl(SUBGROUP_CHIP, has_shuffles=True),
    )
}


def find_chip(name: str) -> Chip:
    """Looks a chip up, ignoring the feature suffixes of names like `gfx90a:sramecc+:xnack-`."""
    chip = CHIPS.get(name.partition(":")[0])
    if chip is None:
        raise InputError(f"unknown chip '{name}'; the known ones are {', '.join(sorted(CHIPS))}")
    return chip


def tunable_options(target: Target) -> list[dict[str, int | bool]]:
    """Returns the pipeline options that a tuner should add to a request, one set at a time.

    The first set is empty, and stands for the chip's defaults. Each other flips one of them.
    """
    chip = target.chip
    if chip.vendor is not Vendor.AMD:
        return [{}]
    return [
        {},
        {"nontemporal-loads": not chip.nontemporal_loads},
        {"late-acquire": not chip.late_acquire},
        *([{"chiplets": 1}] if chip.chiplets > 1 else []),
    ]
