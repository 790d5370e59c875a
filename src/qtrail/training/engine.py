"""The compiled loop for one agent and one world, ready to be called on a batch."""

import numpy as np

from qtrail.core.agent import NEEDS_ROOM, Agent
from qtrail.core.arrays import Bools, Tables
from qtrail.core.spaces import Space
from qtrail.core.world import World
from qtrail.training.batch import Batch
from qtrail.training.loop import MOST_UNROLLED_ACTIONS, build_loop
from qtrail.training.recording import TAPE_LENGTH, TRANSITION, Log, Recorded, recorded
from qtrail.worlds.gym.live import LiveWorld


class Engine:
    """With a `log`, it must be called for one run at a time."""

    def __init__(self, agent: Agent, world: World, log: Log | None = None) -> None:
        self.stop: Bools = np.zeros(1, bool)
        self.log = log
        # Unrolling pays only where steps are short, and costs a compilation for each action count.
        few_actions = world.legal is None and world.actions.size <= MOST_UNROLLED_ACTIONS
        short_steps = agent.lanes > 1 and log is None and not isinstance(world, LiveWorld)
        rules = world.rules if log is None else recorded(world.rules)
        unrolled = world.actions.size * (few_actions and short_steps)
        self._advance = build_loop(agent.rules, rules, unrolled)
        self._tape = np.zeros(0 if log is None else TAPE_LENGTH, TRANSITION)

    def advance(
        self, batch: Batch, world: Tables, states: Space, first: int, last: int, rounds: int
    ) -> None:
        """Give runs first to last - 1 up to `rounds` steps each."""
        if self.log is not None:
            world = Recorded(world, world.legal, batch.ledger, self._tape, np.zeros(1, np.int64))
            rounds = min(rounds, TAPE_LENGTH)
        arrays = batch.tables, world, batch.ledger, batch.curves, self.stop
        self._advance(*arrays, first, last, batch.agent.lanes, rounds)
        if self.log is not None:
            self.log(self._tape[: world.used[0]], states)


def make_room(batch: Batch) -> None:
    """Grow the tables if any run has asked for that, and let it go on."""
    if (cramped := np.flatnonzero(batch.ledger["status"] == NEEDS_ROOM)).size:
        batch.tables = batch.agent.grow(batch.tables)
        batch.release(cramped)
