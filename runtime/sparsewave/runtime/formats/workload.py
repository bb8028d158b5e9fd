"""A workload: what is computed, with the types and the dense extents that a schedule depends on."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sparsewave.bundle.computation import Computation, Expression, Kind, Monoid, Output
from sparsewave.bundle.computation.expression import COLUMN, FEATURE, HEAD, load
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.formats.tiling import SHUFFLE_REACH, WIDEST_ACCESS, WIDEST_ROW, Tiling
from sparsewave.bundle.operand import COLUMN_MAJOR, Strides

Extents = tuple[int, ...]

NO_TERMS = Monoid("nothing", (), ())
"""The monoid of a computation that is only an epilogue."""

_LONGEST_VECTOR = 8
_CACHE_LINE = 128


def total_name(number: int) -> str:
    """Returns the name of the array in which a total passes from one kernel to the next."""
    return f"total{number}"


@dataclass(frozen=True, eq=False)
class Workload:
    """A computation with its types and widths. `workload_of` interns it, for quick lookups."""

    computation: Computation
    finish: Computation | None
    """A second pass, which reads the first one's outputs. It reduces nothing."""
    types: MatrixTypes
    extents: Mapping[str, Extents]
    """For each output, its extents after the first. For each input, its last extent."""
    is_aligned: bool
    """Whether all of `wide_arrays`, and their rows, start at multiples of the widest access.
    Column-major ones count as aligned, since each of their elements is accessed alone."""

    @cached_property
    def wide_arrays(self) -> dict[str, str]:
        """The arrays that lanes read or write in vectors, with their element types."""
        computation = self.computation
        loads = filter(_is_wide, computation.nodes)
        stores = (output for output in computation.outputs if output.has_features)
        return {str(n.detail): n.type for n in loads} | {o.name: o.value.type for o in stores}

    @cached_property
    def is_column_major(self) -> bool:
        """Whether it has `wide_arrays`, all of them column-major, and one pass with no heads."""
        names = {each.name for each in self.computation.strided if each.strides == COLUMN_MAJOR}
        is_plain = self.finish is None and not self.computation.has_heads
        return is_plain and bool(self.wide_arrays) and names >= self.wide_arrays.keys()

    @cached_property
    def gathered_arrays(self) -> set[str]:
        """Those of `wide_arrays` of which each entry reads its column's row."""
        loads = filter(_is_wide, self.computation.entry_nodes)
        return {str(node.detail) for node in loads if node.operands[0] == COLUMN}

    @cached_property
    def heads(self) -> int:
        return (
            self.extents[self.computation.outputs[0].name][0] if self.computation.has_heads else 1
        )

    @cached_property
    def width(self) -> int:
        """The features of the widest output, or 1 if there are none."""
        outputs = self.computation.outputs
        return max((self.extents[o.name][-1] for o in outputs if o.has_features), default=1)

    @cached_property
    def depth(self) -> int:
        """The longest innermost axis that is contracted for each entry, or 0 if there is none."""
        loads = filter(_is_wide, self.computation.entry_nodes)
        contracted = (node for node in loads if node.operands[-1] != FEATURE)
        return max((self.extents[str(node.detail)][-1] for node in contracted), default=0)

    @cached_property
    def is_scalar(self) -> bool:
        """Whether one lane does all the work for an entry."""
        return not (self.computation.has_features or self.computation.uses("contract"))

    @cached_property
    def itemsize(self) -> int:
        """The bytes of the largest element among the dense rows, or else among the outputs."""
        elements = self.wide_arrays.values() or [o.value.type for o in self.computation.outputs]
        return max(dtype_of(element).itemsize for element in elements)

    @cached_property
    def full_vector(self) -> int:
        return min(WIDEST_ACCESS // self.itemsize, _LONGEST_VECTOR)

    @cached_property
    def vector(self) -> int:
        """The adjacent elements that a lane can access at once."""
        fits = not any(self.extents[name][-1] % self.full_vector for name in self.wide_arrays)
        return self.full_vector if self.wide_arrays and self.is_aligned and fits else 1

    def panels(self, panel: int) -> int:
        """Returns how often a traversal repeats, if a lane group covers `panel` features."""
        return self.heads * max(-(-self.width // panel), 1)

    def repeats(self, tiling: Tiling) -> int:
        """Returns how often a traversal repeats: once for each panel of each group's heads."""
        return self.panels(tiling.panel) // tiling.heads_per_group

    def with_heads_side_by_side(self, tiling: Tiling) -> Tiling | None:
        """Returns a tiling of one head widened to several, if their rows share cache lines.

        That pays in graph attention, whose many narrow heads also have scores to gather. Matrices
        and strided batches do without it, so no catalog, and no default pack, needs these tilings.
        """
        computation = self.computation
        is_narrow = max(self.width, self.depth) * self.itemsize <= _CACHE_LINE
        is_reduction = computation.kind is not Kind.MAP
        if not (is_narrow and is_reduction and self.types.is_renumbered) or computation.strided:
            return None
        # Each of a head's lanes works out its score, so half as many with twice the features gain.
        # Only a lane that has one vector of four floats, and two terms, has the registers for that.
        has_registers = (tiling.vector, tiling.vectors) == (4, 1) and len(computation.terms) <= 2
        if has_registers and tiling.lanes > 1:
            tiling = replace(tiling, lanes=tiling.lanes // 2, vectors=2)
        count = math.gcd(self.heads, SHUFFLE_REACH // tiling.lanes)
        return tiling.for_heads(count) if count > 1 else None

    @cached_property
    def second_pass(self) -> "Workload":
        assert self.finish is not None
        return replace(self, computation=self.finish, finish=None)

    @cached_property
    def unfused(self) -> "Workload":
        """The same work, with the epilogue as a pass of its own."""
        whole = self.computation
        if self.finish is not None:
            return self
        [model, *_] = whole.outputs
        nodes = sorted(
            (n for n in whole.nodes if n.operator == "total"), key=lambda n: str(n.detail)
        )
        totals = {n: total_name(at) for n in nodes if (at := int(n.detail or 0)) < len(whole.terms)}

        def loaded(node: Expression) -> Expression:
            return (
                load(totals[node], node.type, whole.indices_of(model)) if node in totals else node
            )

        outputs = tuple(Output(name, node, model.has_features) for node, name in totals.items())
        finish = replace(whole, kind=Kind.REDUCE, terms=(), monoid=NO_TERMS).rewritten(loaded)
        extents = {**self.extents, **dict.fromkeys(totals.values(), self.extents[model.name])}
        passes = replace(whole, outputs=outputs), finish
        return workload_of(passes, self.types, extents, self.is_aligned)

    def with_strides(self, strides: Mapping[str, Strides], is_aligned: bool) -> "Workload":
        """Returns the same work, for arrays of which some are not row-major."""
        passes = [each.with_strides(strides) for each in (self.computation, self.finish) if each]
        return workload_of(passes, self.types, self.extents, is_aligned)


def workload_of(
    passes: Sequence[Computation],
    types: MatrixTypes,
    extents: Mapping[str, Extents],
    is_aligned: bool,
) -> Workload:
    """Returns the workload, without the extents of arrays that are not read in vectors."""
    wide = {str(node.detail) for each in passes for node in each.nodes if _is_wide(node)}
    kept = wide.union(output.name for each in passes for output in each.outputs)
    workload = _interned(
        tuple(passes), types, tuple((n, extents[n]) for n in sorted(kept)), is_aligned or not wide
    )
    if (row := workload.heads * max(workload.width, workload.depth)) > WIDEST_ROW:
        raise InputError(f"a dense row holds at most {WIDEST_ROW:,} elements, not {row:,}")
    return workload


@functools.lru_cache(4096)
def _interned(
    passes: tuple[Computation, ...],
    types: MatrixTypes,
    extents: tuple[tuple[str, Extents], ...],
    is_aligned: bool,
) -> Workload:
    return Workload(passes[0], passes[1] if passes[1:] else None, types, dict(extents), is_aligned)


def _is_wide(node: Expression) -> bool:
    return (
        node.operator == "load"
        and node.operands[-1].operator == "axis"
        and node.operands[-1] != HEAD
    )
