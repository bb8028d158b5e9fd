import gzip

import numpy as np
import pytest

from sparsewave.benchmarks import families, suite
from sparsewave.bundle.errors import InputError

MARKET = b"%%MatrixMarket matrix coordinate pattern general\n2 3 2\n1 1\n2 3\n"


@pytest.fixture(autouse=True)
def no_folder(monkeypatch):
    monkeypatch.delenv(suite.FOLDER_VARIABLE, raising=False)


def generate(name, shrink=64, **options):
    (matrix,) = suite.load(suite.select([name]), shrink=shrink, **options)
    return matrix.csr


@pytest.mark.parametrize(
    "name, rows, nnz",
    [
        ("stencil7", 40**3, 7 * 40**3 - 6 * 40**2),
        ("stencil27", 25**3, (3 * 25 - 2) ** 3),
        ("fem3dof", 3 * 14**3, 9 * (3 * 14 - 2) ** 3),
        ("fem6dof", 6 * 8**3, 36 * (3 * 8 - 2) ** 3),
    ],
)
def test_grids_have_their_exact_size_and_are_symmetric(name, rows, nnz):
    csr = generate(name)
    pattern = csr.to_scipy().astype(bool)
    assert (csr.shape, csr.nnz) == ((rows, rows), nnz)
    assert (pattern != pattern.T).nnz == 0


@pytest.mark.parametrize(
    "name, rows, mean, longest",
    [
        ("road", 125_000, 2.5, 4),
        ("circuit", 46_875, 6.93, 5470),
        ("rmat20", 2**14, 13.9, 2450),
        ("uniform", 15_625, 16, 16),
        ("pruned", 512, 51.2, 73),
        ("pruned-70", 512, 153.6, 185),
    ],
)
def test_random_families_have_their_row_lengths(name, rows, mean, longest):
    lengths = np.diff(generate(name).offsets)
    assert len(lengths) == rows
    assert lengths.mean() == pytest.approx(mean, rel=0.02)
    assert lengths.max() == pytest.approx(longest, rel=0.15)


@pytest.mark.parametrize(
    "name, row, columns",
    [
        ("window", 1000, [*range(64), *range(489, 1001)]),
        ("strided", 200, [0, 32, 64, *range(73, 201)]),
        ("neighbourhood", 2, [128 * y + x for y in range(7) for x in range(9)]),
    ],
)
def test_a_row_of_each_fixed_mask(name, row, columns):
    assert generate(name, 8).to_scipy()[[row]].indices.tolist() == columns


def test_the_random_masks_have_their_documents_and_blocks():
    lengths = np.diff(generate("documents", 4).offsets)
    documents = np.diff(np.flatnonzero(lengths == 1))
    assert 20 <= documents.min() < documents.max() <= 400
    blocks = generate("blocks32", 4).to_scipy().astype(bool).tobsr((32, 32))
    assert blocks.data.all()
    assert blocks.diagonal().all()
    assert len(blocks.data) == pytest.approx(64 + 0.05 * 64 * 63, rel=0.15)


@pytest.mark.parametrize("name, inside", [("communities", 0.84), ("communities-shuffled", 1 / 4)])
def test_communities_keep_most_edges_inside_unless_shuffled(name, inside):
    rows, columns = generate(name, 15).to_scipy().nonzero()
    assert np.mean(rows // 2000 == columns // 2000) == pytest.approx(inside, abs=0.03)


def test_the_smallest_families_repeat_and_have_random_values():
    first, second = (suite.load(suite.select(), shrink=families.MOST_SHRINK) for _ in range(2))
    assert [matrix.name for matrix in first] == list(families.FAMILIES)
    for one, other in zip(first, second, strict=True):
        assert (one.csr.to_scipy() != other.csr.to_scipy()).nnz == 0
        assert len(set(one.csr.values)) > one.csr.nnz / 2


def test_patterns_are_kept_and_damage_is_named(tmp_path, monkeypatch):
    fresh = generate("road", 1000, cache=tmp_path / "kept")
    monkeypatch.setitem(families.FAMILIES, "road", None)
    assert np.array_equal(generate("road", 1000, cache=tmp_path / "kept").columns, fresh.columns)
    (file,) = (tmp_path / "kept").iterdir()
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        generate("road", 1000, cache=tmp_path / "kept")


@pytest.mark.parametrize("inner", [".", "real"])
def test_real_matrices_come_from_the_folder(tmp_path, monkeypatch, inner):
    (tmp_path / inner).mkdir(exist_ok=True)
    (tmp_path / inner / "small.v2.mtx.gz").write_bytes(gzip.compress(MARKET))
    (tmp_path / inner / "notes.txt").touch()
    monkeypatch.setenv(suite.FOLDER_VARIABLE, str(tmp_path))
    chosen = suite.select(["real", "stencil*"])
    assert [source.name for source in chosen] == ["stencil7", "stencil27", "small.v2"]
    (matrix,) = suite.load(chosen[2:], np.float64)
    assert (matrix.group, matrix.csr.shape, matrix.csr.values.dtype) == ("real", (2, 3), "f8")
    assert 1 not in matrix.csr.values


def test_a_choice_of_nothing_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no matrix matches 'real'.*SPARSEWAVE_MATRICES"):
        suite.select(["road", "real"])
    with pytest.raises(InputError, match="holds no Matrix Market file"):
        suite.select([], tmp_path)
