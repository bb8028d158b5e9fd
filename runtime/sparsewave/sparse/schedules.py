"""What a call's `mapping`, `block_size` and `tune` ask for."""

from collections.abc import Callable

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.device_matrix import DeviceMatrix, Operation
from sparsewave.runtime.tuning.tasks import Task
from sparsewave.runtime.tuning.tuner import Tuner

Level = bool | str


def tuned(
    matrix: DeviceMatrix, level: Level, kind: Callable[..., Task], *options: int
) -> Operation:
    return matrix.operation(Tuner.on(matrix.device, matrix.kernels, level), kind, *options)


def check_choice(is_planned: bool, mapping: str, block_size: int | None, tune: Level) -> None:
    is_named = mapping != "auto" or block_size is not None
    if not is_planned and (is_named or tune):
        raise InputError("a matrix made with plan=False takes no mapping, block_size or tune")
    if is_named and tune:
        raise InputError("tune chooses the schedule, so it takes no mapping or block_size")
