"""Every traversal compiles each kind of computation that it takes, for each kind of chip."""

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.compiler import compile_request
from sparsewave.compiler.codegen.traversals import traversals
from tests.support import computations as c

SCALAR = [c.spmv, c.min_plus, c.argmax, c.softmax_mean]
REDUCTIONS = [*SCALAR, c.spmm, c.attention]
EVERYTHING = [*REDUCTIONS, c.sddmm]
TAKES = {
    "thread-per-row": EVERYTHING,
    "wave-per-row": EVERYTHING,
    "block-per-row": EVERYTHING,
    "wave-per-row-panel": EVERYTHING,
    "thread-per-position": [c.plain_spmv],
    "wave-per-position": [c.plain_spmv],
    "chunks": [c.sddmm],
    "adaptive": EVERYTHING,
    "rowwise": EVERYTHING,
    "merge-path": REDUCTIONS,
    "segments": EVERYTHING,
    "sell": SCALAR,
    "tiles": SCALAR,
}
TYPES = {"gfx1101": ("f32", "i32"), "gfx942": ("f64", "i64"), "sm_90": ("f32", "i64")}
TILING = Tiling(lanes=4, vector=2, vectors=1, chunk=2, block_size=128, deep=True)


def test_every_traversal_is_listed():
    """A request cannot scatter, `auto` picks another, and three need a planner's own requests."""
    others = {"scatter", "auto", "empty-rows", "row-windows", "short-windows"}
    assert TAKES.keys() == traversals().keys() - others


@pytest.mark.parametrize("chip", TYPES)
@pytest.mark.parametrize(
    "traversal, make", [(name, make) for name, makers in TAKES.items() for make in makers]
)
def test_it_compiles_to_one_launch(traversal, make, chip):
    """Atomic adds take a second launch, which zeroes the output."""
    types = MatrixTypes(*TYPES[chip])
    request = c.request_for(make(types.value), traversal, types, TILING, Target.of(chip))
    kernels = compile_request(request).kernels
    assert len(kernels) == 1 + traversal.endswith("-position")
    assert not any(kernel.resources and kernel.resources.scratch_bytes for kernel in kernels)
