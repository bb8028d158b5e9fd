"""The examples of users' own functions and of the solvers."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from sparsewave import sparse
from tests.support.algebra import EMULATOR, laplacian

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_shortest_paths(capsys):
    found = runpy.run_path(EXAMPLES / "shortest_paths.py")
    assert "agrees with SciPy: True" in capsys.readouterr().out
    assert np.isfinite(found["d"]).sum() > 100


def test_pagerank():
    found = runpy.run_path(EXAMPLES / "pagerank.py")
    links = found["A"].to_scipy().toarray() != 0
    steady = np.linalg.solve(np.eye(200) - 0.85 * links / links.sum(0), np.full(200, 0.15 / 200))
    np.testing.assert_allclose(found["rank"].to_numpy(), steady, rtol=1e-6)


def test_the_manuals_example(capsys):
    page, names = (EXAMPLES.parent / "docs/reference/functions.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["L"].nnz == names["A"].nnz
    assert "value + d[col]" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name, flag", [("conjugate_gradients", "--side=4"), ("multigrid", "--levels=2")]
)
def test_a_solver(name, flag, capsys):
    runpy.run_path(EXAMPLES / f"{name}.py")["main"]([flag])
    assert float(capsys.readouterr().out.split()[-1]) < 1e-6


def test_one_v_cycle_removes_most_of_the_error():
    a, x = laplacian(7), np.ones(49)
    cycle = runpy.run_path(EXAMPLES / "multigrid.py")["VCycle"](
        sparse.upload(a, device=EMULATOR), 7
    )
    found = cycle(sparse.to_device(a @ x, device=EMULATOR)).to_numpy()
    assert np.linalg.norm(found - x) < 0.3 * np.linalg.norm(x)
