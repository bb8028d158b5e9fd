"""The device code in a program: which chip it is for, and where its kernels take arguments."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from sparsewave.bundle.chips import Chip, Vendor, find_chip
from sparsewave.bundle.code_object import read_code_object
from sparsewave.bundle.errors import InputError

_PTX_TARGET = re.compile(r"^\.target\s+(sm_\d+)", re.MULTILINE)
_PTX_PARAMETER = re.compile(
    r"\.param\s+(?:\.align\s+(?P<alignment>\d+)\s+)?\.[a-z]+(?P<bits>\d+)[^,\[]*(?:\[(?P<count>\d+))?"
)


class ArgumentSlot(NamedTuple):
    offset: int
    size: int
    may_point: bool
    """PTX does not tell a pointer from another 64-bit value."""


class KernelLayout(NamedTuple):
    slots: list[ArgumentSlot]
    size: int


@dataclass(frozen=True)
class Binary:
    """A linked AMD code object, or PTX."""

    code: bytes
    chip: Chip

    @staticmethod
    def read(code: bytes) -> "Binary":
        if code.startswith(b"\x7fELF"):
            return Binary(code, find_chip(read_code_object(code).chip))
        if target := _PTX_TARGET.search(code.decode(errors="replace")):
            return Binary(code.rstrip(b"\0"), find_chip(target[1]))
        raise InputError(
            "it is neither an AMD code object nor PTX; leave binary-format at its default"
        )

    def runs_on(self, chip: Chip) -> bool:
        """The driver compiles PTX for whatever chip it has, or says why not."""
        return self.chip == chip or self.chip.vendor is chip.vendor is Vendor.NVIDIA

    def layout(self, kernel: str) -> KernelLayout:
        if self.chip.vendor is Vendor.NVIDIA:
            return _ptx_layout(self.code.decode(errors="replace"), kernel)
        info = read_code_object(self.code).kernel(kernel)
        arguments = (argument for argument in info.arguments if not argument.hidden)
        slots = [ArgumentSlot(a.offset, a.size, a.kind == "global_buffer") for a in arguments]
        return KernelLayout(slots, info.kernarg_size)


def _ptx_layout(ptx: str, kernel: str) -> KernelLayout:
    entry = re.search(rf"\.entry\s+{re.escape(kernel)}\s*\(([^)]*)\)", ptx)
    if entry is None:
        raise InputError(f"the PTX has no kernel '{kernel}'")
    slots, end = [], 0
    for parameter in _PTX_PARAMETER.finditer(entry[1]):
        width = int(parameter["bits"]) // 8
        offset = end + -end % int(parameter["alignment"] or width)
        size = width * int(parameter["count"] or 1)
        slots.append(ArgumentSlot(offset, size, size == 8))
        end = offset + size
    return KernelLayout(slots, end)
