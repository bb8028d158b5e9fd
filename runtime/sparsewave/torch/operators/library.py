"""Defines an operator in `torch.ops.sparsewave`."""

from collections.abc import Callable
from typing import Any

import torch

# An operator reads its graph's handle on the host, so a CUDA graph that `torch.compile` captured
# would replay the first pattern for every later one. Earlier versions capture no code that has a
# tensor on the CPU.
_OPTIONS = {"tags": (torch.Tag.cudagraph_unsafe,)} if torch.__version__ >= "2.8" else {}


def define(name: str, function: Callable[..., Any]) -> Any:
    """Returns the operator. Its schema follows from the function's annotations."""
    return torch.library.custom_op(f"sparsewave::{name}", function, mutates_args=(), **_OPTIONS)
