import numpy as np
import pytest

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.launcher import Launcher
from sparsewave.sparse.compilation import default_source
from tests.support.launch import mirror

DEVICE = open_device("emulator:gfx1101")
OPERANDS = scalar("a", "f32"), Operand("x", "f32"), scalar("b", "f32"), Operand("y", "f32")
REQUEST = Request("axpby", OPERANDS, DEVICE.target)


def ones(shape, dtype=np.float32, device=DEVICE):
    return DeviceArray.from_numpy(device, np.ones(shape, dtype))


def closed():
    with ones(4) as array:
        return array


@pytest.fixture
def launcher():
    return Launcher(DEVICE, REQUEST, default_source().program(REQUEST))


def test_repeated_calls_follow_new_scalars_addresses_and_sizes(launcher):
    for size, a in [(4, 2.0), (4, 3.0), (4, 3.0), (700, 3.0), (1, 5.0)]:
        operands = {"a": a, "x": ones(size), "b": 1.0, "y": ones(size)}
        launcher(operands)
        assert operands["y"].to_numpy().tolist() == [a + 1] * size


def test_a_zero_keeps_its_sign(launcher):
    for a in (0.0, -0.0, 0.0):
        x, y = ones(1), DeviceArray.from_numpy(DEVICE, np.float32([-0.0]))
        launcher({"a": a, "x": x, "b": 1.0, "y": y})
        assert np.signbit(y.to_numpy()[0]) == np.signbit(a)


@pytest.mark.parametrize(
    "name, make, message",
    [
        ("x", lambda: np.ones(4), "x must be an array on emulator:gfx1101, not a ndarray"),
        ("x", lambda: ones(4, np.float64), "x holds float64, but the kernel takes f32"),
        ("x", lambda: ones((2, 2)), r"x has shape \(2, 2\), but the kernel takes \(None,\)"),
        ("x", lambda: ones(4, device=open_device("emulator:gfx942")), "x is on emulator:gfx942"),
        ("x", lambda: mirror(DEVICE, {"x": np.ones(8, np.float32)[::2]})["x"], "x has strides"),
        ("x", closed, "closed float32 array"),
        ("a", lambda: "2", "a must be a real number, not '2'"),
        ("a", lambda: 1e300, "from a, does not fit its type"),
    ],
)
def test_a_wrong_operand_is_refused_even_after_right_ones(launcher, name, make, message):
    right = {"a": 2.0, "x": ones(4), "b": 1.0, "y": ones(4)}
    launcher(right)
    with pytest.raises(InputError, match=message):
        launcher(right | {name: make()})
    launcher(right)
    assert right["y"].to_numpy().tolist() == [5] * 4


def test_a_missing_operand_is_named(launcher):
    with pytest.raises(InputError, match="axpby needs the operand x"):
        launcher({"a": 1.0})


def test_a_program_for_another_chip_is_refused():
    with pytest.raises(InputError, match="is for gfx1101, but emulator:gfx942 is a gfx942"):
        Launcher(open_device("emulator:gfx942"), REQUEST, default_source().program(REQUEST))
