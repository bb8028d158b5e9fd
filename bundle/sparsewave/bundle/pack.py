"""The kernel pack: compiled programs in one file, found by their requests' keys.

Version 1 is the magic, the version as a little-endian u32, the SHA-256 of the rest, and a
MessagePack map from key to entry, sorted by key. An entry is a zlib stream of its own, so that
opening a pack decodes nothing that is not asked for.
"""

import hashlib
import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import msgpack

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.kernel import Argument, Kernel, Program, Resources
from sparsewave.bundle.request import Request

VERSION = 1
_MAGIC = b"SWAVEPAK"
_HEADER = struct.Struct("<8sI32s")
_MAX_ENTRY_BYTES = 256 << 20
_MALFORMED = (ValueError, TypeError, KeyError, zlib.error, msgpack.UnpackException)


class PackError(InputError):
    """A pack cannot be read."""


class Pack:
    """A pack file, read and verified."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                digest = self._digest_in(file.read(_HEADER.size))
                body = file.read()
        except OSError as error:
            raise PackError(f"cannot read the kernel pack {path}: {error.strerror}") from None
        if hashlib.sha256(body).digest() != digest:
            raise self._damaged("its checksum does not match")
        try:
            self._entries: dict[str, bytes] = dict(msgpack.unpackb(body))
        except _MALFORMED:
            raise self._damaged("its index is malformed") from None

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, request: Request) -> Program | None:
        entry = self._entries.get(request.key)
        if entry is None:
            return None
        try:
            kernels = _decoded(entry)["kernels"]
            return Program(request.target, tuple(map(_decode_kernel, kernels)))
        except _MALFORMED:
            raise self._damaged(f"its entry for {request.name} is malformed") from None

    def requests(self) -> list[Request]:
        """Returns the request of each program."""
        try:
            return [
                Request.from_json(json.loads(_decoded(e)["request"]))
                for e in self._entries.values()
            ]
        except _MALFORMED:
            raise self._damaged("one of its requests is malformed") from None

    def _digest_in(self, header: bytes) -> bytes:
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            raise PackError(f"{self.path} is not a kernel pack")
        _, version, digest = _HEADER.unpack(header)
        if version != VERSION:
            raise PackError(
                f"the kernel pack {self.path} has format version {version}, but this SparseWave "
                f"reads version {VERSION}; upgrade it, or make the pack again"
            )
        return bytes(digest)

    def _damaged(self, how: str) -> PackError:
        return PackError(f"the kernel pack {self.path} is damaged: {how}")


def encode_pack(programs: Mapping[Request, Program]) -> bytes:
    """Returns the bytes of a pack, which are always the same for the same programs."""
    entries = {request.key: _encode(request, program) for request, program in programs.items()}
    body = msgpack.packb(dict(sorted(entries.items())))
    return _HEADER.pack(_MAGIC, VERSION, hashlib.sha256(body).digest()) + bytes(body)


def _encode(request: Request, program: Program) -> bytes:
    entry = {
        "request": json.dumps(request.to_json(), sort_keys=True),
        "kernels": [_encode_kernel(kernel) for kernel in program.kernels],
    }
    return zlib.compress(msgpack.packb(entry))


def _encode_kernel(kernel: Kernel) -> dict[str, Any]:
    return {
        "symbol": kernel.symbol,
        "code": kernel.code,
        "arguments": [(a.type, a.offset, a.size, a.value) for a in kernel.arguments],
        "kernarg_size": kernel.kernarg_size,
        "block_size": kernel.block_size,
        "blocks": kernel.blocks,
        "resources": kernel.resources and astuple(kernel.resources),
        **({"assembly": kernel.assembly} if kernel.assembly else {}),
    }


def _decoded(entry: bytes) -> Any:
    return msgpack.unpackb(zlib.decompressobj().decompress(entry, _MAX_ENTRY_BYTES), use_list=False)


def _decode_kernel(fields: Mapping[str, Any]) -> Kernel:
    return Kernel(
        fields["symbol"],
        fields["code"],
        tuple(Argument(*argument) for argument in fields["arguments"]),
        fields["kernarg_size"],
        fields["block_size"],
        fields["blocks"],
        fields["resources"] and Resources(*fields["resources"]),
        fields.get("assembly"),
    )
