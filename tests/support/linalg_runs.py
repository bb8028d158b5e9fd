"""Runs linalg programs that print tensors, on the emulator or on a GPU."""

import re
from pathlib import Path

import numpy as np

from tests.fuzz.linalg_programs import program
from tests.support.run_lines import run_command

PROGRAMS = sorted((Path(__file__).parents[1] / "integration" / "linalg").glob("*.mlir"))
BATCH = 25
"""How many generated programs share a module, and with that the tools' start-up."""

_PRINTERS = "\n".join(
    f"func.func private @printMemref{name.upper()}"
    f'(tensor<*x{name}> {{bufferization.access = "read"}})'
    for name in ("f64", "i64")
)


def printed(text, device, chip):
    """The numbers of each tensor that the program prints. Nothing sparse may stay on the host."""
    target = "nvptx" if chip.startswith("sm_") else "amdgpu"
    pipeline = f"--sparsewave-to-{target}-pipeline=chip={chip} host-fallback=error"
    data = text.encode()
    for command in (["sparsewave-opt", pipeline], ["sparsewave-exec", "--device", device]):
        status, data, errors = run_command(command, data)
        assert (status, errors) == (0, b""), errors.decode()
    tensors = re.findall(r"data = \n(.*?)(?=Unranked|\Z)", data.decode(), re.DOTALL)
    return [np.array(re.findall(r"[-+.\w]+", each), float) for each in tensors]


def check_file(path, device, chip):
    """Checks a program against its `PRINTS:` lines, one for each tensor."""
    text = path.read_text()
    promised = [list(map(float, line.split())) for line in re.findall(r"// PRINTS: (.*)", text)]
    assert promised
    assert [each.tolist() for each in printed(text, device, chip)] == promised


def check_generated(batch, device, chip):
    seeds = range(batch * BATCH, (batch + 1) * BATCH)
    programs = list(map(program, seeds))
    calls = "".join(f"  call @run_{seed}() : () -> ()\n" for seed in seeds)
    main = f"func.func @main() {{\n{calls}  return\n}}"
    found = printed("\n".join([_PRINTERS, *(each.text for each in programs), main]), device, chip)
    expected = [(each, tensor) for each in programs for tensor in each.expected]
    differences = [
        f"seed {each.seed} gives {numbers}, not {tensor.ravel()}:\n{each.text}"
        for (each, tensor), numbers in zip(expected, found, strict=True)
        if numbers.size != tensor.size
        or not np.allclose(numbers, tensor.ravel(), rtol=0, atol=each.tolerance)
    ]
    assert not differences, "\n\n".join(differences)
