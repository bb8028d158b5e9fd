"""What the kernels of training add to the layout of `segments`.

Values change at every step, so these kernels read them where the caller keeps them. An entry's
*number* is its place in that order.

| Array | One element for each | Holds |
| --- | --- | --- |
| `entries` | CSR position | The entry's number |
| `entry_rows`, `entry_columns` | number | The entry's row, or column |
| `winners` | element of a maximum | The number of the entry that gave it, or `ABSENT` |
| `statistics` | row, `STATISTICS` times | What one kernel sums up for the next |
"""

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of
from sparsewave.bundle.layouts.segments import Tiling, request, scaled, teamwork, walk
from sparsewave.bundle.request import Operand, Request, scalar

STATISTICS = 2


def softmax_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    return request("segmented_softmax", _normalizing(value, index), tiling, target)


def softmax_gradient_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    operands = (*_normalizing(value, index), Operand("gradient", value))
    return request("segmented_softmax_gradient", operands, tiling, target)


def maximum_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    b, c = _matrices(value, "b", "c")
    operands = (*_over_entries(value, index), b, *_matrices(index, "winners"), *scaled(c))
    return request("segmented_maximum", operands, tiling, target)


def maximum_gradient_request(value: str, index: str, target: Target) -> Request:
    operands = (
        Operand("entry_columns", index),
        Operand("values", value),
        *_matrices(value, "b"),
        *_matrices(index, "winners"),
        *_matrices(value, "gradient"),
        Operand("values_gradient", accumulator_of(value)),
        *_matrices(accumulator_of(value), "b_gradient"),
    )
    return Request("maximum_gradient", operands, target)


def query_gradient_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    operands = (*_attended(value, index), *_matrices(value, "output", "query_gradient"))
    return request("segmented_query_gradient", operands, tiling, target)


def key_value_gradient_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    operands = (*_attended(value, index), *_matrices(value, "key_gradient", "value_gradient"))
    return request("segmented_key_value_gradient", operands, tiling, target)


def _over_entries(value: str, index: str) -> tuple[Operand, ...]:
    numbering = (Operand(name, index) for name in ("segment_positions", "entries"))
    return (*walk(index), *teamwork(value, index), *numbering, Operand("values", value))


def _normalizing(value: str, index: str) -> tuple[Operand, ...]:
    return (
        *_over_entries(value, index),
        Operand("entry_rows", index),
        *_matrices(accumulator_of(value), "statistics"),
        *scaled(Operand("out", value)),
    )


def _attended(value: str, index: str) -> tuple[Operand, ...]:
    return (
        *walk(index),
        *teamwork(value, index),
        *_matrices(value, "query", "key", "value", "gradient"),
        *_matrices(accumulator_of(value), "statistics"),
        *(scalar(name, accumulator_of(value)) for name in ("scale", "alpha", "beta")),
    )


def _matrices(element: str, *names: str) -> list[Operand]:
    return [Operand(name, element, (None, None)) for name in names]
