"""Following a fixed policy through the one loop, learning nothing."""

from typing import NamedTuple

from qtrail.core.arrays import Array, Ints, Record
from qtrail.core.board import Scene
from qtrail.core.errors import QtrailError
from qtrail.core.function import QFunction
from qtrail.core.world import World
from qtrail.training.batch import EVALUATION_STREAMS, Batch
from qtrail.training.driver import Driver, Progress
from qtrail.training.followers import follower_of


class Step(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int


class Episode(NamedTuple):
    steps: list[Step]
    timed_out: bool
    succeeded: bool | None
    scene: Scene | None = None

    @property
    def total_return(self) -> float:
        return sum(step.reward for step in self.steps)


class Rollout:
    """A checked policy in a world, on random streams that training never uses."""

    def __init__(
        self,
        world: World,
        policy: Array | QFunction,
        seed: int,
        horizon: int,
        plan: Ints | None = None,
    ) -> None:
        self._world = world
        follower, tables = follower_of(policy, horizon, plan)
        self._batch = Batch.start(world, follower, world.gamma, [seed], EVALUATION_STREAMS)
        self._batch.ledger["episode_cap"], self._batch.learning = horizon, False
        self._batch.tables = tables

    def totals(self, episodes: int, progress: Progress | None = None) -> Record:
        """The ledger's entry after this many episodes."""
        self._batch.allow(None, episodes)
        effort = Driver(self._batch, self._world, progress=progress).run()
        if effort.interrupted:
            raise KeyboardInterrupt
        if effort.fault:
            raise QtrailError(effort.fault) from effort.error
        return self._batch.ledger[0].copy()

    def episode(self) -> Episode:
        """The next episode, step by step."""
        before = self._batch.ledger[0].copy()
        after = self.totals(1)
        trace = self._batch.tables.trace[: after["steps"] - before["steps"]]
        succeeded = bool(after["successes"] > before["successes"])
        return Episode(
            [Step(*entry) for entry in trace.tolist()],
            bool(after["timeouts"] > before["timeouts"]),
            succeeded if self._world.defines_success else None,
            self._world.scene(self._batch.world_state),
        )
