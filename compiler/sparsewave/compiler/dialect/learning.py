"""Unstable operations that training needs: softmax, the maximum, and gradients.

`bundle.layouts.learning` describes their arrays.
"""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.attention import verify_accumulators
from sparsewave.compiler.dialect.checks import COLUMNS, ROWS
from sparsewave.compiler.dialect.fields import FloatArray, IndexArray, Scalar
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.segmented import Teamed
from sparsewave.compiler.ir.builder import types


class OverEntries(Teamed):
    """One that reads values in the order in which its caller numbers the entries."""

    segment_positions = IndexArray()
    entries = IndexArray()
    values = FloatArray()

    def verify_entries(self, output: str, *like_output: str) -> None:
        self.verify_walk(output, "values", *like_output)
        self.verify_teams(output)
        checks.same_element_type(self, "segment_rows", "segment_positions", "entries")
        checks.same_size(self, "segment_rows", "segment_positions")
        checks.same_size(self, "entries", "values")


class Normalizing(OverEntries):
    """One that sums each row up in `statistics`, and then maps each entry by its row's."""

    entry_rows = IndexArray()
    statistics = FloatArray(rank=2)
    alpha = Scalar()
    beta = Scalar()
    out = FloatArray()

    def verify_rows(self, *like_output: str) -> None:
        self.verify_entries("out", *like_output)
        checks.same_element_type(self, "partials", "statistics")
        checks.same_size(self, "values", "entry_rows", "out", *like_output)


class SegmentedSoftmax(Normalizing):
    """out = alpha * the softmax of each row's values + beta * out."""

    name = "sparsewave.segmented_softmax"

    def verify(self) -> None:
        self.verify_rows()


class SegmentedSoftmaxGradient(Normalizing):
    """Given a softmax's result as `values`, and its `gradient`, the gradient of its operand."""

    name = "sparsewave.segmented_softmax_gradient"

    gradient = FloatArray()

    def verify(self) -> None:
        self.verify_rows("gradient")


class SegmentedMaximum(OverEntries):
    """SpMM with the maximum in place of the sum. `winners` says which entry gave each element.

    NaN beats all, and of equals the lowest number wins. An empty row gives 0, won by entry -1.
    """

    name = "sparsewave.segmented_maximum"

    b = FloatArray(rank=2)
    winners = IndexArray(rank=2)
    alpha = Scalar()
    beta = Scalar()
    c = FloatArray(rank=2)

    def verify(self) -> None:
        self.verify_entries("c", "b")
        checks.same_size(self, ("b", COLUMNS), ("c", COLUMNS), ("winners", COLUMNS))
        checks.same_size(self, ("c", ROWS), ("winners", ROWS))
        if types.bits(self.entries.element) > types.bits(self.partials.element):
            raise self.error("'entries' must have elements no wider than those of 'partials'")


class MaximumGradient(Operation):
    """Given the `gradient` of a `segmented_maximum`, adds its operands' to the last two arrays."""

    name = "sparsewave.maximum_gradient"
    stable = False

    entry_columns = IndexArray()
    values = FloatArray()
    b = FloatArray(rank=2)
    winners = IndexArray(rank=2)
    gradient = FloatArray(rank=2)
    values_gradient = FloatArray()
    b_gradient = FloatArray(rank=2)

    def verify(self) -> None:
        checks.same_element_type(self, "values", "b", "gradient")
        checks.same_element_type(self, "values_gradient", "b_gradient")
        checks.same_size(self, "entry_columns", "values", "values_gradient")
        checks.same_size(self, ("b", ROWS), ("b_gradient", ROWS))
        checks.same_size(self, ("winners", ROWS), ("gradient", ROWS))
        dense = ("b", "winners", "gradient", "b_gradient")
        checks.same_size(self, *((name, COLUMNS) for name in dense))
        if self.b_gradient.element != (accumulator := types.accumulator(self.b.element)):
            raise self.error(f"'b_gradient' must have {accumulator} elements")


class AttentionGradient(Teamed):
    """Half of attention's backward pass for one head, given the `gradient` of its result."""

    query = FloatArray(rank=2)
    key = FloatArray(rank=2)
    value = FloatArray(rank=2)
    gradient = FloatArray(rank=2)
    statistics = FloatArray(rank=2)
    scale = Scalar()
    alpha = Scalar()
    beta = Scalar()

    def verify_attention(self, **models: str) -> None:
        """Each array that `models` names has the shape and type of the one that it maps to."""
        self.verify_walk("query", "key", "value", "gradient", *models)
        self.verify_teams("query")
        verify_accumulators(self, "query", "scale")
        checks.same_element_type(self, "partials", "statistics")
        checks.same_size(self, ("query", ROWS), ("gradient", ROWS), ("statistics", ROWS))
        checks.same_size(self, ("key", ROWS), ("value", ROWS))
        checks.same_size(self, ("query", COLUMNS), ("key", COLUMNS))
        checks.same_size(self, ("value", COLUMNS), ("gradient", COLUMNS))
        for name, model in models.items():
            for axis in (ROWS, COLUMNS):
                checks.same_size(self, (model, axis), (name, axis))


class SegmentedQueryGradient(AttentionGradient):
    """The first half, on the pattern's segments. It also writes `statistics`."""

    name = "sparsewave.segmented_query_gradient"

    output = FloatArray(rank=2)
    query_gradient = FloatArray(rank=2)

    def verify(self) -> None:
        self.verify_attention(output="gradient", query_gradient="query")


class SegmentedKeyValueGradient(AttentionGradient):
    """The second half, on the segments of the pattern's transpose."""

    name = "sparsewave.segmented_key_value_gradient"

    key_gradient = FloatArray(rank=2)
    value_gradient = FloatArray(rank=2)

    def verify(self) -> None:
        self.verify_attention(key_gradient="key", value_gradient="value")
