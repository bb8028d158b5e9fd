from dataclasses import replace

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.runtime import planning
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import learning


@pytest.mark.parametrize("chip", ["gfx942", "sm_90"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_default_pack_holds_every_step(chip, dtype):
    target, graph = Target.of(chip), Csr.of_graph(np.array([1, 0, 1]), np.array([0, 1, 0]), (2, 2))
    csr = replace(graph, values=graph.values.astype(dtype))
    plans = [learning.plan_softmax(csr, target, gradient) for gradient in (False, True)]
    plans.append(learning.plan_maximum_gradient(csr, target))
    for width in (1, 3, 8, 16, 33, 64, 128, 500):
        plans += [
            learning.plan_sum(csr, target, width, weighted=True),
            learning.plan_products(csr, target, width),
            learning.plan_maximum(csr, target, width),
            learning.plan_attention_gradient(csr, target, 8, width, keys=False),
            learning.plan_attention_gradient(csr, target, width, 8, keys=True),
        ]
    assert {step for plan in plans for step in plan.steps} <= set(planning.catalog(target))
