"""Has the planners give small matrices the schedules that only large or blocky ones get."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from sparsewave.runtime.formats import (
    csr_schedules,
    scalar_schedules,
    segment_plans,
    short_window_schedules,
    window_schedules,
    windows,
)

_SIZES = {
    csr_schedules: "_BUSY_THREADS",
    scalar_schedules: "_FILLS_THE_GPU _FILLS_DEEP_SELL _REPAYS_A_LAUNCH _LEAVES_THE_CACHE",
    segment_plans: "_REPAY_A_LAUNCH",
}
_ANY_WINDOWS = {
    windows: {"_FEWEST_ENTRIES": 1, "_FEWEST_TILES": 4},
    window_schedules: {"_LEAST_FILL_TO_TUNE": 0},
    short_window_schedules: {"_LEAST_SHARING_TO_TUNE": 0},
}


@contextmanager
def lowered_thresholds(scale, chip):
    """Plans as for a matrix `scale` times as large, and offers row windows at any fill."""
    with ExitStack() as patches:
        for module, names in _SIZES.items():
            sizes = {name: max(getattr(module, name) // scale, 1) for name in names.split()}
            patches.enter_context(patch.multiple(module, **sizes))
        for module, limits in _ANY_WINDOWS.items():
            patches.enter_context(patch.multiple(module, **limits))
        smaller = {"compute_units": chip.compute_units / scale}
        patches.enter_context(patch.dict(vars(chip), smaller))
        yield
