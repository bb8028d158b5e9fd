"""NumPy's and PyTorch's functions of traced values, with NumPy's meaning and result types."""

import math
import numbers
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from sparsewave.bundle.computation.expression import cast
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.tracing import axes
from sparsewave.runtime.tracing.errors import TraceError
from sparsewave.runtime.tracing.promotion import ELEMENTS, INTEGERS, Type, promoted
from sparsewave.runtime.tracing.traced import FUNCTIONS, Traced, elementwise, lifted

_Function = TypeVar("_Function", bound=Callable[..., Traced])
_BOOLEAN = Type("i1")
_ON_BOOLEANS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}
_LARGEST_UNROLLED_POWER = 64


def named(names: str) -> Callable[[_Function], _Function]:
    """Makes a function callable on traced values, under each of those names."""

    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _alike(*operands: Any, as_floats: bool = False) -> tuple[list[Traced], Type]:
    values = lifted(*operands)
    type = promoted([value.type for value in values], [value.ndim for value in values])
    type = type.as_float() if as_floats else type
    return [value.to_type(type) for value in values], type


def _arithmetic(operator: str, left: Any, right: Any) -> Traced:
    operands, type = _alike(left, right)
    if type == _BOOLEAN and operator in _ON_BOOLEANS:
        return elementwise(_ON_BOOLEANS[operator], operands, type)
    if type.is_float and operator in ("floor_divide", "remainder"):
        raise TraceError("// and % take only integers. For floats, write np.floor(a / b)")
    if type.element == "i1":
        type = Type("i64", type.is_weak)
    return elementwise(operator, [each.to_type(type) for each in operands], type)


def _comparison(operator: str, left: Any, right: Any) -> Traced:
    given = lifted(left, right)
    operands, type = _alike(*given)
    if type.element == "i32" and any(each.type.is_weak for each in given):
        # NumPy compares exactly with a Python integer, even one that does not fit the array's type.
        operands = [each.to_type(Type("i64")) for each in given]
    if type.element == "i1":
        operands = [each.to_type(Type("i32")) for each in operands]
    return elementwise(operator, operands, Type("i1", type.is_weak))


def _bitwise(operator: str, *given: Any) -> Traced:
    operands, type = _alike(*given)
    if type.is_float:
        raise TraceError("& | ^ ~ take booleans and integers. Put each comparison in parentheses")
    return elementwise(operator, operands, type)


@named("right_shift bitwise_right_shift")
def _right_shift(left: Any, right: Any) -> Traced:
    operands, type = _alike(left, right)
    if type.element not in INTEGERS:
        raise TraceError(">> takes only integers")
    return elementwise("right_shift", operands, type)


def _logical(operator: str, *given: Any) -> Traced:
    return elementwise(operator, [each.to_type(_BOOLEAN) for each in lifted(*given)], _BOOLEAN)


def _of_floats(operator: str, left: Any, right: Any) -> Traced:
    return elementwise(operator, *_alike(left, right, as_floats=True))


def _of_float(operator: str, x: Traced) -> Traced:
    return elementwise(operator, *_alike(x, as_floats=True))


def _rounding(operator: str, x: Traced) -> Traced:
    return _of_float(operator, x) if x.type.is_float else x


_FAMILIES: dict[Callable[..., Traced], str] = {
    _arithmetic: "add, subtract sub, multiply mul, floor_divide, remainder, minimum, maximum",
    _comparison: "eq equal, ne not_equal, lt less, le less_equal, gt greater, ge greater_equal",
    _of_floats: "divide true_divide div, copysign",
    _of_float: "exp, exp2, expm1, log, log2, log10, log1p, tanh, sqrt, rsqrt",
    _rounding: "ceil, floor, trunc, roundeven round",
}
"""Each operator, and then the other names that it goes by."""

for _family, _members in _FAMILIES.items():
    for _names in _members.split(", "):
        named(_names)(partial(_family, _names.split()[0]))
for _operator in ("and", "or", "xor", "not"):
    named(f"bitwise_{_operator}")(partial(_bitwise, _operator))
    named(f"logical_{_operator}")(partial(_logical, _operator))
named("invert")(partial(_bitwise, "not"))

exp, sqrt = FUNCTIONS["exp"], FUNCTIONS["sqrt"]
minimum, maximum = FUNCTIONS["minimum"], FUNCTIONS["maximum"]


@named("where")
def where(condition: Any, if_true: Any, if_false: Any) -> Traced:
    condition, *choices = lifted(condition, if_true, if_false)
    choices, type = _alike(*choices)
    return elementwise("where", [condition.to_type(_BOOLEAN), *choices], type)


@named("negative neg")
def _negative(x: Traced) -> Traced:
    return 0 - x if x.type.element == "i1" else elementwise("negative", [x], x.type)


@named("abs absolute")
def _absolute(x: Traced) -> Traced:
    return x if x.type.element == "i1" else elementwise("abs", [x], x.type)


