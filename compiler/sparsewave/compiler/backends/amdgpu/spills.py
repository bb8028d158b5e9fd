"""Warns of kernels that spill vector registers, which makes them slow."""

import re
import warnings

from sparsewave.bundle.code_object import read_code_object

_METADATA = re.compile(r"\.symbol:\s+'?(\S+)\.kd\b.*?\.vgpr_spill_count:\s+(\d+)", re.DOTALL)


def warn_of_spills(code: bytes, format: str) -> None:
    """Warns of each kernel that spills.

    `code` is a code object, or assembly if `format` is `isa`.
    """
    if format == "isa":
        counts = {name: int(count) for name, count in _METADATA.findall(code.decode())}
    else:
        kernels = read_code_object(code).kernels
        counts = {name: kernel.spilled_registers for name, kernel in kernels.items()}
    for name, count in counts.items():
        if count:
            warnings.warn(
                f"kernel '{name}' spills {count} vector registers, which makes it slow; "
                "a smaller tile or block size needs fewer",
                stacklevel=1,
            )
