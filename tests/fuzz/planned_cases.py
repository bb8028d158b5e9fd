"""A sample as a matrix for the planners, run as the Python library runs it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparsewave.bundle.elements import accumulator_of, dtype_of
from sparsewave.runtime import planning, reference
from sparsewave.runtime.device_matrix import DeviceMatrix
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.plan import Plan, Scratch, Types
from sparsewave.runtime.unplanned import schedule
from tests.fuzz.recipes import Recipe, Sample, SampleInputs
from tests.support.launch import mirror

OPERATIONS = ("spmv", "spmm", "sddmm", "attention", "merged_spmm", "rowwise_spmm")
_SCALINGS = [(1.0, 0.0), (-1.5, 0.0), (2.0, 1.0), (0.5, -0.25)]


@dataclass
class PlannedCase:
    """The layout "misaligned" puts every dense operand one element past a multiple of 16 bytes."""

    recipe: Recipe
    sample: Sample

    @cached_property
    def _inputs(self):
        return SampleInputs.of(self.recipe, self.sample)

    @cached_property
    def _csr(self):
        csr = Csr.from_scipy(self._inputs.matrix(), dtype_of(self.recipe.element)).in_own_order()
        offsets, columns = (
            a.astype(dtype_of(self.recipe.index)) for a in (csr.offsets, csr.columns)
        )
        return replace(csr, offsets=offsets, columns=columns, values=self._inputs.reals(csr.nnz))

    def requests(self, target):
        return self._plan(self._csr, target).steps

    def check(self, target, device, source):
        """Two calls, so that the second meets the workspace as the first left it."""
        matrix = DeviceMatrix.upload(self._csr, device, source)
        operation = matrix.operation(lambda csr, _: self._plan(csr, target))
        inputs, output, shape, judge = self._operands()
        alpha, beta = _SCALINGS[self._inputs.random.integers(len(_SCALINGS))]
        old = self._inputs.reals(*shape)
        expected = judge(alpha, beta, old)
        if not old.size:
            return  # The library launches nothing.
        results = []
        for _ in range(2):
            arrays = inputs | {output: old if beta else expected.poison()}
            operands = mirror(device, {name: self._placed(a) for name, a in arrays.items()})
            operation(operands | {"alpha": alpha, "beta": beta, "scale": 0.75})
            results.append(operands[output].to_numpy())
            comparison = expected.compare(results[-1])
            assert comparison.is_right, f"{operation.plan.schedule}: {comparison}"
            if device.kind == "emulator":
                device.seed += 1
        assert results[0].tobytes() == results[1].tobytes(), "the same call gave other bits"

    def _plan(self, csr, target):
        sample, aligned = self.sample, self.recipe.layout != "misaligned"
        match self.recipe.operation:
            case "spmv" if "candidate" in self.recipe.attributes:
                offered = list(planning.spmv.candidates(csr, target))
                plan = offered[self.recipe.attributes["candidate"] % len(offered)].plan()
            case "spmv":
                plan = planning.plan_spmv(csr, target, **self.recipe.attributes)
            case "spmm":
                plan = planning.plan_spmm(csr, target, sample.width, aligned=aligned)
            case "sddmm":
                plan = planning.plan_sddmm(csr, target, sample.depth, aligned=aligned)
            case "attention":
                sizes = sample.heads, sample.depth, sample.width
                plan = planning.plan_attention(csr, target, *sizes, aligned=aligned)
            case "merged_spmm":
                plan = self._merged(csr, target, aligned)
            case "rowwise_spmm":
                plan = self._rowwise(csr, target, aligned)
        steps = (replace(s, options={**s.options, **self.recipe.options}) for s in plan.steps)
        return replace(plan, steps=tuple(steps))

    def _rowwise(self, csr, target, aligned):
        """A kernel of `plan=False`, with teams of any size, on any matrix."""
        tiling = schedule.tiling_for(csr.values.itemsize, self.sample.width, aligned)
        level = int(self.sample.seed % tiling.groups_per_block.bit_length())
        blocks = -(-(csr.shape[0] << level) // tiling.groups_per_block)
        request = schedule.rowwise_request(Types.of(csr), tiling, target)
        return Plan("no-plan", (), (request,), {}, {}, {"team_level": level, "row_blocks": blocks})

    def _merged(self, csr, target, aligned):
        """A kernel of `plan=False`, with tiles as long as in a matrix `scale` times ours."""
        types, width = Types.of(csr), self.sample.width
        tiling = schedule.tiling_for(csr.values.itemsize, width, aligned)
        steps = csr.shape[0] + csr.nnz
        tile_steps, _ = schedule.Cuts(tiling, width).of(steps * self.recipe.attributes["scale"])
        tickets = (steps // tile_steps + 1) * tiling.lanes * tiling.panels_across(width)
        workspace = {
            "tickets": Scratch("i32", (tickets,)),
            "partials": Scratch(accumulator_of(types.value), (2 * tiling.vector * tickets,)),
        }
        request = schedule.merged_request(types, tiling, target)
        return Plan("no-plan", (), (request,), {}, {}, {"tile_steps": tile_steps}, workspace)

    def _operands(self):
        """The inputs, the output's name and shape, and its reference given the scaling."""
        csr, sample, reals = self._csr, self.sample, self._inputs.reals
        rows, columns = csr.shape
        match self.recipe.operation:
            case "spmv":
                x = self._with_specials(reals(columns))
                return {"x": x}, "y", (rows,), lambda *s: reference.product(csr, x, *s)
            case "spmm" | "merged_spmm" | "rowwise_spmm":
                b, shape = self._with_specials(reals(columns, sample.width)), (rows, sample.width)
                return {"b": b}, "c", shape, lambda *s: reference.product(csr, b, *s)
            case "sddmm":
                lhs, rhs = (
                    reals(rows, sample.depth),
                    self._with_specials(reals(columns, sample.depth)),
                )
                inputs = {"lhs": lhs, "rhs": rhs}
                return inputs, "out", (csr.nnz,), lambda *s: reference.sampled(csr, lhs, rhs, *s)
        query, key = (reals(count, sample.heads, sample.depth) for count in csr.shape)
        inputs = {"query": query, "key": key, "value": reals(columns, sample.heads, sample.width)}
        shape = (rows, sample.heads, sample.width)
        return (
            inputs,
            "output",
            shape,
            lambda *s: reference.attention(csr, *inputs.values(), 0.75, *s),
        )

    def _with_specials(self, dense):
        """Sometimes NaN and inf at the two ends, where padding would read them."""
        if dense.size and self._inputs.random.random() < 0.25:
            dense.flat[0], dense.flat[-1] = np.nan, np.inf
        return dense

    def _placed(self, array):
        skip = int(self.recipe.layout == "misaligned")
        return np.append(np.zeros(skip, array.dtype), array)[skip:].reshape(array.shape)
