"""The values that a traced function sees. They act like small arrays, and build expressions."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import axis, cast, constant
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.tracing import axes
from sparsewave.runtime.tracing.axes import Shape
from sparsewave.runtime.tracing.errors import HostIndexError, TraceError
from sparsewave.runtime.tracing.promotion import AS_IN_PYTORCH, Type, default_float, promoted

FUNCTIONS: dict[str, Callable[..., "Traced"]] = {}
"""What can be called on a traced value, under NumPy's and PyTorch's names."""

IN_PYTORCH: dict[str, Callable[..., "Traced"]] = {}
"""Those that take the place of their namesakes in `FUNCTIONS` under PyTorch's rules."""

Lift = Callable[[Any], "Traced"]
"""Turns a number or an array that the function met into a traced value."""

_PYTORCH_OPERATORS = {
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    "floordiv": "floor_divide",
    "mod": "remainder",
    "rshift": "right_shift",
}


def _operator(name: str, is_reflected: bool = False) -> Callable[..., "Traced"]:
    def method(*operands: Any) -> "Traced":
        if len(operands) > 2:  # Only pow() has a third, which this refuses by name.
            return _call(name, *operands)
        return _known(name)(*operands[:: -1 if is_reflected else 1])

    return method


def _operators(name: str) -> tuple[Callable[..., "Traced"], Callable[..., "Traced"]]:
    return _operator(name), _operator(name, is_reflected=True)


class Traced:
    """A scalar, or an array of heads and features, that each stored entry or each row has."""

    def __init__(self, expression: Expression, shape: Shape, type: Type, lift: Lift) -> None:
        self._expression, self._shape, self.type, self.lift = expression, shape, type, lift

    @property
    def expression(self) -> Expression:
        """Its element at the axes that `axes.trailing` names, in `type.arithmetic`."""
        return self._expression

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.type.element)

    def to_type(self, type: Type) -> "Traced":
        node, element = self.expression, type.arithmetic
        is_promotion = self.type.is_weak and promoted([self.type, type]).element == type.element
        if is_promotion and node.operator == "constant" and isinstance(node.detail, int | float):
            node = constant(node.detail, element)
        elif is_promotion and node.operator == "scalar":
            node = Expression("scalar", element, detail=node.detail)  # The launch converts it.
        return Traced(cast(node, element), self.shape, type, self.lift)

    def broadcast_to(self, shape: Shape) -> "Traced":
        return Traced(
            axes.broadcast(self.expression, self.shape, shape), shape, self.type, self.lift
        )

    def literal(self, number: float) -> "Traced":
        """Returns a constant of this value's type, which is compiled into the kernel."""
        return Traced(constant(number, self.type.arithmetic), (), self.type, self.lift)

    def __getitem__(self, index: Any) -> "Traced":
        parts = list(index) if isinstance(index, tuple) else [index]
        if not all(part is None or part is ... or _is_whole_slice(part) for part in parts):
            raise TraceError(
                "this kind of index is not supported. Index an operand's first axis by the entry's "
                "row, col or index, and other axes only by :, ... and None. To pick elements, pass "
                "them as an operand of their own, or multiply by a mask and use .sum(-1)"
            )
        missing = self.ndim - sum(map(_is_whole_slice, parts))
        if missing < 0 or parts.count(...) > 1:
            raise TraceError(f"there are too many indices for a value of shape {self.shape}")
        at = parts.index(...) if ... in parts else len(parts)
        parts[at : at + 1] = [slice(None)] * missing
        kept = [place for place in range(-len(parts), 0) if parts[place] is not None]
        moved = dict(zip(range(-self.ndim, 0), map(axis, kept), strict=True))
        extents = dict(zip(kept, self.shape, strict=True))
        shape = tuple(extents.get(place, 1) for place in range(-len(parts), 0))
        return Traced(axes.substituted(self.expression, moved), shape, self.type, self.lift)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __rdiv__ = __rtruediv__  # A compiled PyTorch graph calls it by this name.
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("<<")
    __rshift__, __rrshift__ = _operators("right_shift")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = _operator("negative"), _operator("positive")
    __abs__, __invert__ = _operator("abs"), _operator("invert")
    __divmod__, __rdivmod__ = _operators("divmod")
    __setitem__ = _operator("assignment to an element")

    def __round__(self, *digits: int) -> "Traced":
        return _call("round", self, *digits).to_type(Type("i64", is_weak=True))

    def __hash__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot be the key of a dict or a member of a set. Pass the table as an "
            "operand and index it by row, col or index, or compare with == and combine with |"
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> "Traced":
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _call(name, *operands, **options)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> "Traced":
        return _call(function.__name__, *operands, **options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, operands: Any, options: Any = None) -> Any:
        name = function.__name__.strip("_")
        if name == "getitem":
            tensor, index = operands
            parts = index if isinstance(index, tuple | list) else [index]
            return next(each for each in parts if isinstance(each, Traced)).lift(tensor)[index]
        return _call(_PYTORCH_OPERATORS.get(name, name), *operands, **options or {})

    def __getattr__(self, name: str) -> Callable[..., "Traced"]:
        if name.startswith("_"):
            raise AttributeError(name)
        _known(name)
        return partial(_call, name, self)

    def _in_place(self, _: object) -> Any:
        """A loop would change an array for all who hold it, even the operand. Scalars rebind."""
        if self.ndim:
            raise TraceError("a traced array cannot be changed in place. Write a = a + b")
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _in_place
    __ipow__ = __iand__ = __ior__ = __ixor__ = _in_place

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "Python's if, and, or, not, min and max cannot decide on a traced value, which stands "
            "for all entries at once. Write np.where(condition, a, b), the operators & | ~, "
            "np.minimum or np.maximum"
        )

    def __float__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot become a Python number, as float(), int() and the math module "
            "need. Call NumPy's or PyTorch's function, such as np.exp, or use .astype(dtype)"
        )

    __int__ = __trunc__ = __float__

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise HostIndexError(
            "a traced value cannot become a NumPy array, or index a list or an array that is not "
            "an operand. Pass the array as an operand, and index it by row, col or index"
        )

    __index__ = __array__

    def __iter__(self) -> NoReturn:
        raise TraceError("a traced value cannot be iterated over or unpacked. To add, use .sum(-1)")

    def __repr__(self) -> str:
        return f"<traced {self.dtype} of shape {self._shape}>"


