import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.matrices.csr import Csr

GOOD = {"offsets": [0, 2, 2, 3], "columns": [0, 2, 1], "values": [1.0, 2.0, 3.0], "shape": (3, 4)}
DENSE = np.array([[1, 0, 2, 0], [0, 0, 0, 0], [0, 3, 0, 0], [4, 5, 0, 6], [0] * 4, [0] * 4], float)
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def make(**changes):
    return Csr.from_arrays(**GOOD | changes)


def in_format(name):
    matrix = scipy.sparse.csr_array(DENSE)
    return matrix.tobsr((3, 2)) if name == "bsr" else matrix.asformat(name)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"offsets": [0, 2, 3]}, "row_offsets has 3 elements, but 3 rows need 4"),
        ({"offsets": []}, "row_offsets has 0 elements"),
        ({"offsets": [1, 2, 2, 3]}, "row_offsets[0] is 1"),
        ({"offsets": [0, 2, 1, 3]}, "row_offsets[2] is 1, a step back from 2"),
        ({"offsets": np.array([0, 2, 1, 3], np.uint8)}, "row_offsets[2] is 1, a step back"),
        ({"offsets": [0, 2, 2, 2]}, "row_offsets[3] is 2, but offsets end at the value count, 3"),
        ({"offsets": [0, 2, 2, 2**32 + 3]}, "row_offsets[3] is 4294967299"),
        ({"offsets": [0.0, 2.0, 2.0, 3.0]}, "row_offsets must hold integers, not float64"),
        ({"columns": [0, 2]}, "column_indices has 2, values has 3"),
        ({"columns": [0, -1, 1]}, "column_indices[1] is -1, which is negative"),
        ({"columns": [0, 2, 4]}, "column_indices[2] is 4, which is not below the column count, 4"),
        ({"columns": [0, 2, 2**32 + 1]}, "column_indices[2] is 4294967297"),
        ({"columns": np.array([0, 2, 2**64 - 1], np.uint64)}, "is 18446744073709551615"),
        ({"columns": [True, False, True]}, "column_indices must hold integers, not bool"),
        ({"columns": [[0, 2, 1]]}, "column_indices must have one dimension"),
        ({"columns": [[0, 2], [1]]}, "column_indices cannot be read as an array"),
        ({"shape": (3, -4)}, "negative dimension"),
        ({"shape": (3, 4.0)}, "shape must be two integers"),
        ({"shape": 3}, "shape must be two integers"),
        ({"shape": (3, 2**70)}, "64-bit indices"),
        ({"values": [1, 2j, 3], "dtype": "f32"}, "complex values are unsupported"),
        ({"values": ["1", "2", "3"]}, "values must hold real numbers"),
        ({"values": np.ma.masked_equal([1, 2, 3], 2)}, "masked"),
        ({"values": [1, 1e39, 3], "dtype": "f32"}, "values[1] is 1e+39, which overflows float32"),
        ({"values": [1, 2, 70000], "dtype": "f16"}, "values[2] is 70000, which overflows float16"),
        ({"values": [1e39, 2, 3], "dtype": "bfloat16"}, "overflows bfloat16"),
        (
            {"columns": [1, 1, 1], "values": [4e4, 4e4, 1], "dtype": "f16"},
            "values[0] and its repeats add up to 80000.0, which overflows float16",
        ),
        ({"columns": [1, 1, 1], "values": [1e308, 1e308, 1]}, "overflows float64"),
        ({"dtype": "int32"}, "dtype must be one of float16, bfloat16, float32, float64"),
        ({"dtype": "real"}, "not real"),
    ],
)
def test_an_error_names_the_array_the_place_and_the_value(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make(**changes)


def test_the_shape_is_given_not_derived():
    assert make(shape=(3, 9)).to_scipy().shape == (3, 9)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (2, 3)])
def test_no_entries(shape):
    for matrix in (
        Csr.from_arrays([0] * (shape[0] + 1), [], [], shape),
        Csr.from_coordinates([], [], [], shape),
    ):
        assert (matrix.shape, matrix.nnz) == (shape, 0)
        assert matrix.offsets.tolist() == [0] * (shape[0] + 1)


@pytest.mark.parametrize("width, index", [(4, np.int32), (2**31, np.int64), (2**62, np.int64)])
@pytest.mark.parametrize("given", [np.int64, np.uint64, ">i8"])
def test_indices_are_narrowed_only_when_they_fit(width, index, given):
    matrix = make(
        offsets=np.array(GOOD["offsets"], given),
        columns=np.array([width - 1, 0, 1], given),
        shape=(3, width),
    )
    assert matrix.offsets.dtype == matrix.columns.dtype == index
    assert matrix.columns.tolist() == [0, width - 1, 1]


@pytest.mark.parametrize(
    "given, stored",
    [
        (bool, np.float32),
        (np.int8, np.float32),
        (np.int32, np.float64),
        (np.longdouble, np.float64),
        (">f4", np.float32),
        (np.float16, np.float16),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
    ],
)
def test_value_types(given, stored):
    matrix = make(values=np.array([1, 0, 1], given))
    assert matrix.values.dtype == stored
    assert matrix.to_scipy().data.tolist() == [1, 0, 1]


@pytest.mark.parametrize("columns", [[0, 2, 1], [2, 2, 1]])
def test_stored_infinities_and_nans_are_kept(columns):
    matrix = make(columns=columns, values=[-np.inf, 1, np.nan], dtype="f16")
    assert matrix.values[0] == -np.inf
    assert np.isnan(matrix.values[-1])


@pytest.mark.parametrize("name", FORMATS)
def test_every_scipy_format(name):
    assert np.array_equal(Csr.from_scipy(in_format(name)).to_scipy().toarray(), DENSE)
    empty = scipy.sparse.csr_matrix((2, 3)).asformat(name)
    assert Csr.from_scipy(empty).offsets.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "name, array, value, message",
    [
        ("csr", "indices", 10**9, "column_indices[1] is 1000000000"),
        ("csr", "indptr", 10**9, "a step back from 1000000000"),
        ("csc", "indices", -7, "indices[1] is -7"),
        ("csc", "indptr", 10**9, "a step back from 1000000000"),
        ("coo", "row", 10**9, "row_indices[1] is 1000000000"),
        ("coo", "col", -7, "column_indices[1] is -7"),
        ("bsr", "indices", 2, "not below the block column count, 2"),
        ("bsr", "indptr", -7, "indptr[1] is -7"),
        ("lil", "rows", [0, 1], "rows[1] has 2 elements, but data[1] has 0"),
    ],
)
def test_corrupt_scipy_arrays_are_caught(name, array, value, message):
    matrix = in_format(name)
    getattr(matrix, array)[1] = value
    with pytest.raises(InputError, match=re.escape(message)):
        Csr.from_scipy(matrix)


def test_diagonals_without_offsets_are_caught():
    matrix = in_format("dia")
    matrix.offsets = matrix.offsets[1:]
    with pytest.raises(InputError, match="one integer offset a diagonal"):
        Csr.from_scipy(matrix)


@pytest.mark.parametrize(
    "given, message",
    [(DENSE, "not ndarray"), (scipy.sparse.coo_array(np.ones(3)), "two dimensions")],
)
def test_what_is_no_sparse_matrix_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Csr.from_scipy(given)


def test_scipy_is_imported_late():
    script = "import sys, sparsewave.runtime.io; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
