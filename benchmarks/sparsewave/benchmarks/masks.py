"""Attention masks, as predicates that take NumPy's arrays or PyTorch's tensors alike."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Predicate = Callable[[Any, Any], Any]
"""Says whether a query attends to a key, given their numbers."""
Place = Callable[[NDArray[Any]], Any]
"""Puts a table where the predicate's arguments are."""

_IMAGE_WIDTH = 128


def token_count(shrink: int) -> int:
    return max(8192 // shrink // _IMAGE_WIDTH, 1) * _IMAGE_WIDTH


def window(_: Generator, tokens: int, place: Place) -> Predicate:
    return lambda q, kv: (q >= kv) & ((q - kv < 512) | (kv < 64))


def documents(random: Generator, tokens: int, place: Place) -> Predicate:
    lengths = random.integers(20, 401, tokens // 20 + 1)
    document = place(np.repeat(np.arange(len(lengths)), lengths)[:tokens])
    return lambda q, kv: (q >= kv) & (document[q] == document[kv])


def neighbourhood(_: Generator, tokens: int, place: Place) -> Predicate:
    side = _IMAGE_WIDTH
    return lambda q, kv: (abs(q // side - kv // side) <= 6) & (abs(q % side - kv % side) <= 6)


def strided(_: Generator, tokens: int, place: Place) -> Predicate:
    return lambda q, kv: (q >= kv) & ((q - kv < 128) | (kv % 32 == 0))


def blocks32(random: Generator, tokens: int, place: Place) -> Predicate:
    blocks = tokens // 32
    is_kept = place((random.random((blocks, blocks)) < 0.05) | np.eye(blocks, dtype=bool))
    return lambda q, kv: is_kept[q // 32, kv // 32]


MASKS: Mapping[str, Callable[[Generator, int, Place], Predicate]] = {
    mask.__name__: mask for mask in (window, documents, neighbourhood, strided, blocks32)
}
