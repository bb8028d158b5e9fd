"""DPP: the modifiers that let an instruction take its first source from another lane."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsewave.runtime.emulator.isa.decoder import Decoder
from sparsewave.runtime.emulator.isa.operands import Reader
from sparsewave.runtime.emulator.memory.storage import Array
from sparsewave.runtime.emulator.waves import Waves

_ROW = 16
_NO_LANE = -1


def _in_row(lane: Array, place: Array | int) -> Array:
    return np.where((place >= 0) & (place < _ROW), lane - lane % _ROW + place, _NO_LANE)


def _broadcast(lane: Array, last: int) -> Any:
    """Lane 15 of each row to the next row, or lane 31 to the upper half."""
    return lane - lane % (last + 1) - 1


# The lane that each lane reads, given the control's number.
_CONTROLS: dict[str, Callable[[Array, int], Array]] = {
    "row_shl": lambda lane, n: _in_row(lane, lane % _ROW + n),
    "row_shr": lambda lane, n: _in_row(lane, lane % _ROW - n),
    "row_ror": lambda lane, n: _in_row(lane, (lane - n) % _ROW),
    "row_share": _in_row,
    "row_newbcast": _in_row,
    "row_xmask": lambda lane, n: lane ^ n,
    "row_mirror": lambda lane, _: lane ^ 15,
    "row_half_mirror": lambda lane, _: lane ^ 7,
    "row_bcast": _broadcast,
    "wave_shl": lambda lane, _: np.where(lane < 63, lane + 1, _NO_LANE),
    "wave_shr": lambda lane, _: lane - 1,
    "wave_rol": lambda lane, _: (lane + 1) % 64,
    "wave_ror": lambda lane, _: (lane - 1) % 64,
}


@dataclass(frozen=True)
class Permutation:
    sources: Array
    enabled: Array
    """The lanes that the row and bank masks let write."""
    zero_fill: bool
    """Whether a lane without a source reads zero; if not, it writes nothing."""
    fetch_inactive: bool

    def reader(self, bits: Reader) -> Reader:
        def read(waves: Waves) -> Array:
            moved: Array = bits(waves).take(self.sources, axis=1) * self._valid(waves)
            return moved

        return read

    def writable(self, waves: Waves) -> Array:
        enabled: Array = waves.active.mask & self.enabled
        return enabled if self.zero_fill else enabled & self._valid(waves)

    def _valid(self, waves: Waves) -> Array:
        exists: Array = self.sources != _NO_LANE
        if self.fetch_inactive or waves.active.where is True:
            return exists
        return exists & waves.active.mask.take(self.sources, axis=1)


def within_groups(lane: Array, places: list[int]) -> Array:
    """The same permutation in every group of `len(places)` lanes."""
    sources: Array = lane - lane % len(places) + np.array(places)[lane % len(places)]
    return sources


def decode(decoder: Decoder) -> Permutation | None:
    lane = np.arange(decoder.mode.wave_size)
    if places := decoder.numbers("dpp8", 0):
        return Permutation(within_groups(lane, places), lane >= 0, True, bool(decoder.number("fi")))
    sources = within_groups(lane, places) if (places := decoder.numbers("quad_perm", 0)) else None
    for name, control in _CONTROLS.items():
        if (number := decoder.take(name)) is not None:
            sources = control(lane, int(number or "0", 0))
    if sources is None:
        return None
    rows, banks = decoder.number("row_mask", 15), decoder.number("bank_mask", 15)
    enabled = (rows >> lane // _ROW) & (banks >> lane // 4 % 4) & 1 == 1
    return Permutation(sources, enabled, decoder.flag("bound_ctrl"), bool(decoder.number("fi")))
