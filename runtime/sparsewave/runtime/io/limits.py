"""How much a file may ask of the reader. Each limit stands far above real use."""

import contextlib
import os
import resource
from pathlib import Path

from sparsewave.bundle.errors import InputError

MIB = 2**20

MAX_DIMENSION = 2**31 - 1
MAX_LINE_LENGTH = MIB
MAX_HEADER_LINES = 100_000
MAX_ARCHIVE_MEMBERS = 1000
MAX_OTHER_ARCHIVE_BYTES = 128 * MIB
"""Of an archive's unpacked contents, what may stand before the matrix."""

_SPARE_TEXT = 8 * MIB
_TEXT_PER_ENTRY = 256


def text_allowance(entries: int) -> int:
    """The most characters that it may take to list `entries`, comments and blanks included."""
    return _SPARE_TEXT + _TEXT_PER_ENTRY * entries


def check_size(rows: int, columns: int, entries: int) -> None:
    size = f"the matrix is {rows:,} x {columns:,} with {entries:,} entries"
    if max(rows, columns) > MAX_DIMENSION:
        raise InputError(f"{size}, past the limit of {MAX_DIMENSION:,} rows or columns")
    needed, limit = memory_needed(rows, columns, entries), memory_limit()
    if needed > limit:
        raise InputError(
            f"{size}, which needs about {needed / 2**30:,.1f} GiB of memory; "
            f"the limit is {limit / 2**30:.1f} GiB"
        )


def memory_needed(rows: int, columns: int, entries: int) -> int:
    """About the peak, in bytes, of reading such a matrix and multiplying a vector by it."""
    return 64 * (entries + rows) + 16 * columns


def memory_limit() -> int:
    """The least of the machine's memory, the container's and the process's address space."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    with contextlib.suppress(OSError, ValueError):  # No container, or one that says "max".
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
