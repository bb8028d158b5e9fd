"""The kernels that users of MLIR get for a product, as plans that the benchmark can time."""

from sparsewave.benchmarks.problem import Problem
from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Operand, Request, Setting
from sparsewave.runtime.execution.plan import Plan, Step

PIPELINE, BUNDLE = MAPPINGS = "pipeline", "bundle"
OPERATIONS = ("spmv", "spmm")


def plan(problem: Problem, target: Target, way: str) -> Plan:
    """A pipeline is told no size. A bundle is told all but the number of nonzeros."""
    operation, csr = problem.operation, problem.matrix.csr
    value, index, _ = operation.workload(csr, problem.width).types
    [dense] = problem.inputs.values()
    shapes = {"offsets": csr.offsets.shape, "a0": dense.shape, "out0": problem.output_shape}
    offsets, *arrays = (
        Operand(
            name,
            index if name == "offsets" else value,
            shape if way == BUNDLE else (None,) * len(shape),
        )
        for name, shape in shapes.items()
    )
    operands = offsets, Operand("columns", index), Operand("values", value), *arrays
    options: dict[str, Setting] = {
        f"{operation.name}-mapping": "auto",
        "single-launch": way == BUNDLE,
    }
    return Plan(way, (), (Step(Request(operation.name, operands, target, options=options)),))
