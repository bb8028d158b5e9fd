"""A request and a program made by hand, for tests of what stores them."""

from sparsewave.bundle.chips import Target
from sparsewave.bundle.kernel import Argument, Kernel, Program, Resources
from sparsewave.bundle.request import Operand, Request, scalar

TARGET = Target.of("gfx1101", 64)
REQUEST = Request(
    "example",
    (scalar("alpha", "f32"), Operand("x", "f32"), Operand("y", "f64", (None, 4), (None, 1))),
    TARGET,
    attributes={"width": 4, "kind": "sum"},
    options={"spmv-mapping": "wave-per-row", "hardware-atomics": True},
    body="^bb0(%a: f32):\n  sparsewave.yield %a : f32",
    layout_version=3,
)
_ARGUMENTS = (
    Argument("f32", 0, 4, ("scalar", "alpha")),
    Argument("ptr", 8, 8, ("address", "x")),
    Argument("i64", 16, 8, ("mul", ("stride", "y", 0), 2)),
    Argument("f64", 24, 8, 0.5),
)
_BLOCKS = ("max", 1, ("ceildiv", ("size", "y", 0), 256))
PROGRAM = Program(
    TARGET,
    (
        Kernel("first", b"\x7fELF\0\xff", _ARGUMENTS, 32, 256, _BLOCKS, Resources(12, 20, 128, 4)),
        Kernel("second", b".version 8.0", (), 0, 64, 1, None),
    ),
)
