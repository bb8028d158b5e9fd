"""The plan that row windows make of a structure."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparsewave.bundle.chips import Chip, Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats.windows import TILE, WindowKernel, staged_size
from sparsewave.bundle.matrix_units import SIDE, WMMA_RDNA_3, WMMA_RDNA_4, MatrixUnit
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats import windows
from sparsewave.runtime.formats.products import accesses_by_entry, products_of
from sparsewave.runtime.formats.schedule import REGISTER_BYTES, Schedule, Settings, settings_of
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload

NAME = "row windows"
_WORDS_AN_ACCESS = 3
"""An address and an element."""
_SPARE_REGISTERS, _SPARE_FOR_A_FURTHER_PRODUCT = 63, 12
"""For addresses, masks and the terms' own values. With fewer, some built-in operations spill."""


@dataclass(frozen=True)
class WindowSchedule(Schedule):
    unit: MatrixUnit
    kernel: WindowKernel
    capacity: int
    """The most tiles that one block takes."""

    @property
    def block_size(self) -> int:
        return self.kernel.block_size(self.unit)

    def settings(self) -> Settings:
        """Segments have a `chunk` too, but a shorter one, so no record takes one for the other."""
        return settings_of(self.kernel, chunk=TILE, capacity=self.capacity)

    def registers(self, workload: Workload) -> int:
        """A lane holds its totals, a tile's products and operands, and its share of the next."""
        unit, kernel, computation = self.unit, self.kernel, workload.computation
        dots, rows = products_of(computation) or (0, 0)
        accesses = accesses_by_entry(computation) - windows.has_slot_values(workload)
        if computation.kind is not Kind.MAP:  # A map finishes one slot at a time.
            accesses *= _WORDS_AN_ACCESS
        words = rows * kernel.panel + (dots + accesses) * TILE
        # The weights take registers where lanes exchange them, or they come from dot products.
        words += rows * max(TILE * unit.holds_whole_rows, dots * TILE // 2)
        # Compiled maps take more registers for their operands than reductions do.
        in_flight = kernel.depth if computation.kind is Kind.MAP else kernel.depth // 2
        operands = dots * kernel.depth + max(kernel.panel, in_flight)
        gathered = dots * kernel.depth + rows * kernel.panel
        if dots and kernel.panel == kernel.depth:  # An array in several products is loaded once.
            gathered = len(workload.gathered_arrays) * kernel.depth
        ahead = TILE * gathered // self.block_size
        ahead *= 2 if workload.is_column_major else 1  # Each element then takes a register.
        elements = unit.rows * unit.operand_run * operands // SIDE + ahead
        return (
            kernel.strips * unit.rows * words // unit.parts
            + elements * workload.itemsize // REGISTER_BYTES
        )

    def fits(self, workload: Workload, chip: Chip) -> bool:
        needed = self.registers(workload) + _SPARE_REGISTERS
        if self.unit in (WMMA_RDNA_3, WMMA_RDNA_4):
            # LLVM takes more registers than NVIDIA's assembler, and only CDNA has a second file.
            dots, rows = products_of(workload.computation) or (0, 0)
            totals = self.kernel.strips * rows * self.kernel.panel // self.unit.parts
            needed += totals // 4 + max(dots + rows - 2, 0) * _SPARE_FOR_A_FURTHER_PRODUCT
        return needed <= chip.addressable_registers and self.lds_bytes(workload) < chip.lds_bytes

    def lds_bytes(self, workload: Workload) -> int:
        dots, rows = products_of(workload.computation) or (0, 0)
        elements = dots * staged_size(self.kernel.depth) + rows * staged_size(self.kernel.panel)
        return elements * workload.itemsize

    def plan(self, workload: Workload, structure: Structure) -> Plan:
        [request], kernel = self.requests(workload, structure.target), self.kernel
        lanes = workload.panels(kernel.panel) * self.block_size
        rows = kernel.strips * self.unit.rows
        words = rows * workload.computation.words(kernel.panel // self.unit.parts)
        values = windows.has_slot_values(workload), kernel.packed
        layout = windows.WindowLayout(kernel.height, self.capacity, *values)
        return windows.plan(NAME, request, layout, structure, lanes, words)

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        yield self.kernel.request(workload.computation, workload.types, target, self.unit)