@named("power pow")
def _power(base: Any, exponent: Any) -> Traced:
    (x, y), type = _alike(base, exponent)
    if isinstance(exponent, numbers.Real) and abs(float(exponent)) <= _LARGEST_UNROLLED_POWER:
        if exponent == 0.5:
            return sqrt(x)
        if exponent in range(_LARGEST_UNROLLED_POWER + 1):
            return _repeated_product(x, int(float(exponent)))
        if type.is_float and exponent == -1:
            return 1 / x
    if not type.is_float:
        raise TraceError(
            f"an integer's exponent must be a number from 0 to {_LARGEST_UNROLLED_POWER}. "
            "Convert the base with .astype(float)"
        )
    return elementwise("power", [x, y], type)


def _repeated_product(x: Traced, count: int) -> Traced:
    if count < 2:
        return x if count else where(x, x.literal(1), 1)  # Ones, of the shape of x.
    half = _repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


@named("clip clamp")
def clip(x: Any, min: Any = None, max: Any = None) -> Traced:
    x = lifted(x, *(bound for bound in (min, max) if bound is not None))[0]
    x = x.to_type(Type(x.type.element))  # NumPy makes an array even of a Python number.
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@named("astype to")
def astype(x: Traced, dtype: Any) -> Traced:
    name = str(dtype).removeprefix("torch.") if "torch" in type(dtype).__module__ else dtype
    element = next((each for each in ELEMENTS if dtype_of(each) == name), None)
    if element is None:
        raise TraceError(f"a traced value can be a float, int32, int64 or bool, but not {dtype}")
    rounded = cast(x.to_type(Type(element)).expression, element)
    return Traced(cast(rounded, Type(element).arithmetic), x.shape, Type(element), x.lift)


@named("expand_dims unsqueeze")
def _with_axis(x: Traced, axis: Any = None, dim: Any = None) -> Traced:
    place = _axis_of(x.ndim + 1, dim if axis is None else axis)
    return x[..., None, *[slice(None)] * (-1 - place)]


@named("sum")
def sum_over(
    x: Traced, axis: Any = None, keepdims: bool = False, *, dim: Any = None, keepdim: bool = False
) -> Traced:
    axis, keeps = dim if axis is None else axis, keepdims or keepdim
    if not isinstance(keeps, int | np.bool_):  # NumPy's signature has the dtype in this place.
        raise TraceError(f"keepdims must be True or False, not {keeps!r}. For a type, use .astype")
    if axis is None or isinstance(axis, tuple | list):
        places = [_axis_of(x.ndim, at) + x.ndim for at in (range(x.ndim) if axis is None else axis)]
        if len(set(places)) < len(places):
            raise TraceError(f"{axis} names an axis twice")
        return reduce(lambda part, at: sum_over(part, at, keeps), sorted(places, reverse=True), x)
    x, place = x if x.type.is_float else x.to_type(Type("i64")), _axis_of(x.ndim, axis)
    shape = x.shape[:place] + x.shape[place:][1:]
    total = Traced(axes.summed(x.expression, x.ndim, place), shape, x.type, x.lift)
    return _with_axis(total, place) if keeps else total


@named("mean")
def _mean(
    x: Traced, axis: Any = None, keepdims: bool = False, *, dim: Any = None, keepdim: bool = False
) -> Traced:
    total = sum_over(x, axis, keepdims, dim=dim, keepdim=keepdim)
    return total / (math.prod(x.shape) // max(math.prod(total.shape), 1))


@named("matmul dot")
def _matmul(left: Any, right: Any) -> Traced:
    left, right = lifted(left, right)
    if not (left.ndim and right.ndim in (1, 2)) or left.shape[-1] != right.shape[0]:
        raise TraceError(f"@ cannot multiply values of the shapes {left.shape} and {right.shape}")
    products = left * right if right.ndim == 1 else left[..., None] * right
    return sum_over(products, -right.ndim).to_type(products.type)


def _axis_of(rank: int, given: Any) -> int:
    """Returns the axis as a negative number."""
    if not isinstance(given, int | np.integer) or not -rank <= given < rank:
        raise TraceError(f"there is no axis {given!r} in a value of {rank} dimensions")
    return int(given) % rank - rank


named("positive")(lambda x: x)
named("fabs")(partial(_of_float, "abs"))
named("rint")(partial(_of_float, "roundeven"))
named("rsub")(lambda x, other: other - x)
named("square")(lambda x: x * x)
named("reciprocal")(lambda x: 1 / x if x.type.is_float else astype(1 / x, x.dtype))
named("sign")(lambda x: where(x > 0, 1, where(x < 0, -1, x)))
named("isnan")(lambda x: x != x)
named("isinf")(lambda x: abs(x) == math.inf)
named("isfinite")(lambda x: abs(x) < math.inf)
named("masked_fill")(lambda x, mask, value: where(mask, value, x))
named("long")(lambda x: astype(x, np.int64))
named("float")(lambda x: astype(x, np.float32))
named("double")(lambda x: astype(x, np.float64))
