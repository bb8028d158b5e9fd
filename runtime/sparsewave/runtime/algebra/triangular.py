"""Triangular solves and ILU(0). A pattern's triangle is analysed once, into a level schedule."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.levels import VERSION, WIDTHS
from sparsewave.runtime.algebra.entrywise import converted, type_of, values_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution import dense, parts
from sparsewave.runtime.execution.plan import Scratch
from sparsewave.runtime.execution.queues import Queue, queue_of
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.workspaces import OwnWorkspaces
from sparsewave.runtime.patterns.matrix import Matrix, Parts
from sparsewave.runtime.patterns.pattern import Pattern


def _forms(name: str, numbers: str, *others: str) -> dict[str, Routine]:
    """Returns a routine's real and complex forms, by the kind of the `numbers`' type."""
    axes = {"f": "[:]", "c": "[:,:]"}
    return {
        kind: Routine(name, f"{numbers}: V{axes[kind]}", *others, version=VERSION) for kind in axes
    }


_PATTERN = "offsets columns diagonals: I[:]"
_ROWS = "tasks: i64[:]", "rows begins ends: I[:]"
_SCHEDULE = *_ROWS, "waves: index", "counter: i64[:]"
_FIND_DIAGONALS = Routine("find_diagonals", _PATTERN)
_FIND_LEVELS = Routine(
    "find_levels", _PATTERN, "counter keys: i64[:]", upper="index", version=VERSION
)
_COUNT_TASKS = Routine("count_tasks", "keys counts: i64[:]", version=VERSION)
_LIST_TASKS = Routine(
    "list_tasks", _PATTERN, *_ROWS, "keys tasks_before: i64[:]", upper="index", version=VERSION
)
_CHECK = _forms("check_triangle", "values", _PATTERN, "upper: index", "first_rows: i64[:]")
_SUBSTITUTE = _forms(
    "substitute", "values b x", *_SCHEDULE, "columns: I[:]", "upper unit sides: index"
)
_FACTOR = _forms("factor_incompletely", "values factors", *_SCHEDULE, _PATTERN)

_LEVELS_AHEAD = 16
"""Waves are launched for this many levels of the mean size. More would only poll."""
_MOST_WAVES = 8192


class SingularError(InputError, np.linalg.LinAlgError):
    """A pivot is zero or missing."""


class _Faults(NamedTuple):
    """The first row that has each fault, or -1."""

    no_pivot: int
    zero_pivot: int
    other_side: int


class LevelSchedule:
    """One triangle of a square, canonical pattern. It does not keep the pattern alive."""

    def __init__(self, pattern: Pattern, is_upper: bool) -> None:
        setup, index, (size, _) = pattern.setup, pattern.index, pattern.outline.shape
        self._setup, self._upper, self._size = setup, int(is_upper), size
        self._counters = OwnWorkspaces(setup, {"counter": Scratch("i64", (1,))})
        self._pattern = {name: pattern.array(name) for name in ("offsets", "columns")}
        self._pattern["diagonals"] = setup.empty(size, index)
        setup.run(_FIND_DIAGONALS, **self._pattern)
        triangle, keys = {**self._pattern, "upper": self._upper}, setup.empty(size)
        setup.run(_FIND_LEVELS, **triangle, counter=setup.zeros(1), keys=keys)
        sorted_keys, rows = setup.sort(keys, size * WIDTHS, index)
        setup.run(_COUNT_TASKS, keys=sorted_keys, counts=(counts := setup.counts(size)))
        tasks = setup.total(counts)
        begins, ends = setup.empty(size, index), setup.empty(size, index)
        self._rows = {"tasks": setup.empty(tasks + 1), "rows": rows, "begins": begins, "ends": ends}
        setup.run(_LIST_TASKS, **triangle, **self._rows, keys=sorted_keys, tasks_before=counts)
        levels = max(setup.read(sorted_keys, -1), default=0) // WIDTHS + 1
        self._waves = -(-_LEVELS_AHEAD * tasks // levels)

    @staticmethod
    def of(pattern: Pattern, is_upper: bool) -> "LevelSchedule":
        known = _schedules.setdefault(pattern, {})
        return known.get(is_upper) or known.setdefault(is_upper, LevelSchedule(pattern, is_upper))

    def solve(
        self, values: DeviceArray, is_unit: bool, b: DeviceArray, x: DeviceArray, stream: int
    ) -> None:
        """Enqueues the solve. `b` and `x` are contiguous, apart, and of the values' precision."""
        if values.dtype.kind != "c":  # Each part of a complex b is then a right-hand side.
            b, x = b.as_real(), x.as_real()
        if count := x.nbytes // x.dtype.itemsize:
            queue, sides = queue_of(self._setup.device, stream), count // self._size
            operands = dict(
                **self._operands(queue, sides),
                columns=self._pattern["columns"],
                values=values.as_real(),
                upper=self._upper,
                unit=int(is_unit),
                sides=sides,
                b=b.reshaped((count,)).as_real(),
                x=x.reshaped((count,)).as_real(),
            )
            _SUBSTITUTE[values.dtype.kind].launch(queue, self._setup.kernels, operands)

    def factor(self, values: DeviceArray) -> DeviceArray:
        """Returns both ILU(0) factors in one array. The schedule must be the lower triangle's."""
        setup = self._setup
        if (row := self.faults(values).no_pivot) >= 0:
            raise SingularError(f"ilu0 needs every diagonal entry, but row {row} stores none")
        work, factors = (setup.allocate(values.layout) for _ in range(2))
        if self._size:
            dense.copy(setup.kernels, values, work, setup.stream)
            schedule = self._operands(queue_of(setup.device, setup.stream))
            numbers = {"values": work.as_real(), "factors": factors.as_real()}
            setup.run(_FACTOR[values.dtype.kind], **schedule, **self._pattern, **numbers)
        if (row := self.faults(factors).zero_pivot) >= 0:
            raise SingularError(f"ilu0 breaks down: the pivot of row {row} is zero")
        return factors

    def faults(self, values: DeviceArray) -> _Faults:
        setup = self._setup
        first_rows = setup.upload(np.full(len(_Faults._fields), -1, np.int64))
        triangle = {**self._pattern, "values": values.as_real(), "upper": self._upper}
        setup.run(_CHECK[values.dtype.kind], **triangle, first_rows=first_rows)
        return _Faults(*setup.read(first_rows))

    def _operands(self, queue: Queue, sides: int = 1) -> dict[str, Any]:
        waves = min(self._waves * sides, _MOST_WAVES)
        return {**self._rows, **self._counters(queue), "waves": waves}


