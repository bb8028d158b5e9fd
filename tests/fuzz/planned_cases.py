"""A sample as a matrix for the planners, run as the Python library runs it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from unittest.mock import patch

import numpy as np

from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.execution import dense, routines
from sparsewave.runtime.execution.queues import Queue
from sparsewave.runtime.formats import csr_schedules, planner, pruned_window_schedules
from sparsewave.runtime.formats.short_window_schedules import ShortWindowSchedule
from sparsewave.runtime.formats.window_plans import WindowSchedule
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning.candidates import candidates_for
from sparsewave.tools.running import reference
from tests.fuzz.recipes import Recipe, Sample, SampleInputs
from tests.fuzz.thresholds import lowered_thresholds
from tests.support.launch import mirror
from tests.support.workloads import requests_of, structure_of, trace_of

WINDOWED = ("windowed_spmm", "windowed_sddmm", "windowed_attention")
OPERATIONS = ("spmv", "spmm", "sddmm", "attention", "merged_spmm", "rowwise_spmm", *WINDOWED)
_SCALINGS = [(1.0, 0.0), (-1.5, 0.0), (2.0, 1.0), (0.5, -0.25)]
_SCALE = 0.75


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
        csr = Csr.from_scipy(self._inputs.matrix(), dtype_of(self.recipe.element))
        offsets, columns = (
            a.astype(dtype_of(self.recipe.index)) for a in (csr.offsets, csr.columns)
        )
        return replace(csr, offsets=offsets, columns=columns, values=self._inputs.reals(csr.nnz))

    @cached_property
    def _trace(self):
        name, sample = self.recipe.operation.rpartition("_")[2], self.sample
        return trace_of(name, self._csr, sample.width, sample.depth, sample.heads)

    def requests(self, target):
        yield from requests_of(self._plan(structure_of(self._csr, target)))
        yield from routines.catalog(target, [], [self.recipe.index])
        yield from (each for each in dense.catalog(target) if each.operation == "gather")

    def check(self, target, device, source):
        """Two calls, so that the second meets the workspace as the first left it."""
        with patch.object(device, "target", target):  # Set-up must take the recipe's wave size.
            matrix, queue = Matrix.upload(self._csr, device, lambda: source), Queue(device, 0)
            loaded = matrix.try_out(plan := self._plan(matrix.pattern.outline))
        inputs, shape, judge = self._operands()
        alpha, beta = _SCALINGS[self._inputs.random.integers(len(_SCALINGS))]
        old = self._inputs.reals(*shape)
        expected = judge(alpha, beta, old)
        if not old.size:
            return  # The library launches nothing.
        results = []
        for _ in range(2):
            arrays = map(self._placed, (*inputs, old if beta else expected.poison()))
            *given, out = (a for _, a in sorted(mirror(device, dict(enumerate(arrays))).items()))
            loaded.run(self._trace.operands([*given, _SCALE], [out], alpha, beta), queue)
            results.append(out.to_numpy())
            comparison = expected.compare(results[-1])
            assert comparison.is_right, f"{plan.schedule}: {comparison}"
            if device.kind == "emulator":
                device.seed += 1
        assert results[0].tobytes() == results[1].tobytes(), "the same call gave other bits"

    def _plan(self, structure):
        workload = self._trace.workloads[self.recipe.layout != "misaligned"]
        target, attributes = structure.target, dict(self.recipe.attributes)
        with lowered_thresholds(attributes.pop("scale", 1), target.chip):
            if "candidate" in attributes:
                plan = self._candidate(workload, structure).plan()
            elif self.recipe.operation == "merged_spmm":
                work = self._csr.shape[0] + self._csr.nnz
                plan = csr_schedules.kernels_for(workload, target).merge_path(work)
            elif self.recipe.operation == "rowwise_spmm":
                plan = self._rowwise(csr_schedules.kernels_for(workload, target))
            else:
                plan = planner.plan(workload, structure, **attributes)
        return plan._replace(steps=tuple(map(self._with_options, plan.steps)))

    def _candidate(self, workload, structure):
        offered = candidates_for(workload, structure)
        if self.recipe.operation in WINDOWED and self._csr.nnz:
            kinds = WindowSchedule, ShortWindowSchedule
            offered = [each for each in offered if isinstance(each.schedule, kinds)] or offered
            pruned = pruned_window_schedules.catalog(workload, structure.target)
            offered += [replace(offered[0], schedule=replace(each, capacity=3)) for each in pruned]
        return offered[self.recipe.attributes["candidate"] % len(offered)]

    def _with_options(self, step):
        options = {**step.request.options, **self.recipe.options}
        return step._replace(request=replace(step.request, options=options))

    def _rowwise(self, kernels):
        """A kernel of `plan=False`, with spans of any size, on any matrix."""
        settings = kernels.requests()[0].attributes
        groups = settings["block_size"] // settings["lanes"]
        return kernels.rowwise(self._csr.shape[0], int(self.sample.seed % groups.bit_length()))

    def _operands(self):
        """The inputs, the output's shape, and its reference given the scaling."""
        csr, sample, reals = self._csr, self.sample, self._inputs.reals
        rows, columns = csr.shape
        match self.recipe.operation.rpartition("_")[2]:
            case "spmv":
                x = self._with_specials(reals(columns))
                return [x], (rows,), partial(reference.product, csr, x)
            case "spmm":
                b = self._with_specials(reals(columns, sample.width))
                return [b], (rows, sample.width), partial(reference.product, csr, b)
            case "sddmm":
                sides = reals(rows, sample.depth), self._with_specials(reals(columns, sample.depth))
                return sides, (csr.nnz,), partial(reference.sampled, csr, *sides)
        query, key = (reals(count, sample.heads, sample.depth) for count in csr.shape)
        inputs = query, key, reals(columns, sample.heads, sample.width)
        shape = (rows, sample.heads, sample.width)
        return inputs, shape, partial(reference.attention, csr, *inputs, _SCALE)

    def _with_specials(self, dense):
        """Sometimes NaN and inf at the two ends, where padding would read them."""
        if dense.size and self._inputs.random.random() < 0.25:
            dense.flat[0], dense.flat[-1] = np.nan, np.inf
        return dense

    def _placed(self, array):
        skip = int(self.recipe.layout == "misaligned")
        return np.append(np.zeros(skip, array.dtype), array)[skip:].reshape(array.shape)
