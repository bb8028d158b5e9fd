"""Makes a pattern of a caller's indices. Kernels copy, check and sort them, wherever they were."""

from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn, SupportsIndex

import numpy as np

from sparsewave.bundle.elements import dtype_of, element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.indices import Survey, offsets_of, rows_of
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices import structure
from sparsewave.runtime.matrices.values import VALUE_TYPES, checked_values
from sparsewave.runtime.patterns.given_order import Given, GivenOrder
from sparsewave.runtime.patterns.pattern import Pattern, Role

_TAKE_INDICES = Routine(
    "take_indices", given="K[:]", limit="index", indices="I[:]", faults="i32[:]"
)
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
        if given.dtype.name in VALUE_TYPES and len(given.shape) == 1 and given.is_contiguous:
            return given
        given = given.to_numpy()
    return checked_values("values", given)


def pattern_of(setup: Setup, entries: GivenEntries, role: Role = Role.MATRIX) -> Pattern:
    """Returns the entries in CSR, sorted unless nothing is planned. Only a matrix merges any."""
    shape, nnz, faults = entries.shape, entries.nnz, setup.zeros(1, "i32")
    index = role.index_type(shape, nnz)
    rows, columns = (
        _taken(setup, indices, nnz + 1 if indices.are_offsets else count, index, faults)
        for indices, count in zip(entries[:2], shape, strict=True)
    )
    if setup.read(faults) != [0]:
        entries.name_fault()

    if entries.rows.are_offsets or entries.columns.are_offsets:
        offsets, listed = (rows, columns) if entries.rows.are_offsets else (columns, rows)
        if (survey := Survey.of(setup, offsets, listed)).faults:
            entries.name_fault()
        if offsets is rows and (not survey.disorder or role is Role.UNPLANNED_GRAPH):
            return Pattern.of_csr(setup, rows, columns, shape, role, survey=survey)
        expanded = rows_of(setup, offsets, nnz)
        rows, columns = (expanded, columns) if offsets is rows else (rows, expanded)
    return _sorted(setup, rows, columns, shape, role)


def _taken(
    setup: Setup, given: GivenIndices, limit: int, index: str, faults: DeviceArray
) -> DeviceArray:
    """Returns a copy in the type `index`. An array from the host is copied only once."""
    source = array = given.array
    if not isinstance(array, DeviceArray):
        is_narrow = np.can_cast(array.dtype, np.int32)
        source = setup.upload(array.astype(np.int32 if is_narrow else np.int64, copy=False))
    is_copy = source is not array and source.dtype == dtype_of(index)
    indices = source if is_copy else setup.empty(source.shape[0], index)
    setup.run(_TAKE_INDICES, given=source, limit=limit, indices=indices, faults=faults)
    return indices


def _sorted(
    setup: Setup, rows: DeviceArray, columns: DeviceArray, shape: tuple[int, int], role: Role
) -> Pattern:
    """Sorts by column and then, stably, by row, so that no key needs the bits of both."""
    index, (nnz,) = element_of(rows.dtype), rows.shape
    columns, by_column = setup.sort(columns, shape[1], index)
    rows, by_row = setup.sort(setup.gather(rows, by_column), shape[0], index)
    columns, order = setup.gather(columns, by_row), setup.gather(by_column, by_row)
    offsets, given = offsets_of(setup, rows, shape[0]), GivenOrder(nnz, nnz, order)
    survey = Survey.of(setup, offsets, columns)
    if not survey.disorder or role is not Role.MATRIX:
        return Pattern.of_csr(setup, offsets, columns, shape, role, given, survey)

    places = setup.counts(nnz, index)
    setup.run(_MARK_RUNS, rows=rows, columns=columns, counts=places)
    count = setup.total(places)
    runs = offsets_of(setup, places, count)
    offsets, columns = setup.gather(places, offsets), setup.gather(columns, runs.head(count))
    return Pattern.of_csr(setup, offsets, columns, shape, role, GivenOrder(nnz, count, order, runs))
