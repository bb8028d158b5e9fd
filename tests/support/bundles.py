"""Programs to bundle, their buffers and dense references, and a launcher that acts as lrrt."""

import json
import re
import struct
from pathlib import Path

import numpy as np

from sparsewave.runtime import emulator
from sparsewave.tools import bundle as tool

TESTS = Path(__file__).parents[1]
EXPORTED = TESTS / "compiler/frontends/torch/exported"
VERSION1 = TESTS / "bundle/manifest/version1"
ROWS, COLUMNS, DEPTH = 37, 29, 16
"""As in the exported files, whose attention has a scale of 1/4 and 8 value columns."""

ATTENTION_KERNELS = {
    "sparse_attention_scores": "rowOffsets columnIndices maskValues query transposedKey scores",
    "sparse_attention_row_max": "rowOffsets scores rowMaximum",
    "sparse_attention_exp": "rowOffsets rowMaximum scores",
    "sparse_attention_row_sum": "rowOffsets scores rowSum",
    "sparse_attention_normalize": "rowOffsets rowSum scores",
    "sparse_attention_output": "rowOffsets columnIndices scores value output",
}
ATTENTION_LAUNCHES = list(zip(ATTENTION_KERNELS, [ROWS] * 5 + [ROWS * 8], strict=True))


def program(operation, *dense, name="layer", index="i32", value="f32", nnz="?", body="", head=""):
    """A function of one operation on a CSR matrix of `ROWS` rows, and arrays of those shapes."""
    types = [f"{ROWS + 1}x{index}", f"{nnz}x{index}", *(f"{s}x{value}" for s in (nnz, *dense))]
    types = [f"memref<{type}>" for type in types]
    names = [f"%a{at}" for at in range(len(types))]
    parameters = ", ".join(map("{}: {}".format, names, types))
    call = f"sparsewave.{operation} {', '.join(names)} {body} : {', '.join(types)}"
    return f"func.func @{name}({parameters}) {{\n{head}\n{call}\nreturn\n}}\n"


def spmm_program(width=4, **options):
    return program("spmm", f"{COLUMNS}x{width}", f"{ROWS}x{width}", **options)


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def poison(*shape):
    return np.full(shape, np.nan, np.float32)


def pattern(density):
    """With empty rows at the start, in the middle and at the end, and a full one."""
    stored = np.random.default_rng(0).random((ROWS, COLUMNS)) < density
    stored[5] = density > 0
    stored[[0, 1, 20, ROWS - 1]] = False
    offsets = np.concatenate([[0], stored.sum(axis=1).cumsum()]).astype(np.int32)
    return stored, {"rowOffsets": offsets, "columnIndices": stored.nonzero()[1].astype(np.int32)}


def spmm_case(width=4, density=0.3):
    """The buffers, and the output that is right."""
    stored, buffers = pattern(density)
    matrix, rhs = random(ROWS, COLUMNS) * stored, random(COLUMNS, width)
    buffers |= {"values": matrix[stored], "rhs": rhs, "output": poison(ROWS, width)}
    return buffers, matrix.astype(np.float64) @ rhs


def attention_case(density=0.3, gain=1):
    stored, buffers = pattern(density)
    query, key, value = random(ROWS, DEPTH) * gain, random(DEPTH, COLUMNS), random(COLUMNS, 8)
    buffers |= {"query": query, "transposedKey": key, "value": value, "output": poison(ROWS, 8)}
    buffers |= {name: poison(stored.sum()) for name in ("maskValues", "scores")}
    buffers |= {name: poison(ROWS) for name in ("rowMaximum", "rowSum")}
    scores = np.where(stored, query.astype(np.float64) @ key / 4, -1e300)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True)) * stored
    return buffers, weights @ value / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def launch_by_manifest(folder, launches, buffers):
    """Knows nothing but the manifest's text, so it shares no mistake with the loader."""
    kernels = {kernel["name"]: kernel for kernel in manifest_of(folder)["kernels"]}
    memory = emulator.Memory()
    addresses = {name: memory.map(array) if array.size else 0 for name, array in buffers.items()}
    for name, n in launches:
        kernel = kernels[name]
        kernarg = bytearray(kernel["kernarg_size"])
        for argument in kernel["args"]:
            struct.pack_into("<Q", kernarg, argument["offset"], addresses[argument["name"]])
        grid = re.fullmatch(r"ceil_div\(n, (\d+)\) \* (\d+)", kernel["grid"][0])
        blocks, rest = divmod(-(-n // int(grid[1])) * int(grid[2]), kernel["block"][0])
        assert rest == 0
        module = emulator.load((folder / kernel["code_object"]).read_bytes())
        module.kernel(kernel["symbol"]).launch(
            memory, (blocks, 1, 1), tuple(kernel["block"]), bytes(kernarg)
        )


def written(directory, text, chip="gfx1101", *flags):
    """The folder of a program's bundle, which verifies."""
    source, folder = directory / "in.mlir", directory / "out"
    source.write_text(text)
    assert tool.main([str(source), "--chip", chip, "-o", str(folder), *flags]) == 0
    assert tool.main(["--verify", str(folder)]) == 0
    return folder


def check_spmm(folder, n=ROWS, **case):
    buffers, expected = spmm_case(**case)
    launch_by_manifest(folder, [("spmm", n)], buffers)
    assert_close(buffers["output"], expected)
