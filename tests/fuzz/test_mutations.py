"""Damaged input through the tools: each ends in success or in a clean error."""

import bz2
import contextlib
import gzip
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import limits, read_matrix
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.tools import bundle, opt
from tests.fuzz.mutations import encoded, mutants
from tests.fuzz.settings import seeded
from tests.support.bundles import VERSION1, spmm_program

ROOT = Path(__file__).parents[2]
COMPILE = "builtin.module(sparsewave-to-amdgpu-pipeline{chip=gfx1101 binary-format=isa})"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mutants")


def succeeds(tool, *arguments):
    """An exception passes through, and so fails the test."""
    errors = io.StringIO()
    with contextlib.redirect_stderr(errors), contextlib.redirect_stdout(io.StringIO()):
        status = tool.main([*map(str, arguments)])
    assert status in (0, 1)
    assert (status == 1) == ("error: " in errors.getvalue())
    return status == 0


def programs():
    """The manual's examples, and the valid parts of the dialect's and the imports' tests."""
    manual = (ROOT / "docs/language.md").read_text()
    files = [*ROOT.glob("tests/compiler/dialect/**/*.mlir"), *ROOT.glob("examples/*.mlir")]
    files += ROOT.glob("tests/compiler/frontends/**/*.mlir")
    parts = re.findall(r"```mlir\n(.*?)```", manual, flags=re.DOTALL)
    for file in sorted(files):
        parts += re.split(r"^// -----$", file.read_text(), flags=re.MULTILINE)
    valid = (part for part in parts if "expected-error" not in part and len(part) < 6000)
    return [re.sub(r"^\s*//.*\n", "", part, flags=re.MULTILINE) for part in valid]


MLIR_WORDS = ["index", "i1", "i128", "f8E5M2", "tensor", "vector", "memref", "bf", "f", "i", "x"]


@seeded(250)
@given(mutants(programs(), MLIR_WORDS))
def test_mlir(folder, text):
    source, printed, again = (folder / name for name in ("in.mlir", "out.mlir", "again.mlir"))
    source.write_bytes(encoded(text))
    if succeeds(opt, source, "-o", printed):
        assert succeeds(opt, printed, "-o", again)
        assert again.read_bytes() == printed.read_bytes()
        succeeds(opt, source, "-o", printed, f"--pass-pipeline={COMPILE}")


PIPELINES = [
    COMPILE,
    "builtin.module(func.func(canonicalize{max-iterations=3}, cse), decompose-position-spmm, "
    "schedule-sparsewave-position{mapping=wave block-size=128 wave-size=64})",
    "builtin.module(convert-sparsewave-to-gpu{spmm-mapping=wave-per-row-tile spmm-tile-size=2 "
    "wave-size=64}, gpu-kernel-outlining, sparsewave-amdgpu-pipeline{chip=gfx942:xnack- "
    "opt-level=1 abi-version=500 index-bitwidth=32 features='+xnack' lower-host=false})",
    "builtin.module(sparsewave-to-nvptx-pipeline{chip=sm_90 spmm-mapping=thread-per-position "
    "spmm-position-chunk-size=2 spmm-block-size=96 hardware-atomics=true})",
]


@seeded(120)
@given(mutants(PIPELINES, ["true", "false", "none", "any", "gpu.module(", "func.func("]))
def test_pipelines(folder, pipeline):
    (folder / "spmm.mlir").write_text(spmm_program())
    succeeds(opt, folder / "spmm.mlir", "-o", folder / "out.mlir", f"--pass-pipeline={pipeline}")


@pytest.mark.parametrize("name", ["spmm", "attention"])
def test_manifests(name, tmp_path):
    copy = shutil.copytree(VERSION1 / name, tmp_path / name, copy_function=shutil.copyfile)
    manifest = copy / "manifest.json"

    @seeded(80)
    @given(mutants([manifest.read_text()], ["null", "true", "[]", "{}", "../", "\\ud800"]))
    def verify(text):
        manifest.write_bytes(encoded(text))
        succeeds(bundle, "--verify", copy)

    verify()


MATRICES = [
    f"%%MatrixMarket matrix {kind}\n% A comment\n{entries}\n"
    for kind, entries in [
        ("coordinate real general", "3 4 4\n1 1 1.5\n3 4 -2e3\n2 2 1.5D+02\n1 1 +.5"),
        ("coordinate integer symmetric", "3 3 3\n1 1 7\n3 1 -2\n3 2 40"),
        ("coordinate pattern general", "2 33 2\n1 33\n2 1"),
        ("coordinate real skew-symmetric", "3 3 2\n2 1 0.25\n3 1 inf"),
        ("array real general", "2 2\n1\n0\n3.5\n4"),
        ("array integer symmetric", "2 2\n1\n2\n3"),
    ]
]
MARKET_WORDS = ["complex", "hermitian", "array", "pattern", "symmetric", "e", "D", "inf"]


def read_or_refuse(path, contents):
    path.write_bytes(contents)
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(InputError):
        patch.setattr(limits, "memory_limit", lambda: 2**28)
        return read_matrix(path, "float64")
    return None


@seeded(600)
@given(mutants(MATRICES, MARKET_WORDS))
def test_matrix_market_text(folder, text):
    """What is read must be a sound matrix, and hold what the file's own numbers add up to."""
    csr = read_or_refuse(folder / "a.mtx", encoded(text))
    if csr is None:
        return
    assert Csr.from_arrays(csr.offsets, csr.columns, csr.values, csr.shape).slots is None
    banner, *lines = text.lower().strip("\ufeff \t\r\n").splitlines()
    size, *entries = filter(None, (line.partition("%")[0].split() for line in lines))
    assert csr.shape == (int(size[0]), int(size[1]))
    values = [1 if "pattern" in banner else float(e[-1].replace("d", "e")) for e in entries]
    if "general" in banner and np.isfinite(values).all():
        assert csr.values.sum() == pytest.approx(sum(values), abs=1e-12 * sum(map(abs, values)))


@seeded(100)
@given(st.sampled_from([gzip.compress, bz2.compress]), st.randoms(use_true_random=True))
def test_a_flipped_bit_in_a_compressed_file_never_changes_the_matrix(folder, compress, random):
    contents = bytearray(compress(MATRICES[0].encode()))
    contents[random.randrange(len(contents))] ^= 1 << random.randrange(8)
    csr = read_or_refuse(folder / "a.mtx.gz", contents)
    assert csr is None or csr.values.tolist() == [2, 150, -2000]
