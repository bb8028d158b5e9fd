"""Compression, archives, and the limits on what a file may ask for."""

import bz2
import gzip
import io
import lzma
import os
import tarfile

import pytest

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import limits, read_matrix

BANNER = b"%%MatrixMarket matrix coordinate real general\n"
MATRIX = BANNER + b"2 2 2\n1 1 3\n2 2 4\n"
OTHER = BANNER + b"1 1 1\n1 1 9\n"
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


def tar(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, contents in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return stream.getvalue()


def bomb(start, filler):
    """A small file that unpacks to `start` and then 4 GiB of `filler`."""
    return gzip.compress(start) + gzip.compress(filler * (2**22 // len(filler))) * 1024


def huge_member(kind):
    member = tarfile.TarInfo("notes.txt")
    member.type, member.size = kind, 2**32
    return member.tobuf()


@pytest.fixture
def read(tmp_path):
    def read(contents):
        (tmp_path / "download").write_bytes(contents)
        return read_matrix(tmp_path / "download").values.tolist()

    return read


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
@pytest.mark.parametrize(
    "contents",
    [
        MATRIX,
        tar({"m/m_b.mtx": OTHER, "m/m.mtx": MATRIX, "m/m_coord.mtx": OTHER}),
        tar({"._any.mtx": b"\0", "any.mtx": MATRIX, "README": b"text"}),
    ],
    ids=["plain", "suitesparse", "only-matrix"],
)
def test_wrappings_are_known_by_their_contents(read, compress, contents):
    assert read(compress(contents)) == [3, 4]


def test_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(MATRIX))
    os.close(writer)
    assert read_matrix(f"/dev/fd/{reader}").values.tolist() == [3, 4]
    os.close(reader)


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("contents", [MATRIX, tar({"m/m.mtx": MATRIX})], ids=["plain", "tar"])
def test_damage_is_reported(read, compress, contents):
    packed = compress(contents)
    for damaged in (packed[:-20], packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:]):
        with pytest.raises(InputError, match="download.*: the file is damaged or cut short"):
            read(damaged)


@pytest.mark.parametrize(
    "contents, message",
    [
        (tar({"README": b"text"}), "holds no .mtx file"),
        (tar({"a.mtx": MATRIX, "b.mtx": OTHER}), "2 matrices, such as 'a.mtx' and 'b.mtx'"),
        (tar({"m/m.mtx": MATRIX + b"x"}), r"download \(m/m.mtx\), line 5: "),
        (b"PK\x03\x04", "zip archive"),
        (gzip.compress(gzip.compress(MATRIX)), "compressed twice"),
        (b"version https://git-lfs.example/spec/v1\n", "Git LFS pointer"),
        (BANNER + b"3000000000 1 0\n", "line 2: .*limit of 2,147,483,647 rows or columns"),
        (BANNER + b"9 9 1000000000000\n1 1 1\n", "line 2: .*GiB of memory"),
        (b"%%MatrixMarket matrix array real general\n9999999 9999999\n", "GiB of memory"),
        (bomb(b"", b"\0"), "line 1: the line is past the limit"),
        (bomb(BANNER, b"\n"), "header is past the limit"),
        (bomb(BANNER, b"%" * 9999 + b"\n"), "text is past the limit"),
        (bomb(MATRIX, b"1"), "line 5: the line is past the limit"),
        (bomb(MATRIX, b"1 1 1\n"), "line 5: more entries"),
        (bomb(BANNER + b"9 9 1000000\n", b"% padding\n"), "text is past the limit"),
        (bomb(huge_member(tarfile.REGTYPE), b"\0"), "limit of 128 MiB"),
        (bomb(huge_member(tarfile.XHDTYPE), b"\0"), "limit of 128 MiB"),
        (bomb(b"", tarfile.TarInfo("empty").tobuf()), "limit of 1,000 members"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(read, contents, message):
    with pytest.raises(InputError, match=message):
        read(contents)


def test_rows_count_towards_memory(read, monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 2 * 2**30)
    with pytest.raises(InputError, match="the limit is 2.0 GiB"):
        read(BANNER + b"1000000000 1 0\n")
