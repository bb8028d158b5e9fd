"""The formats other than Matrix Market, open files, and values that a type cannot hold."""

import gzip
import io
import warnings

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from sparsewave import sparse

DENSE = [[4, 0], [1, 3]]
MARKET = "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 4\n2 1 1\n2 2 3\n"
BOEING = f"""{"Title":72}KEY
{3:14}{1:14}{1:14}{1:14}
RUA{2:25}{2:14}{3:14}{0:14}
(3I4)           (3I4)           (3E16.8)
   1   3   4
   1   2   2
  4.00000000E+00  1.00000000E+00  3.00000000E+00
"""
SMTX = "2, 3, 3\n0 2 3 \n0 2 1 \n"


def read(contents, format=None, dtype="float64"):
    file = io.StringIO(contents) if isinstance(contents, str) else io.BytesIO(contents)
    A = sparse.read(file, dtype, "emulator", format=format)
    assert not file.closed
    return A.to_scipy().toarray().tolist()


def written(save, *arguments, **arrays):
    file = io.BytesIO()
    save(file, *arguments, **arrays)
    return file.getvalue()


def npz(**changes):
    arrays = {"format": "csr", "shape": (1, 2), "data": [1.0], "indices": [1], "indptr": [0, 1]}
    return written(np.savez, **arrays | changes)


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "   \n").encode("utf-16"),
        str.rstrip,
    ],
)
@pytest.mark.parametrize(
    "text, format, dense",
    [
        (MARKET, None, DENSE),
        (BOEING, None, DENSE),
        (BOEING.replace(f"{'Title':72}KEY", "Title").replace("E+", "D+"), "hb", DENSE),
        (SMTX, None, [[1, 0, 1], [0, 1, 0]]),
        ("# Nodes: 3\n0\t1\n\n1\t2\n2\t0\n0\t1\n", "edges", [[0, 2, 0], [0, 0, 1], [1, 0, 0]]),
        ("% note\n0 0 4 # first\n1.0e+00 0 1\n1 1 3\n", "edges", DENSE),
        ('"source","target","weight"\n"0","0","4"\n1, 0, 1\n1,1,3,\n,,\n', "edges", DENSE),
        ("0;1;inf\n", "edges", [[0, np.inf], [0, 0]]),
    ],
)
def test_text_formats(saved, text, format, dense):
    assert read(saved(text), format) == dense


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_npz(layout):
    matrix = scipy.sparse.csr_array(DENSE).asformat(layout)
    assert read(written(scipy.sparse.save_npz, matrix)) == DENSE


def test_what_scipy_writes_as_harwell_boeing(tmp_path):
    dense = np.triu(np.random.default_rng(0).normal(size=(30, 30)))
    scipy.io.hb_write(str(tmp_path / "a"), scipy.sparse.csc_array(dense))
    with (tmp_path / "a").open() as file:
        for source in (tmp_path / "a", file):
            A = sparse.read(source=source, dtype="float64", device="emulator")
            np.testing.assert_allclose(A.to_scipy().toarray(), dense, rtol=1e-15)


def test_an_smtx_line_may_be_of_any_length():
    count = 200_000
    text = f"1, {count}, {count}\n0 {count}\n{' '.join(map(str, range(count)))}\n"
    assert read(text) == [[1] * count]


@pytest.mark.parametrize(
    "contents, format, message",
    [
        ("# Edges: 2\n0\t1\n1\t0\n", None, 'edge list.*format="edges"'),
        ("0,1,5\n0,2,7\n", None, "edge list"),
        ("% A path\n3 2\n2\n1 3\n2\n", None, "METIS.*convert it"),
        (MARKET, "metis", "format must be one of"),
        (MARKET, "edges", "format is mtx, not edges"),
        (MARKET, "npz", "not a matrix that scipy.sparse.save_npz wrote"),
        (BOEING.replace("RUA", "rsa"), None, "Rutherford-Boeing file of kind RSA.*convert it"),
        (BOEING.replace("RUA", "PUA"), None, "kind PUA"),
        (BOEING.replace("3.00000000E+00", "3,5"), None, "kind RUA"),
        (BOEING.replace("   3   4", "   2   3"), None, "does not list the 3 values"),
        (BOEING.replace("   2   2\n", "   2   9\n"), None, "not below the row count"),
        (SMTX[:-3], None, "need 6 offsets and columns, but the file lists 5"),
        (SMTX.replace("2 1", "2 1.5"), None, "not an integer"),
        (SMTX.replace("2 1", "2 3"), None, "not below the column count"),
        (SMTX.replace("2,", "3000000000,"), None, "past the limit"),
        (npz(indices=[7]), None, "not below the column count"),
        (npz(data=np.array([1.0], object)), None, "allow_pickle=False"),
        (npz(shape=(1, 2**40)), None, "past the limit"),
        (npz()[:-9], None, "not a matrix"),
        (written(np.savez, a=[1]), None, "not a matrix"),
        ("# nothing\n", "edges", "holds no numbers"),
        ("0 1\n\n0 -1\n", "edges", "line 3: the index -1 is not"),
        ("0 1.5\n", "edges", "line 1: the index 1.5 is not"),
        ("0 1\n0 1 2\n1 1\n", "edges", "line 2: the number of columns changed"),
        ("0 1 2 3\n", "edges", "found 4 fields"),
        ("0;1;2\n0;1;1,5\n1;1;1\n", "edges", "line 2: .*'1,5'.*decimal point"),
        ("target,source\n0,1\n", "edges", "line 1: .*'target'"),
        ("source,target,time\n0,1,9\n", "edges", "line 1: .*heading"),
        ("0,1\n#N/A,1\n", "edges", "line 2: .*'#N/A'"),
        ("0,1,#DIV/0!\n", "edges", "line 1: .*'#DIV/0!'"),
        ("0 1 1e999\n", "edges", "line 1: a number overflows float64"),
        ("0 1 1\n1 1 1e99\n", "edges", "line 2: .*overflows float32"),
        ("0 1\n0 99999999999\n", "edges", "line 2: .*past the limit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(contents, format, message):
    with pytest.raises(sparse.SparseWaveError, match=message):
        read(contents, format, "float32")


def test_what_is_no_readable_file(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(MARKET.encode()))
    with (tmp_path / "a.gz").open(encoding="utf-8") as text:
        for source, message in ((text, "mode 'rb'"), (3, "not int"), (None, "one file")):
            with pytest.raises(sparse.SparseWaveError, match=message):
                sparse.read(source, device="emulator")


TINY = scipy.sparse.csr_array([[1e-60, 1], [-1e-60, 0]])
REPEATED = scipy.sparse.coo_array(([1e-60, 1e-60, 1e-60, 1, -1], ([0, 0, 1, 2, 2], [0] * 5)))


@pytest.mark.parametrize(
    "make",
    [
        lambda dtype: read("0 0 1e-60\n1 0 -1e-60\n1 1 0\n", "edges", dtype),
        lambda dtype: sparse.upload(TINY, dtype, "emulator"),
        lambda dtype: sparse.upload(REPEATED, dtype, "emulator"),
        lambda dtype: sparse.upload(TINY.sign(), dtype, "emulator").with_values(TINY.data),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_nonzeros_that_become_zeros_warn_once(make, dtype):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make("float64")
        make(dtype)
    (warning,) = caught
    assert f"{dtype} rounds 2 of" in str(warning.message)
    assert 'dtype="float64"' in str(warning.message)
    assert warning.filename == __file__
