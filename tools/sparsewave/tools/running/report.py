"""A trial, told to a person or to a program."""

import json
from collections.abc import Iterator

import numpy as np

from sparsewave.tools.running.trial import Trial

JSON_VERSION = 1
"""Fields may be added under one version, but none is removed or given another meaning."""


def as_text(path: str, trial: Trial) -> str:
    return "\n".join(f"{label:<10}{text}" for label, text in _lines(path, trial))


def as_json(path: str, trial: Trial) -> str:
    matrix, comparison, timing = trial.matrix, trial.comparison, trial.timing
    report = {
        "version": JSON_VERSION,
        "operation": trial.operation.name,
        "width": trial.width if trial.operation.widths else None,
        "matrix": path,
        "shape": matrix.shape,
        "nnz": matrix.nnz,
        "dtype": matrix.values.dtype.name,
        "device": trial.device.name,
        "chip": trial.device.target.chip.name,
        "schedule": trial.plan.schedule,
        "reasons": trial.plan.reasons,
        "kernels": [
            {
                "name": name,
                "registers": used.registers,
                "scalar_registers": used.scalar_registers,
                "lds_bytes": used.lds_bytes,
                "scratch_bytes": used.scratch_bytes,
            }
            for name, used in trial.kernels
        ],
        "correct": comparison.is_right,
        "error": {
            "wrong_elements": comparison.wrong,
            "max_absolute": comparison.max_error,
            "max_scaled": comparison.max_scaled_error,
            "tolerance_used": comparison.tolerance_used,
        },
        "seconds": timing and {"median": timing.median, "p95": timing.p95},
    }
    return json.dumps(report, indent=2, allow_nan=False)


def _lines(path: str, trial: Trial) -> Iterator[tuple[str, str]]:
    matrix, device = trial.matrix, trial.device
    rows, columns = matrix.shape
    # A file name need not be text that the terminal can take.
    yield "matrix", path.encode(errors="replace").decode()
    yield "shape", f"{rows} x {columns}, {matrix.nnz} nonzeros, {matrix.values.dtype.name}"
    if rows:
        lengths = np.diff(matrix.offsets)
        spread = f"{lengths.min()} to {lengths.max()} nonzeros, {lengths.mean():.1f} on average"
        yield "rows", f"{spread}; {np.count_nonzero(lengths == 0)} empty"
    card = "" if device.kind == "emulator" else f" ({device.product}, {device.target.chip.name})"
    if trial.operation.widths:
        yield "operation", f"{trial.operation.name} at width {trial.width}"
    yield "device", f"{device}{card}"
    yield "schedule", trial.plan.schedule
    for reason in trial.plan.reasons:
        yield "", f"- {reason}"
    for name, used in trial.kernels:
        scalar = f", {used.scalar_registers} scalar registers" if used.scalar_registers else ""
        memory = f"{used.lds_bytes} bytes of LDS, {used.scratch_bytes} of scratch"
        registers = f"{used.registers} registers{scalar}, " if used.registers else ""
        yield "kernel", f"{name}: {registers}{memory}"
    yield "error", str(trial.comparison)
    yield "result", "correct" if trial.comparison.is_right else "WRONG"
    if trial.timing:
        median, p95 = trial.timing.median * 1e6, trial.timing.p95 * 1e6
        yield "time", f"{median:.2f} us a call (median; 95th percentile {p95:.2f} us)"
    elif device.kind == "emulator":
        yield "time", "not measured on the emulator"
    elif device.kind == "opencl":
        yield "time", "not measured through OpenCL"