def lifted(*operands: Any) -> list[Traced]:
    """Returns the operands as traced values. At least one of them must be one already."""
    return list(map(next(each for each in operands if isinstance(each, Traced)).lift, operands))


def common_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes) if any(shapes) else ()
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise TraceError(f"values of the shapes {listed} do not broadcast") from None


def elementwise(operator: str, operands: Sequence[Traced], type: Type) -> Traced:
    """Applies an operator of `Expression` to operands that already have the types it needs."""
    shape = common_shape(*(each.shape for each in operands))
    nodes = tuple(each.broadcast_to(shape).expression for each in operands)
    return Traced(Expression(operator, type.arithmetic, nodes), shape, type, operands[0].lift)


def is_compiled_in(number: float) -> bool:
    """Returns whether a number becomes a constant of the kernel, rather than an argument."""
    return number in (0, 1, -1, 2, 0.5) or (isinstance(number, float) and math.isinf(number))


def _is_whole_slice(part: object) -> bool:
    return isinstance(part, slice) and part.start is part.stop is part.step is None


def _known(name: str) -> Callable[..., Traced]:
    if name not in FUNCTIONS:
        raise TraceError(
            f"'{name}' is not supported on a traced value. Apply it to the operand before the "
            f"call, or write it with the operators and these: {', '.join(sorted(FUNCTIONS))}"
        )
    return IN_PYTORCH[name] if name in IN_PYTORCH and AS_IN_PYTORCH.get() else FUNCTIONS[name]


def _call(name: str, /, *operands: Any, **options: Any) -> Traced:
    """Applies a named function. As in NumPy, its result is not weakly typed."""
    function = _known(name)
    try:
        inspect.signature(function).bind(*operands, **options)
    except TypeError as error:
        raise TraceError(f"'{name}' does not take these arguments when traced: {error}") from None
    result = function(*operands, **options)
    if result.type.is_weak and result.type.is_float:
        return result.to_type(Type(default_float()))
    return Traced(result.expression, result.shape, Type(result.type.element), result.lift)
