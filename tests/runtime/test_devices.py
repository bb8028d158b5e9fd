import contextlib
import gc
import sys
from dataclasses import replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, dlpack
from sparsewave.runtime.devices import DeviceError, EmulatorWarning, open_device, selection
from sparsewave.runtime.devices.gpu import DriverError
from sparsewave.runtime.devices.timing import measure
from tests.support.launch import mirror
from tests.support.library_cases import Foreign

NUMBERS = np.arange(1000, dtype=np.float32)


@pytest.fixture
def device():
    return open_device("emulator")


def test_the_emulator_says_nothing_about_time(device):
    assert measure(device, pytest.fail) is None


class TestSelection:
    @pytest.fixture
    def machine(self, tmp_path, monkeypatch):
        """A folder of device nodes, empty at first, and bindings that fail as told."""
        for kind, driver in selection._DRIVERS.items():
            monkeypatch.setitem(selection._DRIVERS, kind, replace(driver, node=tmp_path / kind))
        monkeypatch.setattr(selection, "_WSL_NODE", tmp_path / "dxg")
        monkeypatch.setattr(selection, "_gpu", selection._gpu.__wrapped__)

        def fail_with(error):
            def import_module(name):
                raise error

            monkeypatch.setattr(selection, "import_module", import_module)

        return tmp_path, fail_with

    def test_a_device_is_opened_once(self):
        assert open_device("emulator", "gfx942:xnack-") is open_device("emulator:gfx942")

    def test_auto_says_that_it_fell_to_the_emulator(self, machine):
        with pytest.warns(EmulatorWarning, match="no GPU was found; running on emulator:gfx942"):
            assert open_device("auto", "gfx942").name == "emulator:gfx942"

    def test_auto_says_that_an_nvidia_chip_needs_a_gpu(self, machine):
        with pytest.raises(DeviceError, match="no GPU was found, and the emulator cannot"):
            open_device("auto", "sm_90")

    @pytest.mark.parametrize(
        "error, advice",
        [
            (ImportError("No module named 'hip'"), "pip install hip-python"),
            (RuntimeError("failed to dlopen"), "install ROCm's HIP runtime"),
            (DriverError("hipErrorNoDevice", 100), "the driver offers no GPU"),
        ],
    )
    def test_auto_says_why_a_gpu_is_unusable(self, machine, error, advice):
        nodes, fail_with = machine
        (nodes / "hip").touch()
        fail_with(error)
        with pytest.warns(EmulatorWarning, match=f"cannot use hip:0: .*{advice}"):
            assert open_device().kind == "emulator"

    @pytest.mark.parametrize("node", ["hip", "dxg"])
    @pytest.mark.parametrize(
        "chips, asked, chosen",
        [
            (["gfx1101", "gfx942"], None, 0),
            (["gfx1101", "gfx942"], "gfx942", 1),
            (["unknown", "gfx1101"], None, 1),
            (["gfx90c", "gfx1101"], None, 1),
            (["unknown", "gfx90c"], None, 1),
        ],
    )
    def test_auto_tries_every_gpu(self, machine, monkeypatch, node, chips, asked, chosen):
        def open_gpu(index):
            if (chip := chips[index]) == "unknown":
                raise DeviceError("it has an unknown chip")
            return SimpleNamespace(at=index, target=Target.of(chip), is_integrated=chip == "gfx90c")

        hip = SimpleNamespace(count_devices=lambda: len(chips), HipDevice=open_gpu)
        none = SimpleNamespace(count_devices=lambda: 0)
        monkeypatch.setattr(selection, "import_module", lambda n: hip if "hip" in n else none)
        (machine[0] / node).touch()
        assert open_device("auto", asked).at == chosen

    def test_a_missing_node_and_a_forbidden_one_are_told_apart(self, machine, monkeypatch):
        nodes, fail_with = machine
        fail_with(DriverError("hipErrorNoDevice", 100))
        with pytest.raises(DeviceError, match="hip is missing, so there is no AMD GPU"):
            open_device("hip")
        (nodes / "hip").touch()
        monkeypatch.setattr(selection.os, "access", lambda *_: False)
        with pytest.raises(DeviceError, match="no permission to open .*'render'"):
            open_device("hip")

    @pytest.mark.parametrize(
        "name, chip, message",
        [
            ("gpu", None, "unknown device 'gpu'; expected auto"),
            ("cuda:-1", None, "unknown device"),
            ("hip:", None, "unknown device"),
            ("emulator:gfx1", None, "unknown chip 'gfx1'"),
            ("emulator:sm_90", None, "runs AMD code only"),
            ("emulator:gfx942", "gfx1101", "is a gfx942, but gfx1101 was asked for"),
        ],
    )
    def test_a_bad_name_is_refused(self, name, chip, message):
        with pytest.raises(InputError, match=message):
            open_device(name, chip)


class TestArrays:
    def test_memory_goes_with_the_last_user(self, device):
        gc.collect()
        before = device.free_memory()
        with DeviceArray.from_numpy(device, NUMBERS) as array:
            shared = DeviceArray.from_dlpack(Foreign(array), device, 0)
        assert device.free_memory() == before - NUMBERS.nbytes
        np.testing.assert_array_equal(shared.to_numpy(), NUMBERS)
        del shared
        assert device.free_memory() == before
        with pytest.raises(InputError, match="closed float32 array .* cannot be used"):
            array.to_numpy()

    @pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16, np.int32])
    @pytest.mark.parametrize("index", [np.s_[:], np.s_[::-2, 1:4], np.s_[:0], np.s_[1:2, ::3]])
    def test_dlpack_keeps_type_and_strides(self, device, dtype, index):
        host = np.arange(30).astype(dtype).reshape(6, 5).T[index]
        shared = DeviceArray.from_dlpack(mirror(device, {"a": host})["a"], device, 0)
        np.testing.assert_array_equal(shared.to_numpy(), host, strict=True)

    @pytest.mark.parametrize("max_version", [None, (1, 0)])
    def test_numpy_reads_our_capsules(self, device, monkeypatch, max_version):
        monkeypatch.setattr(dlpack, "place_of", lambda device: (1, 0))
        tensor = dlpack.Tensor(NUMBERS.ctypes.data + 4, NUMBERS.dtype, (2, 3), (1, 10), NUMBERS)
        producer = Foreign(NUMBERS)
        producer.__dlpack__ = lambda **_: dlpack.lend(tensor, device, max_version)
        assert np.from_dlpack(producer).tolist() == [[1, 11, 21], [2, 12, 22]]

    def test_a_tensor_is_exported_with_its_own_gpu_current(self, device, monkeypatch):
        current = []

        class Tensor(Foreign):
            def __dlpack__(self, **options):
                if current != [self]:
                    raise BufferError("Can't export tensors on a different CUDA device index")
                return super().__dlpack__(**options)

        @contextlib.contextmanager
        def device_of(tensor):
            current.append(tensor)
            yield
            current.pop()

        torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device_of=device_of))
        monkeypatch.setitem(sys.modules, "torch", torch)
        shared = DeviceArray.from_dlpack(Tensor(DeviceArray.from_numpy(device, NUMBERS)), device, 0)
        np.testing.assert_array_equal(shared.to_numpy(), NUMBERS)
        assert current == []

    def test_numpy_does_not_copy_one_unasked(self, device):
        with pytest.raises(TypeError, match=r"to_numpy\(\) makes a copy"):
            np.asarray(DeviceArray.from_numpy(device, NUMBERS))
