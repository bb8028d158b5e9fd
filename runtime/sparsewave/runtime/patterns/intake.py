"""Makes a pattern of a caller's indices. Kernels copy, check and sort them, wherever they were."""

from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn, SupportsIndex

import numpy as np

from sparsewave.bundle.elements import dtype_of, element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.coordinates import SortedEntries, sort_entries
from sparsewave.runtime.execution.indices import offsets_of, rows_of, take_csr
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices import structure
from sparsewave.runtime.matrices.values import VALUE_TYPES, checked_values
from sparsewave.runtime.patterns.given_order import Given, GivenOrder
from sparsewave.runtime.patterns.pattern import Pattern, Role

_MARK_RUNS = Routine("mark_runs", rows="I[:]", columns="I[:]", counts="I[:]")

_INDICES = (dtype_of("i32"), dtype_of("i64"))


class GivenIndices(NamedTuple):
    """The entries' rows or columns, as a caller gave them."""

    name: str
    array: Any
    axis: str
    """What an index counts, for errors: a row, a column or a node."""
    are_offsets: bool = False

    @staticmethod
    def of_csr(offsets: Any, columns: Any) -> tuple["GivenIndices", "GivenIndices"]:
        rows = GivenIndices("row_offsets", offsets, "row", are_offsets=True)
        return rows, GivenIndices("column_indices", columns, "column")

    @staticmethod
    def of_coordinates(rows: Any, columns: Any) -> tuple["GivenIndices", "GivenIndices"]:
        return GivenIndices("row_indices", rows, "row"), GivenIndices(
            "column_indices", columns, "column"
        )

    def readable(self) -> "GivenIndices":
        """Returns these as a contiguous vector of 32 or 64 bits, or as one on the host."""
        array = self.array
        if isinstance(array, DeviceArray):
            if array.dtype in _INDICES and len(array.shape) == 1 and array.is_contiguous:
                return self
            array = array.to_numpy()
        return self._replace(array=structure.checked_integers(self.name, array))

    def check_on_host(self, count: int, nnz: int) -> None:
        host = self.array.to_numpy() if isinstance(self.array, DeviceArray) else self.array
        if self.are_offsets:
            structure.checked_offsets(self.name, host, count, self.axis, nnz)
        else:
            structure.checked_indices(self.name, host, count, self.axis)


class GivenEntries(NamedTuple):
    """Entries in CSR, CSC or COO: at most one of the two has offsets."""

    rows: GivenIndices
    columns: GivenIndices
    shape: tuple[int, int]

    @staticmethod
    def of(
        rows: GivenIndices, columns: GivenIndices, shape: Iterable[SupportsIndex]
    ) -> "GivenEntries":
        """Checks all that needs no look at the elements."""
        entries = GivenEntries(rows.readable(), columns.readable(), structure.checked_shape(shape))
        structure.check_row_count(entries.shape)
        structure.check_same_length(**entries.listed)
        for indices, count in zip(entries[:2], entries.shape, strict=True):
            if indices.are_offsets and indices.array.shape[0] != count + 1:
                entries.name_fault()
        return entries

    @property
    def listed(self) -> dict[str, Given]:
        """The arrays that have an element for each entry, by name."""
        return {each.name: each.array for each in self[:2] if not each.are_offsets}

    @property
    def nnz(self) -> int:
        return int(next(iter(self.listed.values())).shape[0])

    def check_on_host(self) -> None:
        both = zip((self.rows, self.columns), self.shape, strict=True)
        for indices, count in sorted(both, key=lambda pair: pair[0].are_offsets):
            indices.check_on_host(count, self.nnz)

    def name_fault(self) -> NoReturn:
        """Bad input is rare, so it is worth a copy to the host, whose checks say what is wrong."""
        self.check_on_host()
        raise InputError(
            f"{self.rows.name} or {self.columns.name} changed while they were being checked"
        )


def readable_values(given: Any) -> Given:
    """Returns a contiguous vector of floats on a device, or else real numbers on the host."""
    if isinstance(given, DeviceArray):
        if given.dtype in VALUE_TYPES.values() and len(given.shape) == 1 and given.is_contiguous:
            return given
        given = given.to_numpy()
    return checked_values("values", given)


def pattern_of(setup: Setup, entries: GivenEntries, role: Role = Role.MATRIX) -> Pattern:
    """Returns the entries in CSR, sorted unless nothing is planned. Only a matrix merges any."""
    shape, nnz = entries.shape, entries.nnz
    index, is_csc = role.index_type(shape, nnz), entries.columns.are_offsets
    rows, columns = (_on_device(setup, each.array) for each in entries[:2])
    if entries.rows.are_offsets or is_csc:
        given = (columns, rows) if is_csc else (rows, columns)
        offsets, listed = copies = [_own(setup, each, entries, index) for each in given]
        if (survey := take_csr(setup, given, shape[not is_csc], copies)).faults:
            entries.name_fault()
        if not is_csc and (not survey.descents or role is Role.UNPLANNED_GRAPH):
            return Pattern.of_csr(setup, offsets, listed, shape, role, survey=survey)
        expanded = rows_of(setup, offsets, nnz)
        rows, columns = (listed, expanded) if is_csc else (expanded, listed)
    if (csr := sort_entries(setup, rows, columns, shape, index, is_csc)) is None:
        entries.name_fault()
    if csr.survey.descents and role is Role.MATRIX:
        return _merged(setup, csr, shape)
    order = GivenOrder(nnz, nnz, csr.order)
    return Pattern.of_csr(setup, csr.offsets, csr.columns, shape, role, order, csr.survey)


def _on_device(setup: Setup, array: Given) -> DeviceArray:
    if isinstance(array, DeviceArray):
        return array
    is_narrow = np.can_cast(array.dtype, np.int32)
    return setup.upload(array.astype(np.int32 if is_narrow else np.int64, copy=False))


def _own(setup: Setup, array: DeviceArray, entries: GivenEntries, index: str) -> DeviceArray:
    """Returns the array that a pattern keeps. One that came from the host is not copied again."""
    is_callers = array is entries.rows.array or array is entries.columns.array
    is_fit = not is_callers and array.dtype == dtype_of(index)
    return array if is_fit else setup.empty(array.shape[0], index)


def _merged(setup: Setup, csr: SortedEntries, shape: tuple[int, int]) -> Pattern:
    """Returns the pattern with one entry for each run of duplicates."""
    (nnz,), index = csr.columns.shape, element_of(csr.columns.dtype)
    places, rows = setup.counts(nnz, index), rows_of(setup, csr.offsets, nnz)
    setup.run(_MARK_RUNS, rows=rows, columns=csr.columns, counts=places)
    count = setup.total(places)
    runs = offsets_of(setup, places, count)
    offsets, columns = (
        setup.gather(places, csr.offsets),
        setup.gather(csr.columns, runs.head(count)),
    )
    return Pattern.of_csr(
        setup, offsets, columns, shape, given_order=GivenOrder(nnz, count, csr.order, runs)
    )
