import hashlib
from dataclasses import replace
from pathlib import Path

import msgpack
import pytest

from sparsewave.bundle.pack import Pack, PackError, encode_pack
from tests.support.programs import PROGRAM, REQUEST

VERSION_1 = Path(__file__).with_name("version1.pack")
"""Never made again: users hold packs like it."""
OTHER = replace(REQUEST, layout_version=4)


def opened(tmp_path, data):
    (tmp_path / "k.pack").write_bytes(data)
    return Pack(tmp_path / "k.pack")


def test_request_keys_never_change():
    assert REQUEST.key == "8a30ac57c3ea3688efa7df0afa95a9e4ef25c6b92742f16f295aa707144699a2"


def test_version_1_stays_readable():
    pack = Pack(VERSION_1)
    assert pack.find(REQUEST) == PROGRAM
    assert pack.find(OTHER) is None
    assert pack.requests() == [REQUEST]


def test_what_is_written_is_read(tmp_path):
    shorter = replace(PROGRAM, kernels=PROGRAM.kernels[1:])
    pack = opened(tmp_path, encode_pack({REQUEST: PROGRAM, OTHER: shorter}))
    assert (pack.find(REQUEST), pack.find(OTHER)) == (PROGRAM, shorter)


def test_the_bytes_depend_on_no_order():
    shuffled = replace(REQUEST, attributes=dict(reversed(REQUEST.attributes.items())))
    first = encode_pack({REQUEST: PROGRAM, OTHER: PROGRAM})
    assert encode_pack({OTHER: PROGRAM, shuffled: PROGRAM}) == first


def test_every_flipped_bit_and_every_cut_is_noticed(tmp_path):
    data = VERSION_1.read_bytes()
    for place in range(len(data)):
        flipped = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        for damaged in (flipped, data[:place]):
            with pytest.raises(PackError, match="k.pack"):
                opened(tmp_path, damaged)


@pytest.mark.parametrize("body", [b"", b"\x01", msgpack.packb({REQUEST.key: b"not zlib"})])
def test_nonsense_under_a_right_checksum_is_refused(tmp_path, body):
    data = VERSION_1.read_bytes()[:12] + hashlib.sha256(body).digest() + body
    with pytest.raises(PackError, match="is malformed"):
        opened(tmp_path, data).find(REQUEST)
    with pytest.raises(PackError, match="is malformed"):
        opened(tmp_path, data).requests()


def test_a_later_version_is_named(tmp_path):
    data = bytearray(VERSION_1.read_bytes())
    data[8] = 2
    with pytest.raises(
        PackError, match="has format version 2, but this SparseWave reads version 1"
    ):
        opened(tmp_path, data)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PackError, match="cannot read the kernel pack .*absent: No such file"):
        Pack(tmp_path / "absent")
