import pytest
import scipy.io
import scipy.sparse

from sparsewave.benchmarks import main
from sparsewave.benchmarks.jobs import algebra
from tests.support.devices import one_wave_size


@pytest.fixture
def flags(device, tmp_path):
    scipy.io.mmwrite(tmp_path / "small.mtx", scipy.sparse.coo_array([[1, 2], [3, 0]]))
    return f"--device {device} --matrices {tmp_path} --matrix real".split()


@one_wave_size
def test_each_job_is_checked_and_timed_only_on_a_gpu(device, flags, capsys):
    assert main.main(["--jobs", "spgemm,triangular", *flags]) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if "small" in line]
    assert [ours != "-" for _, _, ours, *_ in rows] == [not device.startswith("emulator")] * 3


@one_wave_size
def test_a_wrong_result_ends_the_run(flags, capsys, monkeypatch):
    monkeypatch.setattr(algebra, "spsolve_triangular", lambda L, b: b)
    assert main.main(["--jobs", "triangular", *flags]) == 1
    assert "the solution is wrong in 1 of 2 rows" in capsys.readouterr().err
