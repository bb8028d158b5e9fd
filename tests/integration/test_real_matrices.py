"""SpMV on the matrices in the folder that SPARSEWAVE_MATRICES names."""

import os
from pathlib import Path

import pytest

from sparsewave import sparse
from sparsewave.runtime.formats import planner
from sparsewave.runtime.io import read_matrix
from tests.support.spmv_cases import assert_product, upload, vector

FOLDER = os.environ.get("SPARSEWAVE_MATRICES")
PATHS = sorted(Path(FOLDER).glob("real/*.mtx*")) if FOLDER else []
EVERY_MAPPING_BELOW = 100_000


@pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_product(path, chip):
    csr = read_matrix(path, "float32")
    x = vector(csr.shape[1], "float32")
    with upload(csr, f"emulator:{chip}") as A:
        for mapping in planner.MAPPINGS["spmv"] if csr.nnz < EVERY_MAPPING_BELOW else ["auto"]:
            assert_product(sparse.spmv(A, x, mapping=mapping), csr, x)
