"""Writes a bundle's manifest.

One of lrrt's parsers takes the first textual match of a key, and knows no escapes. So keys keep
the order that they have here, and no value may look like a key.
"""

import hashlib
import json
import re
from typing import Any

from sparsewave.bundle.manifest.applications import ATTENTION_PREFIX, AUTO, ROWS
from sparsewave.bundle.manifest.contents import (
    DTYPES,
    BundledKernel,
    Contents,
    Signature,
)

VERSION = 1
MANIFEST = "manifest.json"
POINTER_SIZE = 8

LRRT_KEYS = frozenset(
    {"manifest_version", "target", "kernels", "sparsewave"}
    | {"name", "symbol", "code_object", "args", "kernarg_size", "block", "grid"}
    | {"shared_memory_bytes", "workspace_bytes", "type", "offset", "size"}
)
_SYMBOL = re.compile(r"(?!llvm\.)[A-Za-z_][\w$.]*(?<!\.kd)", re.ASCII)

Object = dict[str, Any]


def symbol_objection(symbol: str) -> str | None:
    """Returns the reason why `symbol` cannot name a kernel, or None if it can."""
    if symbol in LRRT_KEYS:
        return "lrrt would take it for a key of the manifest"
    if not _SYMBOL.fullmatch(symbol):
        return (
            "a symbol is an ASCII letter or '_', then those, digits, '$' and '.', "
            "and neither starts with 'llvm.' nor ends in '.kd'"
        )
    return None


def files_of(contents: Contents) -> dict[str, bytes]:
    """Returns the bundle's files by their paths within the folder, with the manifest last."""
    text = json.dumps(describe(contents), indent=2) + "\n"
    return {**{kernel.path: kernel.code for kernel in contents.kernels}, MANIFEST: text.encode()}


def describe(contents: Contents) -> Object:
    signature = contents.signature
    return {
        "manifest_version": VERSION,
        "target": contents.chip,
        "kernels": sorted(map(_kernel, contents.kernels), key=lambda kernel: kernel["name"]),
        "sparsewave": {
            "application": signature.application.name,
            "buffers": [_buffer(signature, name) for name in sorted(signature.application.buffers)],
            "specialization": _specialization(signature),
        },
    }


def sha256(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()


def _kernel(kernel: BundledKernel) -> Object:
    return {
        "name": kernel.stage.name,
        "symbol": kernel.symbol,
        "code_object": kernel.path,
        "args": [_argument(kernel, at) for at in range(len(kernel.stage.arguments))],
        "kernarg_size": kernel.info.kernarg_size,
        "block": [kernel.block_size, 1, 1],
        "grid": [str(kernel.grid), 1, 1],
        "shared_memory_bytes": 0,
        "workspace_bytes": 0,
        "sparsewave": _details(kernel),
    }


def _argument(kernel: BundledKernel, at: int) -> Object:
    name, slot = kernel.stage.arguments[at], kernel.info.arguments[at]
    argument = {"name": name, "type": "ptr", "offset": slot.offset, "size": slot.size}
    if kernel.signature.application.is_attention:
        buffer = _buffer(kernel.signature, name)
        argument |= {"tensor": buffer["tensor"], "kind": buffer["kind"]}
    return argument


def _details(kernel: BundledKernel) -> Object:
    signature = kernel.signature
    work: Object = {"operation": kernel.stage.operation, "mapping": kernel.mapping}
    if kernel.mapping == AUTO:
        work |= {"rows_per_block": kernel.rows_per_block, "panels": kernel.panels}
    launch = {"launch_n": "output_elements" if kernel.counts_elements else "output_rows"}
    code = {
        "hsaco_sha256": sha256(kernel.code),
        "fixed_group_segment_bytes": kernel.info.resources.lds_bytes,
    }
    if signature.application.is_attention:
        role = kernel.stage.name.removeprefix(ATTENTION_PREFIX)
        place = {"application": signature.application.name, "role": role}
        return {**place, **work, **launch, **code, "specialization": _specialization(signature)}
    lanes = {"tile_size": kernel.tile_size, "wavefront_size": kernel.info.wave_size}
    return {**work, **lanes, **code, **launch, "fixed_output_rows": signature.sizes.get(ROWS)}


def _buffer(signature: Signature, name: str) -> Object:
    shape, (kind, dimensions, *_) = signature.shape(name), signature.application.buffers[name]
    tensor: Object = {
        "dtype": DTYPES[signature.element(name)],
        "rank": len(shape),
        "shape": list(shape),
        "specialized": None not in shape,
    }
    if None in shape:
        tensor["dynamic_dimensions"] = [{"index": 0, "name": dimensions[0]}]
    return {"name": name, "type": "ptr", "kind": kind, "tensor": tensor}


def _specialization(signature: Signature) -> Object:
    return {name: signature.sizes.get(name) for name in signature.application.specialization}
