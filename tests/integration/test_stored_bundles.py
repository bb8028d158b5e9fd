"""The loader, on stored bundles of manifest version 1."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sparsewave.runtime import Bundle
from tests.support import bundles
from tests.support.bundles import ROWS, VERSION1, assert_close, spmm_case

WITHOUT_MLIR = """
import sys
sys.modules["mlir"] = sys.modules["flydsl"] = None
import numpy as np
from sparsewave.runtime import Bundle
from sparsewave.tools import bundle
buffers = dict(np.load(sys.argv[2]))
Bundle.load(sys.argv[1], "emulator").launch("spmm", 37, **buffers)
np.savez(sys.argv[2], **buffers)
sys.exit(bundle.main(["--verify", sys.argv[1]]))
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A copy, since Bazel shows a test its files as links."""
    folder = tmp_path_factory.mktemp("bundles") / "version1"
    return shutil.copytree(VERSION1, folder, copy_function=shutil.copyfile)


@pytest.fixture(scope="module")
def spmm(folders):
    return Bundle.load(folders / "spmm", "emulator")


@pytest.mark.parametrize("density", [0.3, 0])
@pytest.mark.parametrize("on_device", [False, True])
def test_attention(folders, density, on_device):
    bundle = Bundle.load(folders / "attention", "emulator:gfx942")
    assert bundle.launches == bundles.ATTENTION_LAUNCHES
    buffers, expected = bundles.attention_case(density)
    if on_device:
        buffers = {name: bundle.to_device(array) for name, array in buffers.items()}
    for name, n in bundle.launches:
        bundle.launch(kernel_name=name, n=n, **buffers)
    assert_close(buffers["output"].to_numpy() if on_device else buffers["output"], expected)


def test_strided_host_arrays_and_another_library_s_device_array(spmm):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    buffers, expected = spmm_case()
    buffers["values"] = Foreign(spmm.to_device(buffers["values"]))
    buffers |= {name: np.asfortranarray(buffers[name]) for name in ("rhs", "output")}
    spmm.launch("spmm", ROWS, **buffers)
    assert_close(buffers["output"], expected)


def test_loading_launching_and_verifying_need_no_mlir(folders, tmp_path):
    buffers, expected = spmm_case()
    np.savez(tmp_path / "b.npz", **buffers)
    command = [sys.executable, "-c", WITHOUT_MLIR, folders / "spmm", tmp_path / "b.npz"]
    subprocess.run(command, check=True)
    assert_close(np.load(tmp_path / "b.npz")["output"], expected)


def test_a_manifest_without_shapes(folders, tmp_path):
    folder = shutil.copytree(folders / "spmm", tmp_path / "bare")
    manifest = bundles.manifest_of(folder)
    del manifest["sparsewave"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    buffers, expected = spmm_case()
    Bundle.load(folder, "emulator").launch("spmm", ROWS, **buffers)
    assert_close(buffers["output"], expected)


def test_loading_verifies(folders, tmp_path):
    folder = shutil.copytree(folders / "spmm", tmp_path / "damaged")
    (folder / "kernels.hsaco").write_bytes(b"")
    with pytest.raises(ValueError, match="hsaco_sha256"):
        Bundle.load(folder, "emulator")


def test_another_chip(folders):
    with pytest.raises(ValueError, match="is a gfx942, but gfx1101"):
        Bundle.load(folders / "spmm", "emulator:gfx942")


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("rhs", lambda a: a.astype(np.float64), "rhs holds float64"),
        ("rhs", lambda a: a[:, :3], r"rhs has shape \(29, 3\)"),
        ("rhs", lambda a: a.tolist(), "rhs must be a NumPy array"),
        ("rowOffsets", lambda a: a.astype(np.int64), "rowOffsets holds int64"),
        ("rowOffsets", lambda a: a * 2, "offsets end at the value count"),
        ("columnIndices", lambda a: a + 1, "not below the column count, 29"),
        ("values", lambda a: a[1:], "each nonzero needs one element"),
        ("output", lambda a: np.broadcast_to(a, a.shape), "output is read-only"),
    ],
)
def test_a_wrong_buffer(spmm, name, spoil, message):
    buffers, _ = spmm_case()
    with pytest.raises(ValueError, match=message):
        spmm.launch("spmm", ROWS, **{**buffers, name: spoil(buffers[name])})
    assert np.isnan(buffers["output"]).all()


def test_wrong_names_and_counts(spmm):
    buffers, _ = spmm_case()
    with pytest.raises(ValueError, match="no kernel 'spmv'; its kernels: spmm"):
        spmm.launch("spmv", ROWS, **buffers)
    for n in (ROWS - 1, ROWS * 4, 37.0, None):
        with pytest.raises(ValueError, match="the output's rows, 37"):
            spmm.launch("spmm", n, **buffers)
    with pytest.raises(ValueError, match="no buffer 'out'"):
        spmm.launch("spmm", ROWS, **buffers, out=buffers["output"])
    del buffers["rhs"]
    with pytest.raises(ValueError, match="'rhs' is missing"):
        spmm.launch("spmm", ROWS, **buffers)


def test_only_the_values_may_be_overwritten(folders):
    bundle = Bundle.load(folders / "attention", "emulator")
    host, expected = bundles.attention_case()
    buffers = {name: bundle.to_device(array) for name, array in host.items()}
    buffers["scores"] = buffers["maskValues"]
    for name, n in bundle.launches:
        bundle.launch(name, n, **buffers)
    assert_close(buffers["output"].to_numpy(), expected)
    with pytest.raises(ValueError, match="output overlaps value"):
        bundle.launch(*bundle.launches[-1], **{**buffers, "value": buffers["output"]})
