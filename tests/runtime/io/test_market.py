"""What the text of a Matrix Market file means. test_market_files.py covers its wrappings."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import read_matrix

CLEAN = (
    b"%%MatrixMarket matrix coordinate real general\n% note\n2 3 3\n1 1 1.5\n2 3 -20\n1 2 0.25\n"
)
DENSE = [[1.5, 0.25, 0], [0, 0, -20]]


def market(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", *lines, ""]).encode()


def general(*lines):
    return market("coordinate real general", *lines)


@pytest.fixture
def read(tmp_path):
    def read(contents, dtype="float64"):
        (tmp_path / "a.mtx").write_bytes(contents)
        return read_matrix(tmp_path / "a.mtx", dtype).to_scipy().toarray().tolist()

    return read


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.decode().encode("utf-16"),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN[1:],
        b"  " + CLEAN.replace(b"\n", b" \n\t"),
        CLEAN.replace(b" ", b"\t"),
        b"\n" + CLEAN.replace(b"\n", b"\n \n\n"),
        b"% licence\n" + CLEAN,
        CLEAN.replace(b"\n", b"\n% caf\xe9 \x85 \x82\xa0 \xe2\x80\xa8 1 1 inf \xe2\n"),
        CLEAN.replace(b"1.5", b"1.5 % why"),
        CLEAN[:-1],
        CLEAN + b"\x1a",
        CLEAN.replace(b"1 1 1.5", b"+1 01 +1.5"),
        CLEAN.replace(b"1.5", b"0.015D+02").replace(b"-20", b"-2.d1").replace(b"0.25", b".25E0"),
    ],
    ids=range(18),
)
def test_spellings_of_one_file(read, contents):
    assert read(contents) == DENSE


@pytest.mark.parametrize(
    "kind, lines, dense",
    [
        ("coordinate pattern general", "1 3 2; 1 3; 1 1", [[1, 0, 1]]),
        ("coordinate integer general", "1 2 2; 1 1 -3; 1 2 2.0", [[-3, 2]]),
        ("coordinate integer general", f"1 1 1; 1 1 {2**70}", [[2**70]]),
        ("coordinate real general", "1 1 2; 1 1 1; 1 1 2", [[3]]),
        ("coordinate real general", "1 2 2; 1 1 INF; 1 2 -Infinity", [[np.inf, -np.inf]]),
        ("coordinate real general", "2 1 0", [[0], [0]]),
        ("coordinate real general", "0 0 0", []),
        ("coordinate real symmetric", "2 2 2; 1 1 5; 2 1 7", [[5, 7], [7, 0]]),
        ("coordinate real hermitian", "2 2 2; 1 1 5; 1 2 7", [[5, 7], [7, 0]]),
        ("coordinate pattern symmetric", "3 3 2; 2 1; 1 3", [[0, 1, 1], [1, 0, 0], [1, 0, 0]]),
        ("coordinate real skew-symmetric", "2 2 2; 2 1 7; 2 2 0", [[0, -7], [7, 0]]),
        ("array real general", "2 3; 1; 2; 0; 4; 5; 6", [[1, 0, 5], [2, 4, 6]]),
        ("array real general", "0 3", []),
        ("array integer symmetric", "3 3; 1; 2; 3; 4; 5; 6", [[1, 2, 3], [2, 4, 5], [3, 5, 6]]),
        ("array real skew-symmetric", "3 3; 1; 2; 3", [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
    ],
)
def test_kinds_of_matrix(read, kind, lines, dense):
    assert read(market(kind, *lines.split(";"))) == dense


@pytest.mark.parametrize(
    "contents, line, cause",
    [
        (b"", 1, "is empty"),
        (b"\n% only this\n", 1, "only comments"),
        (bytes(range(256)), 1, "binary file"),
        (b"2 2 1\n1 1 1\n", 1, "expected a banner"),
        (market("coordinate real"), 1, "found 'matrix coordinate real'"),
        (market("coordinate rael general"), 1, "field is 'rael'"),
        (market("coordinate complex hermitian", "1 1 1", "1 1 1 2"), 3, "Hermitian matrix is real"),
        (market("coordinate complex general", "1 1 1", "1 1 1"), 3, "value is two numbers"),
        (market("coordinate complex general", "1 1 1", "1 1 1 2i"), 3, "'2i' is not a number"),
        (market("array pattern general", "1 1"), 1, "a pattern has no values"),
        (general("% note"), 2, "ends before the size line"),
        (general("2 2"), 2, "'rows columns entries'"),
        (general("2 -2 1"), 2, "from 0 up"),
        (general("2 2 " + "9" * 5000), 2, "expected the size line"),
        (market("coordinate real symmetric", "2 3 0"), 2, "square, not 2 x 3"),
        (general("2 2 2", "1 1 1", "", "% note", "2 2 1,5"), 6, "decimal comma"),
        *(
            (general("2 2 1", f"1 1 {value}"), 3, "is not a number")
            for value in ("1.5x", "1.5.2", "1e", ".", "--1", "1+2", "0x10", "1_0", "50%", "\u0663")
        ),
        (general("2 2 1", "1 1 1e999"), 3, "'1e999' overflows float64"),
        (general("2 2 1", "1 1 1 7"), 3, "extra field"),
        (general("2 2 1", "1 1"), 3, "value is missing"),
        (general("2 2 1", "1,1,1"), 3, "separated by plain spaces"),
        (general("2 2 1", "# note", "1 1 1"), 3, "comment starts with %"),
        (general("2 2 1", "1.5 1 1"), 3, "row index '1.5'"),
        (general("2 2 1", "\0\0\0"), 3, "binary data"),
        (market("coordinate pattern general", "2 2 1", "1 1 5"), 3, "says pattern"),
        (market("coordinate integer general", "2 2 1", "1 1 1.5"), 3, "1.5 is not an integer"),
        (general("2 2 2", "1 1 1", "1 0 1"), 4, "column index is 0.*zero-based"),
        (general("2 2 1", "-1 1 1"), 3, "row index is -1"),
        (general("2 3 1", "3 2 1"), 3, "row index is 3, past the 2 rows"),
        (general("2 3 1", f"{2**64 + 1} 2 1"), 3, "past the 2 rows"),
        (general("2 2 2", "1 1 1"), 3, "ends after 1 entries of the 2 that line 2 declares"),
        (general("2 2 1", "1 1 1", "", "2 2 1"), 5, "more entries than the 1"),
        (market("array real symmetric", "2 2", "1", "2", "2", "3"), 6, "is the matrix general"),
        (market("coordinate real skew-symmetric", "2 2 1", "1 1 4"), 3, "diagonal"),
        (
            market("coordinate real symmetric", "3 3 3", "2 1 4", "3 1 1", "1 2 4"),
            5,
            r"both \(1, 2\) and, on line 3, \(2, 1\).*doubled",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_gives_the_line_and_the_cause(read, contents, line, cause):
    with pytest.raises(InputError, match=f"a.mtx, line {line}: .*{cause}"):
        read(contents)


def test_a_value_too_large_for_the_type_gives_its_line(read):
    contents = market("coordinate real symmetric", "2 2 2", "2 2 inf", "% note", "2 1 1e5")
    with pytest.raises(InputError, match="line 5: the entry is 100000.0, which overflows float16"):
        read(contents, "float16")


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_values_and_lines_carry_across_blocks(read, newline):
    values = np.random.default_rng(0).normal(size=(300, 200)) * 10.0 ** np.arange(-100, 100)
    lines = [f"{value!r}\n\n% note" for value in values.T.ravel().tolist()]
    contents = market("array real general", "300 200", *lines).replace(b"\n", newline)
    assert read(contents) == values.tolist()
    with pytest.raises(InputError, match=f"line {2 + 3 * values.size + 1}: "):
        read(contents + b"x")


@pytest.mark.skipif("SPARSEWAVE_MATRICES" not in os.environ, reason="needs SPARSEWAVE_MATRICES")
@pytest.mark.filterwarnings("ignore:The default value for `spmatrix`")
def test_real_matrices_agree_with_scipy():
    paths = sorted(Path(os.environ["SPARSEWAVE_MATRICES"]).glob("real/*.mtx*"))
    assert paths
    for path in paths:
        expected = scipy.sparse.csr_array(scipy.io.mmread(path))
        matrix = read_matrix(path)
        assert matrix.nnz == expected.nnz, path
        assert (matrix.to_scipy() != expected).nnz == 0, path


@pytest.mark.parametrize(
    "kind, lines, expected",
    [
        ("coordinate complex general", ["2 2 2", "1 2 1 2", "1 2 0 .5"], [[0, 1 + 2.5j], [0, 0]]),
        ("coordinate complex symmetric", ["2 2 1", "2 1 1 2"], [[0, 1 + 2j], [1 + 2j, 0]]),
        ("coordinate complex skew-symmetric", ["2 2 1", "2 1 1 2"], [[0, -1 - 2j], [1 + 2j, 0]]),
        ("coordinate complex hermitian", ["2 2 1", "1 2 1 2D0"], [[0, 1 + 2j], [1 - 2j, 0]]),
        ("array complex hermitian", ["2 2", "3 0", "0 1", "0 0"], [[3, -1j], [1j, 0]]),
    ],
)
def test_complex_values(read, kind, lines, expected):
    assert read(market(kind, *lines), "complex128") == read(market(kind, *lines), None) == expected
    with pytest.raises(InputError, match='takes them as dtype="complex128"'):
        read(market(kind, *lines), "float64")
