"""The settings for AMD's caches change instructions, and neither results nor arguments."""

import re
from dataclasses import replace

import numpy as np
import pytest

from sparsewave.bundle.chips import Target, tunable_options
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.compiler import compile_request
from tests.support.handwritten import machine_code
from tests.support.launch import launch
from tests.support.spmv_cases import banded
from tests.support.workloads import plan_of

MI300 = Target.of("gfx942")


def assembly(request, options):
    flipped = replace(request, options={**request.options, **options})
    return compile_request(flipped, assembly=True).kernels[0].assembly


def with_counter(target):
    return plan_of("spmv", banded([1]), target, mapping="tiles").steps[0].request


@pytest.mark.parametrize(("chip", "default"), [("gfx1101", False), ("gfx1030", True)])
@pytest.mark.parametrize("asked", [None, False, True])
def test_nontemporal_loads(chip, default, asked):
    body = """%v = memref.load %x[%i] {nontemporal = true} : !x
              memref.store %v, %y[%i] {nontemporal = true} : !y"""
    options = {} if asked is None else {"nontemporal-loads": asked}
    code = machine_code(body, {"x": "f32", "y": "f32"}, Target.of(chip), options=options)
    assert bool(re.search("global_load.* slc", code)) == (default if asked is None else asked)
    assert re.search("global_store.* slc", code)


@pytest.mark.parametrize("options", [{}, {"late-acquire": False}], ids=str)
def test_only_the_last_arrival_invalidates_the_cache(options):
    ahead, behind = assembly(with_counter(MI300), options).split("global_atomic_add")
    assert "vmcnt(0)" in ahead[ahead.rindex("buffer_wbl2") :]
    assert (behind.index("s_cbranch") < behind.index("buffer_inv")) == (not options)


@pytest.mark.parametrize(
    ("blocks", "chiplets"), [(1, 8), (255, 8), (256, 8), (519, 8), (200, 6), (300, 1)]
)
def test_renumbered_blocks_cover_any_grid_once(blocks, chiplets):
    operands = [Operand(name, "f32") for name in ("source", "destination")]
    operands = (scalar("alpha", "f32"), operands[0], scalar("beta", "f32"), operands[1])
    options = {"chiplets": chiplets, "elementwise-block-size": 64}
    source = np.arange(64 * blocks - 3, dtype="f4")
    destination = np.ones_like(source)
    request = Request("axpby", operands, MI300, options=options)
    program = launch(request, alpha=1, source=source, beta=1, destination=destination)
    np.testing.assert_array_equal(destination, source + 1)
    (plain,) = compile_request(replace(request, options=options | {"chiplets": 1})).kernels
    assert program.kernels[0].arguments == plain.arguments
    assert (program.kernels[0].code == plain.code) == (chiplets == 1)


def test_a_users_own_kernel_keeps_its_block_ids():
    body = """%id = arith.index_cast %bx : index to i32
              memref.store %id, %x[%i] : !x"""
    codes = {machine_code(body, {"x": "i32"}, MI300, options={"chiplets": n}) for n in (1, 8)}
    assert len(codes) == 1


@pytest.mark.parametrize(("chip", "count"), [("gfx942", 4), ("gfx1101", 3), ("sm_90", 1)])
def test_each_tunable_option_gives_another_kernel(chip, count):
    target = Target.of(chip)
    request, sets = with_counter(target), tunable_options(target)
    assert len({assembly(request, options) for options in sets}) == len(sets) == count
