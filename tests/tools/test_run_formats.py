"""sparsewave-run on a file for each feature of Matrix Market, against a simple reader."""

import os
from pathlib import Path

import numpy as np
import pytest

from sparsewave.tools import run

FOLDER = os.environ.get("SPARSEWAVE_MATRICES")
FILES = sorted(Path(FOLDER).glob("format/*.mtx")) if FOLDER else []


def dense_matrix(banner, lines):
    (rows, columns, *_), *entries = (
        line.split() for line in lines if line.strip()[:1] not in ("", "%")
    )
    matrix = np.zeros((int(rows), int(columns)))
    mirror = -1 if "skew" in banner else int("symmetric" in banner)
    if "array" in banner:
        places = [(i, j) for j, i in np.ndindex(matrix.T.shape) if not mirror or i >= j]
    else:
        places = [(int(entry[0]) - 1, int(entry[1]) - 1) for entry in entries]
    for place, entry in zip(places, entries, strict=True):
        matrix[place] += 1 if "pattern" in banner else float(entry[-1].replace("d", "e"))
    return matrix + mirror * (matrix - np.diag(matrix.diagonal())).T if mirror else matrix


@pytest.mark.skipif(not FOLDER, reason="needs SPARSEWAVE_MATRICES")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_product_is_right_or_the_file_is_complex(path, tmp_path, capsys):
    banner, *lines = path.read_text().lower().splitlines()
    x, y = tmp_path / "x.npy", tmp_path / "y.npy"
    command = [str(path), "--device=emulator", "--dtype=f64", f"--input={x}", f"--output={y}"]
    if "complex" in banner or "hermitian" in banner:
        assert run.main(command) == 1
        assert "complex values are unsupported" in capsys.readouterr().err
        return
    matrix = dense_matrix(banner, lines)
    np.save(x, np.random.default_rng(0).uniform(1, 2, matrix.shape[1]))
    assert run.main(command) == 0
    np.testing.assert_allclose(np.load(y), matrix @ np.load(x), rtol=1e-12)
