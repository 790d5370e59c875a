"""One run of training, as a policy."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from qtrail.core.agent import Agent
from qtrail.core.arrays import Floats, Ints
from qtrail.core.world import World
from qtrail.results.explanation import Explanation
from qtrail.results.policy import Policy, uniform_chances

if TYPE_CHECKING:
    from rich.console import RenderableType

    from qtrail.results.runs import Runs


class Trained(Policy):
    """One run's final policy. It keeps the run's whole state, so training can go on from it."""

    def __init__(self, run: "Runs") -> None:
        world = run.world.as_seen_by(run.batch.world_state)
        self.run = run
        if run.batch.has_table:
            chances = None if run.agent.greedy else uniform_chances(world)
            super().__init__(world, run.gamma, run.q[0, : world.states.size], chances=chances)
        else:
            self.world, self.gamma, self.chances, self.evidence = world, run.gamma, None, {}
            self.function = run.agent.function(run.batch.tables, run.batch.task, 0)

    # Only a policy with no table lacks these two as attributes. The run then says why.
    @cached_property
    def q(self) -> Floats:  # type: ignore[override]
        return self.run.q

    @cached_property
    def policy(self) -> Ints:  # type: ignore[override]
        return self.run.policy

    def q_at(self, observation: Any) -> Floats:
        if self.function is None:
            return super().q_at(observation)
        values: Floats = self.function(self.world.reader.read(observation))[0]
        return values

    def value_at(self, observation: Any) -> float:
        if self.function is None:
            return super().value_at(observation)
        return float(self.q_at(observation).max())

    def table(self) -> dict[str, Any]:
        if self.function is None:
            return super().table()
        actions = [self.world.actions.name(index) for index in range(self.world.actions.size)]
        return {"actions": actions, "function": str(self.function)}

    def tables_view(self) -> "RenderableType":
        from rich.text import Text

        if self.function is None:
            return super().tables_view()
        return Text(f"Its policy is {self.function}. qtrail evaluate tries it out.", "dim")

    @property
    def agent(self) -> Agent:
        return self.run.agent

    def explain(self, observation: Any) -> Explanation:
        """What the agent expects of each action there, how sure it is, and the route it plans."""
        state, batch = self.world.states.index(observation), self.run.batch
        return Explanation(self.world, state, self.agent.explain(batch.tables, batch.task, state))

    @property
    def judged_in(self) -> World:
        return self.world.in_force(self.run.batch.world_state)

    def summary(self) -> dict[str, Any]:
        return self.run.summary() | {"training_seconds": None, "compile_seconds": None}
