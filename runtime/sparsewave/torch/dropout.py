"""Dropout inside a kernel. An entry's fate is a hash of its number, so no mask is stored."""

import numbers
from typing import Any

import torch
from sparsewave.bundle.errors import InputError


def draw(p: float, heads: int, device: torch.device) -> tuple[Any, int, float]:
    """Returns the operands of `dropped`, with a seed for each head from PyTorch's generator."""
    if not isinstance(p, numbers.Real) or not 0 <= p <= 1:
        raise InputError(f"a dropout probability must be from 0 to 1, not {p!r}")
    if p == 0:
        return None, 0, 1.0
    seeds = torch.randint(-(2**31), 2**31, (heads,), dtype=torch.int32, device=device)
    return seeds, int(p * 2**24), 1 / (1 - p) if p < 1 else 0.0


def dropped(message: Any, entry: Any, seeds: Any, threshold: Any, scale: Any) -> Any:
    """Returns a traced message of heads x features, in which each head is zeros or is scaled up."""
    if seeds is None:
        return message
    bits = _mixed(_mixed(entry.index.to(torch.int32)) ^ seeds)
    return message * ((bits & (2**24 - 1)) >= threshold)[..., None] * scale


def _mixed(bits: Any) -> Any:
    """Returns MurmurHash3's finalizer of 32 bits. Its constants are written as signed integers."""
    bits = (bits ^ ((bits >> 16) & (2**16 - 1))) * -0x7A143595
    bits = (bits ^ ((bits >> 13) & (2**19 - 1))) * -0x3D4D51CB
    return bits ^ ((bits >> 16) & (2**16 - 1))
