"""The traversal on the architecture page runs computations that it never names."""

import re
from functools import partial
from pathlib import Path

import pytest

from sparsewave.compiler.codegen import traversals
from sparsewave.compiler.codegen.traversals import merge_path, traversal
from sparsewave.compiler.pipelines.compilation import compile_request
from sparsewave.runtime.calls.call import Choice, run
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import mappings, planner
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.operations import user
from sparsewave.runtime.patterns.matrix import Matrix
from tests.fuzz.functions import RandomFunction

PAGE = Path(__file__).parents[2] / "docs/internals/architecture.md"


@pytest.mark.parametrize("seed", [1, 2, 7])
def test_the_manuals_traversal_runs_any_reduction(seed, monkeypatch):
    [source] = re.findall(r"```python\n(@dataclass.*?)```", PAGE.read_text(), re.DOTALL)
    scope = vars(merge_path) | vars(traversal)
    exec(source, scope)
    monkeypatch.setitem(traversals.traversals(), "serial", scope["Serial"])
    monkeypatch.setitem(mappings.TRAVERSALS, "serial", ("serial", {}))

    def plan(workload, outline):
        return planner.completed(mappings.plan(workload, outline, "serial", 64), workload, outline)

    case, kernels = (
        RandomFunction(seed),
        KernelSource((), None, partial(compile_request, assembly=True)),
    )
    function, epilogue = case.functions
    operation = user.aggregation(
        function, len(case.operands), case.reduce, case.source[2], epilogue
    )
    matrix = Matrix.upload(case.matrix, open_device("emulator"), lambda: kernels)
    case.check(run(matrix, operation, (None, *case.operands, 1.0, 0.0), Choice(plan)))
