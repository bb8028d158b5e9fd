"""Narrower choices for the `device` fixture, since the emulator is slow."""

import pytest

one_wave_size = pytest.mark.parametrize(
    "device", ["emulator:gfx1101", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)

WIDE_FLOATS = [
    ("emulator:gfx1101", "float32"),
    ("emulator:gfx942", "float64"),
    pytest.param("gpu", "float32", marks=pytest.mark.gpu),
    pytest.param("gpu", "float64", marks=pytest.mark.gpu),
]
NARROW_FLOATS = [("emulator:gfx1101", "float16"), ("emulator:gfx942", "bfloat16")]

each_wide_float = pytest.mark.parametrize("device, dtype", WIDE_FLOATS, indirect=["device"])
each_narrow_float = pytest.mark.parametrize(
    "device, dtype",
    [*NARROW_FLOATS, *(pytest.param("gpu", t, marks=pytest.mark.gpu) for _, t in NARROW_FLOATS)],
    indirect=["device"],
)
each_float = pytest.mark.parametrize(
    "device, dtype", WIDE_FLOATS + NARROW_FLOATS, indirect=["device"]
)
