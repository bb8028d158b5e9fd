"""Why a candidate is not worth measuring. A spill in the inner loop costs more than it can gain."""

from sparsewave.bundle.chips import Target
from sparsewave.runtime.devices import Device
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.tuning.candidates import Candidate

_SIMDS_A_BLOCK = 4
"""A block's waves are spread over this many register files, on every chip in the table."""
_BOOKKEEPING_REGISTERS = 16
"""Addresses and counters, which no kernel does without."""


def register_budget(target: Target, block_size: int) -> int:
    """Returns the most that a lane can have, if a whole block is to be resident."""
    chip = target.chip
    waves = -(-block_size // (target.wave_size * _SIMDS_A_BLOCK))
    share = chip.registers_per_lane * chip.wave_sizes[0] // (target.wave_size * waves)
    return min(share, chip.addressable_registers)


def will_not_fit(candidate: Candidate, target: Target) -> str | None:
    """Returns a reason that is known before anything is planned or compiled, if there is one."""
    needed = candidate.registers + _BOOKKEEPING_REGISTERS
    budget = register_budget(target, candidate.schedule.block_size)
    return f"needs about {needed} registers, and a lane has {budget}" if needed > budget else None


def spills(plan: Plan, device: Device, kernels: KernelSource) -> str | None:
    """Returns a reason from the loaded kernels, since NVIDIA's driver assigns the registers."""
    compiled = (kernel for step in plan.steps for kernel in kernels.program(step.request).kernels)
    scratch = max(device.load_kernel(kernel).resources.scratch_bytes for kernel in compiled)
    return f"spills {scratch} bytes a lane" if scratch else None
