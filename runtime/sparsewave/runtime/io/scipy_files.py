"""The formats that SciPy reads for us: its own `.npz`, and Harwell-Boeing."""

import io
import re
import zipfile
from typing import IO, Any

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import limits
from sparsewave.runtime.io.source import Source, naming
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.values import holding

HARWELL_BOEING_HEADER = re.compile(
    r".*\n[ 0-9]+\n([RCPIQ][SUHZR][AE]) +([0-9]{1,14}) +([0-9]{1,14}) +([0-9]{1,14})\b.*\n *\(.*\n",
    re.IGNORECASE,
)
"""Four lines. The third has the kind, such as RUA, and counts the rows, columns and entries."""
_CARD = 80
"""The width of a header line, which SciPy insists on but editors trim."""


def read_npz(stream: IO[bytes], name: str, dtype: np.dtype[Any]) -> Csr:
    """Reads what `scipy.sparse.save_npz` wrote. SciPy loads no pickles."""
    from scipy.sparse import load_npz

    contents = io.BytesIO(stream.read())  # A zip archive is read from its end, unlike a pipe.
    with naming(name):
        try:
            with zipfile.ZipFile(contents) as archive:
                if "format.npy" not in archive.namelist():
                    raise ValueError("it has no format.npy")
                if sum(each.file_size for each in archive.infolist()) > limits.memory_limit():
                    raise ValueError("its arrays do not fit in memory")
            contents.seek(0)
            matrix = load_npz(contents)
        except Exception as error:  # Damage surfaces as almost any type.
            raise InputError(
                f"not a matrix that scipy.sparse.save_npz wrote ({error}); "
                "unpack any other zip archive first"
            ) from error
        limits.check_size(matrix.shape[0], matrix.shape[-1], matrix.data.size)
        return Csr.from_scipy(matrix, holding(dtype, matrix.dtype))


def read_harwell_boeing(source: Source, dtype: np.dtype[Any]) -> Csr:
    """Reads the real, unsymmetric, assembled kind, which Rutherford-Boeing shares."""
    if not (header := HARWELL_BOEING_HEADER.match(source.head)):
        raise source.error(1, "expected the four lines of a Harwell-Boeing header")
    kind, (rows, columns, count) = header[1].upper(), map(int, header.groups()[1:])
    with naming(source.name):
        limits.check_size(rows, columns, count)
    cards = "".join(f"{source.read_line().rstrip():{_CARD}}\n" for _ in range(4))
    body = source.read_rest(columns + count)
    with naming(source.name):
        try:
            matrix = _parse_harwell_boeing(cards, body, columns, count)
        except Exception as error:  # Damage surfaces as almost any type.
            raise InputError(
                f"SciPy cannot read this Harwell-Boeing or Rutherford-Boeing file of kind {kind} "
                f"({' '.join(str(error).split())}); convert it to Matrix Market, or download it "
                "in that format"
            ) from error
        return Csr.from_scipy(matrix, dtype)


def _parse_harwell_boeing(cards: str, body: str, columns: int, count: int) -> Any:
    """SciPy finds each array by counting bytes, and may stop in silence at a bad number."""
    from scipy.io import hb_read

    lines = body.upper().replace("D", "E").splitlines()
    text = "".join(f"{line.rstrip()}\n" for line in lines if line.strip())
    matrix = hb_read(io.StringIO(cards + text), spmatrix=False)
    listed = np.array(text.split()[columns + 1 + count :], np.float64)
    if len(listed) != count or not np.array_equal(listed, matrix.data, equal_nan=True):
        raise ValueError(f"it does not list the {count:,} values that line 3 declares")
    return matrix
