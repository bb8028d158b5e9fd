"""Damaged input through the tools: each ends in success or in a clean error."""

import bz2
import contextlib
import gzip
import io
import re
import shutil
from functools import partial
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


def share_accepted(examples, inputs, accepts):
    """A reader that refused everything would end in clean errors too, so the tests bound this."""
    outcomes = []

    @seeded(examples)
    @given(inputs)
    def attempt(text):
        outcomes.append(accepts(text))

    attempt()
    return np.mean(outcomes)


def programs():
    """The manual's examples, and the valid parts of the dialect's and the imports' tests."""
    manual = (ROOT / "docs/reference/language.md").read_text()
    files = [*ROOT.glob("tests/compiler/dialect/**/*.mlir"), *ROOT.glob("examples/*.mlir")]
    files += ROOT.glob("tests/compiler/frontends/**/*.mlir")
    aliases, *examples = re.findall(r"```mlir\n(.*?)```", manual, flags=re.DOTALL)
    parts = [aliases + example for example in examples]
    for file in sorted(files):
        parts += re.split(r"^// -----$", file.read_text(), flags=re.MULTILINE)
    valid = (part for part in parts if "expected-error" not in part and len(part) < 6000)
    return [re.sub(r"^\s*//.*\n", "", part, flags=re.MULTILINE) for part in valid]


MLIR_WORDS = ["index", "i1", "i128", "f8E5M2", "tensor", "vector", "memref", "bf", "f", "i", "x"]


@pytest.mark.parametrize("half", [0, 1])
def test_mlir(folder, half):
    source, printed, again = (folder / name for name in ("in.mlir", "out.mlir", "again.mlir"))
    compiled = []

    def accepts(text):
        source.write_bytes(encoded(text))
        if not succeeds(opt, source, "-o", printed):
            return False
        assert succeeds(opt, printed, "-o", again)
        assert again.read_bytes() == printed.read_bytes()
        compiled.append(succeeds(opt, source, "-o", printed, f"--pass-pipeline={COMPILE}"))
        return True

    assert 0.15 < share_accepted(100, mutants(programs()[half::2], MLIR_WORDS), accepts) < 0.9
    assert np.mean(compiled) > 0.5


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


PIPELINE_WORDS = ["true", "false", "none", "any", "gpu.module(", "func.func("]


def test_pipelines(folder):
    source = folder / "spmm.mlir"
    source.write_text(spmm_program())

    def accepts(pipeline):
        return succeeds(opt, source, "-o", folder / "out.mlir", f"--pass-pipeline={pipeline}")

    assert 0.15 < share_accepted(120, mutants(PIPELINES, PIPELINE_WORDS), accepts) < 0.9


@pytest.mark.parametrize("name", ["spmm", "attention"])
def test_manifests(name, tmp_path):
    copy = shutil.copytree(VERSION1 / name, tmp_path / name, copy_function=shutil.copyfile)
    manifest = copy / "manifest.json"

    def accepts(text):
        manifest.write_bytes(encoded(text))
        return succeeds(bundle, "--verify", copy)

    words = ["null", "true", "[]", "{}", "../", "\\ud800"]
    assert 0.05 < share_accepted(240, mutants([manifest.read_text()], words), accepts) < 0.9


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


def is_read(folder, text):
    """What is read must be a sound matrix, and hold what the file's own numbers add up to."""
    csr = read_or_refuse(folder / "a.mtx", encoded(text))
    if csr is None:
        return False
    again = Csr.from_arrays(csr.offsets, csr.columns, csr.values, csr.shape)
    assert again.columns.tolist() == csr.columns.tolist()
    banner, *lines = text.lower().strip("\ufeff \t\r\n").splitlines()
    size, *entries = filter(None, (line.partition("%")[0].split() for line in lines))
    assert csr.shape == (int(size[0]), int(size[1]))
    values = [1 if "pattern" in banner else float(e[-1].replace("d", "e")) for e in entries]
    if "general" in banner and np.isfinite(values).all():
        assert csr.values.sum() == pytest.approx(sum(values), abs=1e-12 * sum(map(abs, values)))
    return True


def test_matrix_market_text(folder):
    accepts = partial(is_read, folder)
    assert 0.15 < share_accepted(600, mutants(MATRICES, MARKET_WORDS), accepts) < 0.9


@seeded(100)
@given(st.sampled_from([gzip.compress, bz2.compress]), st.randoms(use_true_random=True))
def test_a_flipped_bit_in_a_compressed_file_never_changes_the_matrix(folder, compress, random):
    contents = bytearray(compress(MATRICES[0].encode()))
    intact = read_or_refuse(folder / "a.mtx.gz", contents).values.tolist()
    contents[random.randrange(len(contents))] ^= 1 << random.randrange(8)
    csr = read_or_refuse(folder / "a.mtx.gz", contents)
    assert intact == [2, 150, -2000]
    assert csr is None or csr.values.tolist() == intact
