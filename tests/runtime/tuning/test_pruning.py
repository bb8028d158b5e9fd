"""The planners' real candidates, and the estimate of their registers."""

import json

import pytest

from sparsewave.bundle.chips import CHIPS, Target
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.operations import catalog
from sparsewave.runtime.tuning import candidates, pruning
from sparsewave.sparse.compilation import default_source
from tests.support.product_cases import MIXED
from tests.support.spmv_cases import matrix_with
from tests.support.workloads import plan_of, requests_of, structure_of, workload_of

CSR = matrix_with(*MIXED, "float32")
WIDTHS = (1, 8, 16, 33, 64, 512)
WORK = [
    ("spmv", 1),
    *((name, width) for name in ("spmm", "sddmm", "attention") for width in WIDTHS),
]


def candidates_of(name, width, target, csr=CSR):
    workload = workload_of(name, csr, width, heads=2)
    return candidates.candidates_for(workload, structure_of(csr, target))


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_the_estimate_keeps_every_default(dtype):
    csr = matrix_with(*MIXED, dtype)
    for chip in CHIPS.values():
        for target in (Target(chip, wave_size) for wave_size in chip.wave_sizes):
            for work in WORK:
                assert pruning.will_not_fit(candidates_of(*work, target, csr)[0], target) is None


def test_the_estimate_drops_a_candidate_that_really_spills():
    device = open_device("emulator:gfx1101")
    default, *others = candidates_of("spmm", 128, device.target)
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


@pytest.mark.parametrize("chip", ["sm_90", "gfx942"])
def test_the_default_comes_first_and_the_catalog_has_every_candidate(chip):
    target = Target.of(chip)
    packed = {
        request
        for operation in catalog.TUNABLE
        for request in catalog.of(operation, "f32", "i32", target, candidates.catalog)
    }
    plans = {work: [each.plan() for each in candidates_of(*work, target)] for work in WORK}
    for (name, width), (default, *others) in plans.items():
        assert requests_of(default) == requests_of(plan_of(name, CSR, target, width, heads=2))
        assert {request for plan in others for request in requests_of(plan)} <= packed


@pytest.mark.parametrize(
    "chip, flipped",
    [
        ("sm_90", []),
        ("gfx1101", ["nontemporal-loads", "late-acquire"]),
        ("gfx942", ["nontemporal-loads", "late-acquire", "chiplets"]),
    ],
)
def test_each_of_amd_s_options_is_tried_on_the_default_schedule(chip, flipped):
    for work in (("spmv", 1), ("attention", 16)):
        default, *others = candidates_of(*work, Target.of(chip))
        optioned = [other for other in others if other.options]
        assert [other.settings for other in optioned] == [
            {**default.settings, "flipped": name} for name in flipped
        ]
        for other, name in zip(optioned, flipped, strict=True):
            assert [list(request.options) for request in requests_of(other.plan())] == [[name]]
        assert len({json.dumps(each.settings) for each in (default, *others)}) == 1 + len(others)
