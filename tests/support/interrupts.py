"""Ctrl-C at the worst points of an emulated product, with no timer."""

import itertools
import sys
from functools import partial


def check_survives_interrupts(product, is_right):
    """Stops `product()` after each of its first atomics, which count split rows' arrivals."""
    assert is_right(product())
    earlier, interrupts = sys.getprofile(), 0
    for stop in range(4):
        sys.setprofile(partial(_interrupt_after_an_atomic, stop, itertools.count()))
        try:
            product()
        except KeyboardInterrupt:
            interrupts += 1
        finally:
            sys.setprofile(earlier)
        assert is_right(product())
    assert interrupts, "the product counted no arrivals"


def _interrupt_after_an_atomic(stop, atomics, frame, event, _):
    is_atomic = event == "return" and frame.f_code.co_qualname == "_atomic.<locals>.run"
    if is_atomic and next(atomics) == stop:
        raise KeyboardInterrupt
