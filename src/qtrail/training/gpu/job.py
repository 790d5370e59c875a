"""What a card is given: the CPU's own loop, and a batch's arrays."""

import numpy as np

from qtrail.core.arrays import Array
from qtrail.core.guarding import guarded
from qtrail.core.ptx import to_ptx
from qtrail.core.threads import arrays_in, thread_program
from qtrail.core.world import World
from qtrail.training.batch import Batch
from qtrail.training.loop import build_loop, unrollable


class Job:
    """It holds until the batch's tables grow."""

    def __init__(self, batch: Batch, world: World) -> None:
        loop = build_loop(batch.agent.rules, world.rules, unrollable(world))
        never_stop, one_run = np.zeros(1, bool), (0, 1, 1)
        arguments = (
            *(batch.tables, world.tables(batch.world_state), batch.ledger, batch.curves),
            *(never_stop, *one_run),
        )
        self._per_run = [*batch.tables, *batch.world_state.values(), batch.ledger, batch.curves]
        self.arrays = arrays_in(arguments)
        self.ptx = to_ptx(
            thread_program(loop if batch.trusted else guarded(loop), arguments, self._per_run)
        )

    def stride(self, array: Array) -> int:
        """The bytes from one run's part of an array to the next's: 0 if all runs share it."""
        return array[:1].nbytes if any(array is each for each in self._per_run) else 0

    @property
    def bytes_per_run(self) -> int:
        return sum(map(self.stride, self.arrays))

    @property
    def shared_bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays if not self.stride(array))
