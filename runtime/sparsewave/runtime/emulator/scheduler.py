"""Runs one batch of blocks to its end.

Waves at the same instruction form one group and step together. A branch may split a group, and
groups that reach the same basic block merge. A group that polls memory lets all others go first.
"""

from collections import defaultdict

import numpy as np

from sparsewave.runtime.emulator.code.flow import (
    BasicBlock,
    DecodedKernel,
    Exit,
    save_program_counter,
)
from sparsewave.runtime.emulator.code.syntax import parse
from sparsewave.runtime.emulator.code.waits import check_waits
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.memory.storage import Array
from sparsewave.runtime.emulator.waves import Waves

_TURN = 1024
"""After this many basic blocks every group gets a step, since one may be spinning on another."""
_LANES_A_STEP = 1024
"""An instruction on this many more lanes takes about as long as one more instruction."""

_Place = tuple[int, int]
"""A cohort and an address. Only waves of one cohort step together, and the lowest goes first."""


class Scheduler:
    def __init__(
        self, program: DecodedKernel, random: np.random.Generator, cohorts: int, step_limit: int
    ) -> None:
        self._program = program
        self._random = random
        self._cohorts = cohorts
        self._steps_left = step_limit
        self._ready: dict[_Place, list[Waves]] = defaultdict(list)
        self._parked: dict[int, list[Waves]] = defaultdict(list)
        """By the address of the basic block that ends in their barrier."""
        self._polling: set[_Place] = set()
        """The places from which a group has polled since the others last had their turn."""

    def run(self, waves: Waves, entry: int) -> None:
        rank = self._program.rank
        self._start(waves, entry)
        while self._ready:
            for _ in range(_TURN):
                if self._polling >= self._ready.keys():
                    self._polling.clear()
                places = self._ready.keys() - self._polling
                self._advance(min(places, key=lambda place: (place[0], rank[place[1]])))
                if not self._ready:
                    break
            for place in list(self._ready):
                self._advance(place)
            self._release()

    def _start(self, waves: Waves, address: int) -> None:
        """Deals waves out among the cohorts."""
        if self._cohorts == 1:
            self._ready[0, address].append(waves)
            return
        drawn = self._random.integers(self._cohorts, size=len(waves))
        for cohort in np.unique(drawn):
            self._ready[int(cohort), address].append(waves.select(drawn == cohort))

    def _advance(self, place: _Place) -> None:
        cohort, address = place
        waves, block = Waves.join(self._ready.pop(place)), self._program.blocks[address]
        self._execute(waves, block)
        if block.polls:
            self._polling.add(place)
        if block.is_taken:
            self._branch(waves, block.is_taken(waves), cohort, block)
        elif block.exit is Exit.BARRIER:
            self._parked[address].append(waves)
        elif block.exit in (Exit.CALL, Exit.RETURN):
            self._jump_to_register(waves, cohort, block)
        elif block.exit is not Exit.END:
            self._ready[cohort, block.successors[0]].append(waves)

    def _execute(self, waves: Waves, block: BasicBlock) -> None:
        self._steps_left -= len(block.lines) * (1 + waves.flat.shape[1] // _LANES_A_STEP)
        if self._steps_left < 0:
            raise EmulationError(f"{block.lines[-1]}: runaway loop: the step limit is spent")
        for operation, line in block.steps:
            try:
                operation(waves)
            except EmulationError as error:
                raise EmulationError(f"{line}: {error}") from None

    def _branch(self, waves: Waves, taken: Array, cohort: int, block: BasicBlock) -> None:
        following, target = block.successors
        count = np.count_nonzero(taken)
        if count in (0, len(taken)):
            self._ready[cohort, target if count else following].append(waves)
        else:
            self._ready[cohort, target].append(waves.select(taken))
            self._ready[cohort, following].append(waves.select(~taken))

    def _jump_to_register(self, waves: Waves, cohort: int, block: BasicBlock) -> None:
        line = block.lines[-1]
        register = parse(line.text).operands[-1].index
        targets = waves.scalar_pairs[:, register // 2].astype(np.int64) - waves.batch.image_address
        if block.exit is Exit.CALL:
            save_program_counter(line)(waves)
        for target in map(int, np.unique(targets)):
            if target not in self._program.blocks:
                check_waits(self._program, self._program.add_function(target))
            self._ready[cohort, target].append(waves.select(targets == target))

    def _release(self) -> None:
        """Lets every block go on whose waves have all reached a barrier, or ended."""
        parked = {address: Waves.join(groups) for address, groups in self._parked.items()}
        self._check_one_barrier_a_block(parked)
        self._parked.clear()
        running = [waves.blocks() for groups in self._ready.values() for waves in groups]
        for address, waves in parked.items():
            if running:
                held = np.isin(waves.blocks(), np.concatenate(running))
                if held.any():
                    self._parked[address].append(waves.select(held))
                if held.all():
                    continue
                waves = waves.select(~held)
            waves.batch.lds.pass_barrier(np.unique(waves.blocks()))
            self._start(waves, self._program.blocks[address].successors[0])

    def _check_one_barrier_a_block(self, parked: dict[int, Waves]) -> None:
        if len(parked) < 2:
            return
        waits_at: dict[int, int] = {}
        for address, waves in parked.items():
            for block in waves.blocks().tolist():
                if waits_at.setdefault(block, address) != address:
                    one, other = (
                        self._program.blocks[a].lines[-1] for a in (waits_at[block], address)
                    )
                    raise EmulationError(
                        f"{one}: not every wave reaches this barrier; some wait at {other}"
                    )
