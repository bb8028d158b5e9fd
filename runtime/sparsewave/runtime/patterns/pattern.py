"""A sparsity pattern on a device. Matrices with the same entries share one, and so its plans."""

import enum
from collections.abc import Callable, Hashable
from functools import cached_property

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.coordinates import sort_entries
from sparsewave.runtime.execution.indices import Survey, is_symmetric, rows_of
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.execution.workspaces import OwnWorkspaces, Workspaces
from sparsewave.runtime.formats.csr_schedules import HEADROOM
from sparsewave.runtime.formats.structure import Outline, Structure
from sparsewave.runtime.matrices.structure import check_row_count, index_type
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.patterns.given_order import GivenOrder


class Role(enum.Enum):
    """A graph's entries keep the numbers under which they were given, and repeats stay apart."""

    MATRIX = enum.auto()
    GRAPH = enum.auto()
    UNPLANNED_GRAPH = enum.auto()

    def index_type(self, shape: tuple[int, int], nnz: int) -> str:
        """With no plan, kernels count the rows and the entries together."""
        return index_type(
            *shape, max(shape) + nnz + HEADROOM if self is Role.UNPLANNED_GRAPH else nnz
        )


class Pattern:
    """CSR arrays on a device. Its `Setup` decides when they are ready for other streams.

    With a `Structure`, formats are packed from them. With a mere `Outline` the pattern is a *view*,
    whose plans read the arrays as they are.
    """

    def __init__(
        self,
        setup: Setup,
        outline: Outline,
        index: str,
        arrays: dict[str, DeviceArray],
        given_order: GivenOrder | None = None,
    ) -> None:
        """`arrays` has `offsets`, `columns` and, for a graph, `entries`."""
        self.setup, self.device, self.kernels = setup, setup.device, setup.kernels
        self.outline, self.index, self.arrays = outline, index, arrays
        self.is_view, self.is_renumbered = type(outline) is Outline, "entries" in arrays
        self._given_order = given_order
        self._plans: Memo[Hashable, tuple[Plan, Workspaces]] = Memo()

    @staticmethod
    def of_csr(
        setup: Setup,
        offsets: DeviceArray,
        columns: DeviceArray,
        shape: tuple[int, int],
        role: Role = Role.MATRIX,
        given_order: GivenOrder | None = None,
        survey: Survey | None = None,
    ) -> "Pattern":
        """Waits for valid arrays that nobody else holds, and returns their pattern."""
        index, (nnz,), arrays = element_of(columns.dtype), columns.shape, {}
        if role is not Role.MATRIX:
            arrays["entries"] = (given_order and given_order.order) or setup.iota(nnz, index)
        survey = survey or Survey.of(setup, offsets, columns)
        setup.wait()
        outline = (
            Outline(shape, nnz, survey.longest_row, setup.device.target)
            if role is Role.UNPLANNED_GRAPH
            else Structure(setup, offsets, columns, shape, survey, arrays.get("entries"))
        )
        arrays = {"offsets": offsets, "columns": columns, **arrays}
        return Pattern(setup, outline, index, arrays, given_order)

    @property
    def given_order(self) -> GivenOrder:
        return self._given_order or self.csr_order

    @property
    def csr_order(self) -> GivenOrder:
        return GivenOrder(self.outline.nnz, self.outline.nnz)

    @cached_property
    def has_two_orders(self) -> bool:
        """Whether the entries were given in another order than CSR's, or with duplicates."""
        return not self.given_order.is_csr_order(self.setup)

    def array(self, name: str) -> DeviceArray:
        return self.arrays[name]

    def rows(self) -> DeviceArray:
        """Enqueues the listing of each entry's row."""
        return rows_of(self.setup, self.arrays["offsets"], self.outline.nnz)

    def plan(self, key: Hashable, make: Callable[[], Plan]) -> tuple[Plan, Workspaces]:
        """Returns the plan that `key` names, which `make` makes the first time."""
        return self._plans.get_or_create(key, lambda: self._loaded(make()))

    @cached_property
    def is_known_symmetric(self) -> bool:
        """Whether the pattern equals its transpose. False for a view, which may be unsorted."""
        rows, columns = self.outline.shape
        if self.is_view or rows != columns:
            return False
        return is_symmetric(self.setup, self.arrays["offsets"], self.arrays["columns"])

    @cached_property
    def transposed(self) -> tuple["Pattern", DeviceArray | None]:
        """The transpose, and each of its entries' positions in this pattern, or None for a graph.

        The transpose keeps the order in which the entries were given, and so their numbers.
        """
        setup, shape = self.setup, self.outline.shape[::-1]
        check_row_count(shape)
        graph = Role.UNPLANNED_GRAPH if self.is_view else Role.GRAPH
        role = graph if self.is_renumbered else Role.MATRIX
        index = role.index_type(shape, self.outline.nnz) if self.is_view else self.index
        csr = sort_entries(setup, self.arrays["columns"], self.rows(), shape, index, True)
        if csr is None:
            raise InputError("column_indices changed after the matrix was made")
        order = self.given_order.moved(setup, csr.order)
        pattern = Pattern.of_csr(setup, csr.offsets, csr.columns, shape, role, order, csr.survey)
        return pattern, None if self.is_renumbered else csr.order  # A graph has no values.

    def _loaded(self, plan: Plan) -> tuple[Plan, Workspaces]:
        queue = queue_of(self.device, self.setup.stream)
        for step in plan.steps:  # A plan that lacks a kernel must not be kept.
            queue.launcher(step.request, self.kernels)
        return plan, OwnWorkspaces(self.setup, plan.workspace)
