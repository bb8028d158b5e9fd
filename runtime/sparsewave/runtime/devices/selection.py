"""From a device string to a device."""

import functools
import os
import threading
import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from sparsewave.bundle.chips import Vendor, find_chip
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.devices.device import Device, DeviceError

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
_opening = threading.Lock()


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
    obstacles = []
    for kind, driver in _DRIVERS.items():
        if not driver.node.exists():
            continue
        try:
            device = _gpu(kind, 0)
        except DeviceError as error:
            obstacles.append(str(error))
            continue
        if chip is None or find_chip(chip) == device.target.chip:
            return device
        obstacles.append(f"{device} is a {device.target.chip.name}, not a {chip}")
    why = "; ".join(obstacles) or "no GPU was found"
    if chip is not None and find_chip(chip).vendor is not Vendor.AMD:
        raise DeviceError(f"{why}, and the emulator cannot stand in for {chip}: it is not AMD's")
    device = _named("emulator", chip)
    warnings.warn(f"{why}; running on {device}, which is slow", EmulatorWarning, stacklevel=5)
    return device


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
def _gpu(kind: str, index: int) -> Device:
    driver, failure = _DRIVERS[kind], f"cannot use {kind}:{index}"
    try:
        module = import_module(f"{__package__}.{kind}")  # Late: the bindings are slow.
        count = module.count_devices()
    except ImportError as error:
        raise DeviceError(f"{failure}: {error}; run 'pip install {driver.package}'") from None
    except RuntimeError as error:  # How both bindings report a library that they cannot open.
        raise DeviceError(
            f"{failure}: its runtime library is missing ({error}); {driver.library_advice}"
        ) from None
    except DeviceError as error:
        raise DeviceError(f"{failure}: {_why_unreachable(driver)} ({error})") from None
    if index >= count:
        raise DeviceError(
            f"{failure}: the number of {driver.vendor.value} GPUs in sight is {count}"
        )
    device: Device = getattr(module, driver.device_class)(index)
    return device


def _why_unreachable(driver: _Driver) -> str:
    if not driver.node.exists():
        return (
            f"{driver.node} is missing, so there is no {driver.vendor.value} GPU, "
            "its kernel driver is not loaded, or this container was not given it"
        )
    if not os.access(driver.node, os.R_OK | os.W_OK):
        return f"no permission to open {driver.node}; {driver.permission_advice}"
    return "the driver offers no GPU; check its version and any *_VISIBLE_DEVICES variable"
