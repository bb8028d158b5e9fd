"""Tuning records of the first release. Each winner has another block size than the default."""

import json
import shutil

import pytest

from sparsewave import sparse
from tests.released.programs.matrices import COLUMNS, ROWS, close, dense, matrix, row_softmax
from tests.released.running import STORED
from tests.support.clocked import ClockedEmulator

D, X = matrix().toarray(), dense(COLUMNS)
Q, K, V = dense(ROWS, 16), dense(COLUMNS, 16, phase=1), dense(COLUMNS, 16, phase=2)
CALLS = {
    "spmv": ((X,), D @ X),
    "spmm": ((V,), D @ V),
    "sddmm": ((Q, K.T), D * (Q @ K.T)),
    "attention": ((Q, K, V), row_softmax(D != 0, Q @ K.T / 4) @ V),
}


class WatchedGpu(ClockedEmulator):
    """Notes the block size of each launch."""

    def __init__(self):
        super().__init__()
        self.block_sizes = []

    def _prepare(self, launch):
        self.block_sizes.append(launch.block[0])
        return super()._prepare(launch)

    def time(self, stream, enqueue):
        pytest.fail("the tuner searched again")


@pytest.mark.parametrize("name", CALLS)
def test_the_recorded_winner_runs(name, tmp_path, monkeypatch):
    shutil.copytree(STORED / "tuning", tmp_path / "tuning", copy_function=shutil.copyfile)
    monkeypatch.setenv("SPARSEWAVE_CACHE_DIR", str(tmp_path))
    (record,) = (STORED / "tuning").glob(f"{name}-*.json")
    winner = json.loads(record.read_text())["settings"]["block_size"]
    operands, expected = CALLS[name]
    for tune in (False, True):
        gpu = WatchedGpu()
        result = getattr(sparse, name)(sparse.upload(matrix(), device=gpu), *operands, tune=tune)
        close(result.to_scipy().toarray() if name == "sddmm" else result, expected)
        assert (winner in gpu.block_sizes) == tune
