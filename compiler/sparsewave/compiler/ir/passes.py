"""A pass is a frozen dataclass whose typed fields are its options."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sparsewave.compiler.ir.bindings import ir


@dataclass(frozen=True, kw_only=True)
class Pass(abc.ABC):
    """Rewrites a module in place.

    The field `block_size` is the option `block-size`. `__post_init__` checks the options, and the
    docstring's first line is the pass's entry in `--help`. A string below a field is that option's.
    """

    name: ClassVar[str]
    nests: ClassVar[bool] = False
    """Whether `run` can also be given one function, as in `func.func(name)`."""

    @abc.abstractmethod
    def run(self, module: ir.Operation) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Pipeline(abc.ABC):
    """A named sequence of passes, with options like a pass's."""

    name: ClassVar[str]

    @abc.abstractmethod
    def steps(self) -> Sequence["Step"]: ...


Step = Pass | Pipeline | str
"""A string is pipeline text, such as `gpu.module(canonicalize, cse)`."""
