"""MLIR bytecode, out of sparsewave-opt and into every tool that reads MLIR."""

import io
import random
from pathlib import Path

import pytest

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import new_context
from sparsewave.tools import exec as exec_tool
from tests.support.bundles import spmm_program
from tests.support.host_programs import EXAMPLES, printed_rows, promised_rows
from tests.support.run_lines import run_command

DIALECT = Path(__file__).parents[1] / "compiler" / "dialect"
RESOURCE = b"""\
memref.global constant @g : memref<2xi32> = dense_resource<blob>
{-# dialect_resources: {builtin: {blob: "0x040000000100000002000000"}} #-}
"""


def opt(data, *flags, status=0):
    """Returns the output, or the errors of a run that is to fail."""
    ended, output, errors = run_command(["sparsewave-opt", *map(str, flags)], data)
    assert ended == status, errors.decode()
    return errors.decode() if status else output


def upstream_bytecode(text):
    """Returns what an MLIR tool that lacks our dialect writes for `text`."""
    with new_context():
        ir.Module.parse(text).operation.write_bytecode(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("name", ["operations.mlir", "compute.mlir", "upstream_spellings.mlir"])
def test_round_trip_keeps_operations_and_locations(name):
    bytecode = opt(b"", DIALECT / name, "--emit-bytecode")
    assert bytecode.startswith(b"ML\xefR")
    assert opt(bytecode, "--mlir-print-debuginfo") == opt(
        b"", DIALECT / name, "--mlir-print-debuginfo"
    )
    assert opt(bytecode, "--emit-bytecode") == bytecode


def test_round_trip_keeps_resources():
    assert opt(opt(RESOURCE, "--emit-bytecode")) == opt(RESOURCE)


def test_bytecode_of_other_tools_is_read():
    text = (DIALECT / "operations.mlir").read_bytes()
    generic = opt(text, "--mlir-print-op-generic").decode()
    assert opt(upstream_bytecode(generic)) == opt(text)


def test_our_operations_are_verified_at_their_stored_locations():
    text = '"sparsewave.spmv"() : () -> () loc("model.py":3:4)'
    assert opt(upstream_bytecode(text), status=1).startswith("model.py:3:4: error: 'sparsewave.")


def test_unregistered_dialects_need_the_flag():
    bytecode = upstream_bytecode('"other.op"() : () -> ()')
    assert "unregistered dialect 'other'" in opt(bytecode, status=1)
    assert b'"other.op"' in opt(bytecode, "--allow-unregistered-dialect")


def test_parts_cannot_be_written_as_bytecode():
    assert "writes one module" in opt(b"", "--emit-bytecode", "--split-input-file", status=1)


def test_truncated_bytecode_is_refused():
    bytecode = opt(spmm_program().encode(), "--emit-bytecode")
    for end in range(4, len(bytecode), 41):
        errors = opt(bytecode[:end], status=1)
        assert errors.startswith("sparsewave-opt: error: cannot read the bytecode in <stdin>")


def test_damage_that_is_not_text_gets_one_line():
    bytecode = opt(b"", "--emit-bytecode").replace(b"MLIR", b"\xff\xff\xff\xff")
    assert opt(bytecode[:-3], status=1).count("\n") == 1


def test_a_damaged_count_cannot_take_all_memory():
    count = ((2**26 << 1 | 1) << 3).to_bytes(4, "little")  # These strings would take 1 GiB.
    empty_sections = b"".join(bytes([section, 1]) for section in (1, 2, 3, 4, 8))
    errors = opt(b"ML\xefR\x0d\0" + b"\0\x09" + count + empty_sections, status=1)
    assert "cannot read the bytecode" in errors
    assert "out of memory" in errors


def test_corrupted_bytecode_is_read_or_refused():
    bytecode, generator = opt(b"", DIALECT / "compute.mlir", "--emit-bytecode"), random.Random(0)
    refused = 0
    for _ in range(40):
        damaged = bytearray(bytecode)
        damaged[generator.randrange(4, len(damaged))] = generator.randrange(256)
        status, _, errors = run_command(["sparsewave-opt"], bytes(damaged))
        assert (status, b"error: " in errors) in [(0, False), (1, True)]
        assert b"Traceback" not in errors
        refused += status
    assert refused > 10


def test_exec_reads_bytecode(capfd, tmp_path):
    example, file = EXAMPLES[0], tmp_path / "program.mlirbc"
    opt(b"", example, "--sparsewave-to-amdgpu-pipeline=chip=gfx1101", "--emit-bytecode", "-o", file)
    assert exec_tool.main([str(file), "--device=emulator"]) == 0
    assert printed_rows(capfd.readouterr().out) == promised_rows(example)


@pytest.mark.parametrize(
    ("command", "product"),
    [
        ("sparsewave-compile --target=amdgcn-amd-amdhsa --chip=gfx1101 -S -o", "."),
        ("sparsewave-bundle --chip=gfx1101 --output", "manifest.json"),
    ],
)
def test_the_compilers_make_the_same_of_text_and_of_bytecode(tmp_path, command, product):
    text = spmm_program().encode()
    products = []
    for suffix, data in {"mlir": text, "mlirbc": opt(text, "--emit-bytecode")}.items():
        file, output = tmp_path / f"in.{suffix}", tmp_path / suffix
        file.write_bytes(data)
        assert run_command([*command.split(), output, file])[0] == 0
        products.append((output / product).read_bytes())
    assert products[0] == products[1]