_schedules: weakref.WeakKeyDictionary[Pattern, dict[bool, LevelSchedule]]
_schedules = weakref.WeakKeyDictionary()
_ByLastPart = weakref.WeakKeyDictionary[Matrix, dict[bool, tuple[DeviceArray, _Faults]]]
_triangles: weakref.WeakKeyDictionary[Matrix, _ByLastPart] = weakref.WeakKeyDictionary()
"""Each checked triangle's values in one array, and its faults.

The keys are the matrix's real part, its imaginary part or else the real one again, and `is_upper`.
"""


def checked_square(A: Parts, purpose: str) -> Parts:
    """Returns the matrix in canonical form, if it is square and precise enough to solve with."""
    shape, dtype = A[0].shape, A[0].dtype
    if shape[0] != shape[1]:
        raise InputError(f"{purpose} needs a square matrix, but A has shape {shape}")
    if dtype.itemsize < 4:
        raise InputError(f"{purpose} needs float32 or a wider type, but A has {dtype}")
    return converted(A, type_of(A))


def joined_values(A: Parts) -> DeviceArray:
    return parts.joined(A[0].pattern.setup, values_of(A))


def checked_triangle(A: Parts, is_upper: bool, is_unit: bool) -> tuple[LevelSchedule, DeviceArray]:
    """Returns a canonical matrix's schedule and values, if it is a nonsingular triangle."""
    schedule = LevelSchedule.of(A[0].pattern, is_upper)
    known = _triangles.setdefault(A[0], weakref.WeakKeyDictionary()).setdefault(A[-1], {})
    if is_upper not in known:
        known[is_upper] = (values := joined_values(A)), schedule.faults(values)
    values, (no_pivot, zero_pivot, other_side) = known[is_upper]
    if other_side >= 0:
        kind, side = ("upper", "below") if is_upper else ("lower", "above")
        raise InputError(
            f"lower={not is_upper} says that A is {kind} triangular, "
            f"but row {other_side} has an entry {side} the diagonal"
        )
    if no_pivot >= 0 and not is_unit:
        raise SingularError(f"A is singular: row {no_pivot} stores no diagonal entry")
    if zero_pivot >= 0 and not is_unit:
        raise SingularError(f"A is singular: the diagonal entry of row {zero_pivot} is zero")
    return schedule, values
