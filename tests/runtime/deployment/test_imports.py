"""The library starts without MLIR. Under Bazel, this test does not have the compiler's source."""

import subprocess
import sys


def test_the_library_imports_no_mlir():
    code = "import sys, sparsewave.sparse.linalg; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "sparsewave.sparse.compilation" in modules
    assert not modules & {"mlir", "flydsl", "sparsewave.compiler.ir.bindings"}
