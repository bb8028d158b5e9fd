"""From a device string to a device."""

import functools
import os
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from sparsewave.bundle.chips import Vendor, find_chip
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.devices.device import Device, DeviceError
from sparsewave.runtime.devices.gpu import DriverError, Gpu
from sparsewave.runtime.memo import fork_safe

DEFAULT_EMULATED_CHIP = "gfx1101"


class EmulatorWarning(UserWarning):
    """`auto` found no usable GPU."""


@dataclass(frozen=True)
class _Driver:
    vendor: Vendor
    node: Path
    """Exists when the machine has such a GPU and its kernel driver."""
    device_class: str
    package: str
    library_advice: str
    permission_advice: str


_DRIVERS = {
    "hip": _Driver(
        Vendor.AMD,
        Path("/dev/kfd"),
        "HipDevice",
        "hip-python",
        "install ROCm's HIP runtime, or add its lib folder to LD_LIBRARY_PATH",
        "add yourself to the 'render' and 'video' groups, and log in again",
    ),
    "cuda": _Driver(
        Vendor.NVIDIA,
        Path("/dev/nvidiactl"),
        "CudaDevice",
        "cuda-bindings",
        "install NVIDIA's driver, or add the folder of libcuda.so.1 to LD_LIBRARY_PATH",
        "add yourself to the group that owns it, and log in again",
    ),
}
_WSL_NODE = Path("/dev/dxg")
"""Under WSL2 it takes the place of every vendor's node."""
_opening = fork_safe(threading.Lock())


def open_device(name: str | Device = "auto", chip: str | None = None) -> Device:
    """The one device that `auto`, `hip[:N]`, `cuda[:N]`, `opencl[:N]` or `emulator[:CHIP]` names.

    `chip` is the one to emulate, or the one that a GPU must have.
    """
    with _opening:
        device = name if isinstance(name, Device) else _named(str(name), chip)
    if chip is not None and find_chip(chip) != device.target.chip:
        raise InputError(f"{device} is a {device.target.chip.name}, but {chip} was asked for")
    return device


def _named(name: str, chip: str | None) -> Device:
    kind, colon, place = name.partition(":")
    if name == "auto":
        return _best(chip)
    if kind == "emulator":
        return _emulator(find_chip(place if colon else chip or DEFAULT_EMULATED_CHIP).name)
    if kind in (*_DRIVERS, "opencl") and (not colon or (place.isdecimal() and len(place) < 10)):
        return _opencl(int(place or 0)) if kind == "opencl" else _gpu(kind, int(place or 0))
    raise InputError(
        f"unknown device '{name}'; expected auto, hip[:N], cuda[:N], opencl[:N] or emulator[:CHIP]"
    )


def _best(chip: str | None) -> Device:
    obstacles: list[str] = []
    integrated = []
    for gpu in _usable_gpus(obstacles):
        if chip is not None and find_chip(chip) != gpu.target.chip:
            obstacles.append(f"{gpu} is a {gpu.target.chip.name}, not a {chip}")
        elif gpu.is_integrated:
            integrated.append(gpu)
        else:
            return gpu
    if integrated:
        return integrated[0]
    why = "; ".join(obstacles) or "no GPU was found"
    if chip is not None and find_chip(chip).vendor is not Vendor.AMD:
        raise DeviceError(f"{why}, and the emulator cannot stand in for {chip}: it is not AMD's")
    device = _named("emulator", chip)
    warnings.warn(f"{why}; running on {device}, which is slow", EmulatorWarning, stacklevel=5)
    return device


def _usable_gpus(obstacles: list[str]) -> Iterator[Gpu]:
    """Opens the machine's GPUs one by one, and adds to `obstacles` why any cannot be opened."""
    for kind, driver in _DRIVERS.items():
        if not driver.node.exists() and not _WSL_NODE.exists():
            continue
        try:
            count = _count(kind, 0)
        except DeviceError as error:
            obstacles.append(str(error))
            continue
        for index in range(count):
            try:
                yield _gpu(kind, index)
            except DeviceError as error:
                obstacles.append(str(error))


@functools.cache
def _emulator(chip: str) -> Device:
    from sparsewave.runtime.devices.emulator import EmulatorDevice

    return EmulatorDevice(chip)


@functools.cache
def _opencl(index: int) -> Device:
    try:
        from sparsewave.runtime.devices.opencl import OpenClDevice
    except ImportError as error:
        raise DeviceError(
            f"cannot use opencl:{index}: {error}; run 'pip install pyopencl'"
        ) from None
    return OpenClDevice(index)


@functools.cache
def _gpu(kind: str, index: int) -> Gpu:
    _count(kind, index)
    gpu: Gpu = getattr(import_module(f"{__package__}.{kind}"), _DRIVERS[kind].device_class)(index)
    return gpu


def _count(kind: str, index: int) -> int:
    """Returns the number of GPUs of that kind, or raises why the one at `index` is out of reach."""
    driver, failure = _DRIVERS[kind], f"cannot use {kind}:{index}"
    try:
        # The import is late, since the bindings are slow to load.
        count: int = import_module(f"{__package__}.{kind}").count_devices()
    except ImportError as error:
        raise DeviceError(f"{failure}: {error}; run 'pip install {driver.package}'") from None
    except RuntimeError as error:  # How both bindings report a library that they cannot open.
        raise DeviceError(
            f"{failure}: its runtime library is missing ({error}); {driver.library_advice}"
        ) from None
    except DriverError as error:
        raise DeviceError(f"{failure}: {_why_unreachable(driver)} ({error})") from None
    if index >= count:
        raise DeviceError(
            f"{failure}: the number of {driver.vendor.value} GPUs in sight is {count}"
        )
    return count


def _why_unreachable(driver: _Driver) -> str:
    if not driver.node.exists() and _WSL_NODE.exists():
        return f"WSL2 offers no {driver.vendor.value} GPU; check the driver on Windows"
    if not driver.node.exists():
        return (
            f"{driver.node} is missing, so there is no {driver.vendor.value} GPU, "
            "its kernel driver is not loaded, or this container was not given it"
        )
    if not os.access(driver.node, os.R_OK | os.W_OK):
        return f"no permission to open {driver.node}; {driver.permission_advice}"
    return "the driver offers no GPU; check its version and any *_VISIBLE_DEVICES variable"
