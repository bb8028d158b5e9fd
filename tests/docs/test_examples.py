"""The examples of users' own functions."""

import re
import runpy
from pathlib import Path

import numpy as np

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
