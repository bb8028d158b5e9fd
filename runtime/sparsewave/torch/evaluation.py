"""Evaluates a function over a graph's entries, in eager or in compiled code."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from sparsewave.torch.recipes import traced
from sparsewave.torch.tracing import Evaluation
from torch import Tensor

_COMPILING_VERSIONS = ("2.13",)
"""Those of PyTorch with whose internals `dynamo.py` is tested."""
_CAN_COMPILE = ".".join(torch.__version__.split(".")[:2]) in _COMPILING_VERSIONS


def evaluate(
    evaluation: Evaluation,
    function: Callable[..., Any],
    operands: Sequence[Any],
    identity: tuple[Any, ...] | None = None,
) -> Tensor:
    """Returns the evaluation's result for `function(entry, *operands)`.

    A trace is kept while the function stays the same, or else the values in `identity` do.
    """
    if not torch.compiler.is_dynamo_compiling():
        return evaluation.run(*traced(evaluation, function, operands, identity))
    if not _CAN_COMPILE:
        uncompiled = torch.compiler.disable(_uncompiled)  # fullgraph=True needs PyTorch 2.13.
        return uncompiled(evaluation, function, operands, identity)
    from sparsewave.torch import dynamo  # Importing PyTorch's compiler takes a second.

    return dynamo.evaluate(evaluation, function, operands)


def _uncompiled(*arguments: Any) -> Tensor:
    warnings.warn(
        f"SparseWave's traced functions are part of compiled code only with PyTorch "
        f"{' or '.join(_COMPILING_VERSIONS)}. With {torch.__version__}, each breaks the graph",
        stacklevel=1,
    )
    return evaluate(*arguments)
