"""The reader and sparsewave-run on each feature of Matrix Market, against a simple reader."""

import os
from pathlib import Path

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.tools import run

FOLDER = os.environ.get("SPARSEWAVE_MATRICES")
FILES = sorted(Path(FOLDER).glob("format/*.mtx")) if FOLDER else []


def dense_matrix(banner, lines):
    (rows, columns, *_), *entries = (
        line.split() for line in lines if line.strip()[:1] not in ("", "%")
    )
    matrix = np.zeros((int(rows), int(columns)), complex if "complex" in banner else float)
    mirror = -1 if "skew" in banner else int("general" not in banner)
    if "array" in banner:
        places = [(i, j) for j, i in np.ndindex(matrix.T.shape) if not mirror or i >= j]
    else:
        places = [(int(entry[0]) - 1, int(entry[1]) - 1) for entry in entries]
    for place, entry in zip(places, entries, strict=True):
        *_, real, last = (float(word.replace("d", "e")) for word in ["0", *entry])
        value = complex(real, last) if "complex" in banner else last
        matrix[place] += 1 if "pattern" in banner else value
    if not mirror:
        return matrix
    image = mirror * (matrix - np.diag(matrix.diagonal())).T
    return matrix + (image.conj() if "hermitian" in banner else image)


@pytest.mark.skipif(not FOLDER, reason="needs SPARSEWAVE_MATRICES")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_file_is_read_as_it_is_written(path, tmp_path, capsys):
    banner, *lines = path.read_text().lower().splitlines()
    x, y = tmp_path / "x.npy", tmp_path / "y.npy"
    command = [str(path), "--device=emulator", "--dtype=f64", f"--input={x}", f"--output={y}"]
    matrix = dense_matrix(banner, lines)
    if "complex" in banner:  # The library takes it, and the tool says so.
        np.testing.assert_array_equal(sparse.read(path, complex, "emulator").toarray(), matrix)
        assert run.main(command) == 1
        assert 'the library takes them as dtype="complex128"' in capsys.readouterr().err
        return
    np.save(x, np.random.default_rng(0).uniform(1, 2, matrix.shape[1]))
    assert run.main(command) == 0
    np.testing.assert_allclose(np.load(y), matrix @ np.load(x), rtol=1e-12)
