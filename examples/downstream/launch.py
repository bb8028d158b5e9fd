"""Launches each bundle of layer.mlir that is named on the command line, and checks its result."""

import sys
from pathlib import Path

import numpy as np

from sparsewave.runtime import Bundle

MATRIX = np.array([[1, 0, 0, 2], [0, 0, 0, 0], [0, 3, 0, 0]], np.float32)
CSR = {
    "rowOffsets": np.array([0, 2, 2, 3], np.int32),
    "columnIndices": np.array([0, 3, 1], np.int32),
    "values": np.array([1, 2, 3], np.float32),
}

for path in sys.argv[1:]:
    # A sandbox shows each file as a link, and a bundle's links may not leave its folder.
    bundle = Bundle.load(Path(path, "manifest.json").resolve().parent)
    rhs = np.arange(8, dtype=np.float32).reshape(4, 2)
    output = np.full((3, 2), np.nan, np.float32)
    bundle.launch("spmm", dict(bundle.launches)["spmm"], **CSR, rhs=rhs, output=output)
    np.testing.assert_array_equal(output, MATRIX @ rhs)
    print(f"{path}: {output.tolist()}")
