"""The planners' real candidates, and the estimate of their registers."""

import pytest

from sparsewave.bundle.chips import CHIPS, Target
from sparsewave.runtime import planning
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.tuning import pruning, tasks
from sparsewave.sparse.compilation import default_source
from tests.support.product_cases import MIXED
from tests.support.spmv_cases import matrix_with

CSR = matrix_with(*MIXED, "float32")
WIDTHS = (1, 8, 16, 33, 64, 512)
TASKS = [
    tasks.spmv(),
    *(kind(width) for kind in (tasks.spmm, tasks.sddmm) for width in WIDTHS),
    *(tasks.attention(2, width, width) for width in WIDTHS),
]


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_the_estimate_keeps_every_default(dtype):
    csr = matrix_with(*MIXED, dtype)
    for chip in CHIPS.values():
        for target in (Target(chip, wave_size) for wave_size in chip.wave_sizes):
            for task in TASKS:
                assert pruning.will_not_fit(task.candidates(csr, target)[0], target) is None


def test_the_estimate_drops_a_candidate_that_really_spills():
    device = open_device("emulator:gfx1101")
    default, *others = tasks.spmm(128).candidates(CSR, device.target)
    (dropped,) = (other for other in others if pruning.will_not_fit(other, device.target))
    assert "spills" in pruning.spills(dropped.plan(), device, default_source())
    assert pruning.spills(default.plan(), device, default_source()) is None


@pytest.mark.parametrize(
    "chip, wave_size, block_size, budget",
    [
        ("sm_90", 32, 256, 255),
        ("sm_90", 32, 1024, 64),
        ("gfx942", 64, 1024, 128),
        ("gfx1101", 64, 1024, 192),
    ],
)
def test_a_large_block_leaves_each_lane_less(chip, wave_size, block_size, budget):
    assert pruning.register_budget(Target.of(chip, wave_size), block_size) == budget


def test_the_default_comes_first_and_the_catalog_has_every_candidate():
    target = Target.of("sm_90")
    catalog = set(tasks.catalog(target))
    for task in TASKS:
        default, *others = (each.plan() for each in task.candidates(CSR, target))
        planner = getattr(planning, f"plan_{task.signature.name}")
        assert default.steps == planner(CSR, target, *task.options[:-1]).steps
        assert {step for plan in others for step in plan.steps} <= catalog
